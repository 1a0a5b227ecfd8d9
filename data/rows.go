package data

import (
	"fmt"
	"iter"
	"math"
	"sort"

	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tensor"
)

// Rows is a numbered stream of rows of a corpus. A row has seq inputs, and as targets the same
// tokens one place later. Rows is safe for concurrent use.
type Rows struct {
	corpus *Corpus
	seq    int
	epoch  int64
	start  func(row int64) int64 // the position of a row's first token; nil for rows in order
}

// Shuffled returns an endless stream for training. The corpus is cut into rows of seq tokens,
// dropping what is left over, and each epoch has every row once, in a new order drawn from seed.
// A corpus with no whole row gives a [*TooSmallError].
func (c *Corpus) Shuffled(seq int, seed uint64) (*Rows, error) {
	if err := c.check(seq, int64(seq)+1); err != nil {
		return nil, err
	}
	n := (c.length - 1) / int64(seq)
	return &Rows{c, seq, n, func(row int64) int64 { return rowset.Shuffle(seed, n, row) * int64(seq) }}, nil
}

// InOrder returns rows for evaluation, in which every token but the first is a target exactly once.
// The last row is filled up with input 0 and target autograd.IgnoredTarget, and rows past it are all padding.
// A corpus of fewer than two tokens gives a [*TooSmallError].
func (c *Corpus) InOrder(seq int) (*Rows, error) {
	if err := c.check(seq, 2); err != nil {
		return nil, err
	}
	return &Rows{corpus: c, seq: seq, epoch: (c.length-2)/int64(seq) + 1}, nil
}

// LLMCOptions describes a run of llm.c.
type LLMCOptions struct {
	Batch     int  // rows a process takes at a time
	Processes int  // 0 means 1
	Shuffle   bool // llm.c shuffles training data, and not validation data
}

// LLMC returns the endless stream of llm.c's loader, with each token file as a shard. Process r's
// batch k is the Batch rows from (k·Processes + r)·Batch. A shard too short to give every process
// a batch gives a [*TooSmallError]. Shuffling keeps a table of the present shard's batches.
func (c *Corpus) LLMC(seq int, options LLMCOptions) (*Rows, error) {
	batch, processes := int64(options.Batch), int64(max(options.Processes, 1))
	if batch < 1 || options.Processes < 0 || float64(batch)*float64(processes)*float64(seq) > math.MaxInt32 {
		return nil, fmt.Errorf("can't make batches of %d rows of %d tokens for %d processes", batch, seq, options.Processes)
	}
	stride := processes * batch * int64(seq)
	if err := c.check(seq, stride+1); err != nil {
		return nil, err
	}
	counts, ends := make([]int, len(c.shards)), make([]int64, len(c.shards))
	var total int64
	for i, s := range c.shards {
		if s.count <= stride {
			return nil, &TooSmallError{Path: s.path, Have: s.count, Need: stride + 1}
		}
		counts[i] = int((s.count - 1) / stride)
		total += int64(counts[i])
		ends[i] = total
	}
	orders := make([]*rowset.LLMC, processes)
	for rank := range orders {
		orders[rank] = rowset.NewLLMC(counts, rank)
	}
	return &Rows{c, seq, total * processes * batch, func(row int64) int64 {
		step, within := row/(processes*batch), row%(processes*batch)
		var shard, index int
		if options.Shuffle {
			shard, index = orders[within/batch].At(step)
		} else {
			step %= total
			shard = sort.Search(len(ends), func(i int) bool { return ends[i] > step })
			index = counts[shard] - int(ends[shard]-step)
		}
		return c.shards[shard].start + int64(index)*stride + within*int64(seq)
	}}, nil
}

func (c *Corpus) check(seq int, need int64) error {
	if seq < 1 || seq >= math.MaxInt32 {
		return fmt.Errorf("can't make rows of %d tokens", seq)
	}
	if c.length >= need {
		return nil
	}
	err := &TooSmallError{Have: c.length, Need: need}
	if len(c.shards) == 1 {
		err.Path = c.shards[0].path
	}
	return err
}

// Len returns the number of rows in an epoch.
func (r *Rows) Len() int64 { return r.epoch }

// Seq returns the length of a row.
func (r *Rows) Seq() int { return r.seq }

// Targets returns how many targets the n rows from first have, leaving out padding. Weight a
// batch's mean loss by it.
func (r *Rows) Targets(first int64, n int) int64 {
	all := int64(n) * int64(r.seq)
	if r.start != nil {
		return all
	}
	return max(0, min(all, r.corpus.length-1-min(first, r.epoch)*int64(r.seq)))
}

// Batch returns the n rows from first as int32 tensors of shape [n, seq].
func (r *Rows) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	return rowset.Batch(r.corpus, r.seq, first, n, func(row int64) rowset.Span {
		start := min(row, r.epoch) * int64(r.seq)
		if r.start != nil {
			start = r.start(row)
		}
		return rowset.Span{Start: start, End: start + r.Targets(row, 1)}
	})
}

// Batches returns an iterator over the inputs and targets of count batches of size rows, starting
// at row first. A negative count means no limit. Rows from [Corpus.InOrder] end with the corpus,
// so their last batch may be smaller. An error ends the loop: call readErr after it.
func (r *Rows) Batches(first int64, size, count int) (batches iter.Seq2[*tensor.Tensor, *tensor.Tensor], readErr func() error) {
	var err error
	return func(yield func(x, y *tensor.Tensor) bool) {
		for i, row := 0, first; i != count; i, row = i+1, row+int64(size) {
			n := size
			if r.start == nil {
				if row >= r.epoch {
					return
				}
				n = int(min(int64(size), r.epoch-row))
			}
			var x, y *tensor.Tensor
			x, y, err = r.Batch(row, n)
			if err != nil || !yield(x, y) {
				return
			}
		}
	}, func() error { return err }
}
