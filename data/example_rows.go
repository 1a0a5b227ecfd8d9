package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tensor"
)

// ExampleRows is a numbered stream of rows, into which examples are packed whole. They don't see each other,
// and only their trained tokens are targets. It is a trainer.PackedRows, and is safe for concurrent use.
type ExampleRows struct {
	examples *Examples
	seq      int
	seed     uint64
	endless  bool
	sizes    []int32 // of each example, in inputs
	packing  rowset.Packing
	targets  []int32 // of each row of the packing
	counts   ExampleCounts
}

// ExampleCounts describes one epoch of [ExampleRows].
type ExampleCounts struct {
	Examples int // in the rows
	Cut      int // of those, the ones that lose trained tokens because they are longer than a row
	Dropped  int // left out, because all their trained tokens lie past a row's length

	Inputs  int64 // leaving out padding
	Trained int64
	Lost    int64 // the trained tokens of cut and dropped examples that are in no row
}

// Shuffled returns an endless stream for training. Each epoch has every example once, and the same rows in a
// new order drawn from seed. An example that is longer than a row loses its end. It is an error if no trained token is left.
func (e *Examples) Shuffled(seq int, seed uint64) (*ExampleRows, error) {
	return e.rows(seq, seed, true)
}

// InOrder returns rows for evaluation, which have every example once. Their order is fixed, and
// the first few are a fair sample. Rows past the last are all padding.
func (e *Examples) InOrder(seq int) (*ExampleRows, error) { return e.rows(seq, 0, false) }

func (e *Examples) rows(seq int, seed uint64, endless bool) (*ExampleRows, error) {
	if seq < 1 || seq >= math.MaxInt32 {
		return nil, fmt.Errorf("can't make rows of %d tokens", seq)
	}
	if e.Len() == 0 {
		return nil, errors.New("no conversation has an answer, so there is nothing to train on or to score; add the assistant's turns")
	}
	r := &ExampleRows{examples: e, seq: seq, seed: seed, endless: endless, sizes: make([]int32, e.Len())}
	trained := make([]int32, e.Len())
	for i, whole := range e.index {
		at, err := e.cut(whole, int32(seq))
		if err != nil {
			return nil, err
		}
		r.sizes[i], trained[i] = at.need, at.trained
		r.counts.add(whole, at)
	}
	if r.counts.Examples == 0 {
		return nil, fmt.Errorf("every answer starts after the first %d tokens, so there is nothing to train on or to score; rows of %d would hold each example whole", seq, e.longest())
	}
	r.packing = rowset.Pack(r.sizes, seq, seed)
	r.targets = make([]int32, r.packing.Len())
	for row := range r.targets {
		for _, i := range r.packing.Row(row) {
			r.targets[row] += trained[i]
		}
	}
	return r, nil
}

// cut describes as much of an example as fits in a row, up to its last trained token there.
func (e *Examples) cut(at entry, seq int32) (entry, error) {
	if at.need <= seq {
		return at, nil
	}
	ids, err := e.read(at, seq+1)
	at.need, at.trained = 0, 0
	for i, id := range ids {
		if id < 0 {
			at.need, at.trained = int32(i), at.trained+1
		}
	}
	return at, err
}

func (c *ExampleCounts) add(whole, kept entry) {
	c.Inputs, c.Trained, c.Lost = c.Inputs+int64(kept.need), c.Trained+int64(kept.trained), c.Lost+int64(whole.trained-kept.trained)
	if kept.trained == 0 {
		c.Dropped++
		return
	}
	c.Examples++
	if kept.trained < whole.trained {
		c.Cut++
	}
}

// Len returns the number of rows in an epoch.
func (r *ExampleRows) Len() int64 { return int64(len(r.targets)) }

// Seq returns the length of a row.
func (r *ExampleRows) Seq() int { return r.seq }

// Counts says what an epoch holds, and what was cut or dropped.
func (r *ExampleRows) Counts() ExampleCounts { return r.counts }

// row returns the examples of a row of the stream, and how many targets they have.
func (r *ExampleRows) row(number int64) (examples []int32, targets int32) {
	if number < 0 || !r.endless && number >= r.Len() {
		return nil, 0
	}
	i := rowset.Shuffle(r.seed, r.Len(), number)
	return r.packing.Row(int(i)), r.targets[i]
}

// Targets returns how many trained tokens the n rows from first have. Weight a batch's mean loss by it.
func (r *ExampleRows) Targets(first int64, n int) (count int64) {
	for i := range int64(n) {
		_, targets := r.row(first + i)
		count += int64(targets)
	}
	return count
}

func (r *ExampleRows) check(first int64, n int) error {
	if first < 0 || n < 1 || n > math.MaxInt32/r.seq || first > math.MaxInt64-int64(n) {
		return fmt.Errorf("can't make a batch of %d rows of %d tokens from row %d", n, r.seq, first)
	}
	return nil
}

// Batch returns the n rows from first as int32 tensors of shape [n, seq]. Padding has the input 0.
// Its target, and that of each token that is not trained, is autograd.IgnoredTarget.
func (r *ExampleRows) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	if err := r.check(first, n); err != nil {
		return nil, nil, err
	}
	x, y := make([]int32, n*r.seq), slices.Repeat([]int32{autograd.IgnoredTarget}, n*r.seq)
	for row := range n {
		examples, _ := r.row(first + int64(row))
		place := row * r.seq
		for _, i := range examples {
			ids, err := r.examples.read(r.examples.index[i], r.sizes[i]+1)
			if err != nil {
				return nil, nil, err
			}
			for j, next := range ids[1:] {
				x[place] = ids[j] &^ trainedBit
				if next < 0 {
					y[place] = next &^ trainedBit
				}
				place++
			}
		}
	}
	return tensor.New(x, n, r.seq), tensor.New(y, n, r.seq), nil
}

// Segments returns the positions and the segments, as in nn.Batch, of the inputs that [ExampleRows.Batch]
// gave from that row on. Each example counts from 0, and so does the padding after a row's last.
func (r *ExampleRows) Segments(first int64, inputs *tensor.Tensor) (positions, segments *tensor.Tensor, err error) {
	n := inputs.Size() / r.seq
	if err := r.check(first, n); err != nil {
		return nil, nil, err
	}
	places, numbers := make([]int32, 0, n*r.seq), make([]int32, 0, n*r.seq)
	add := func(number int, size int32) {
		for place := range size {
			places, numbers = append(places, place), append(numbers, int32(number))
		}
	}
	for row := range n {
		examples, _ := r.row(first + int64(row))
		for number, i := range examples {
			add(number, r.sizes[i])
		}
		add(len(examples), int32((row+1)*r.seq-len(places)))
	}
	return tensor.New(places, n, r.seq), tensor.New(numbers, n, r.seq), nil
}
