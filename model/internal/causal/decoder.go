package causal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/internal/decoding"
	"github.com/gradus-ml/gradus/tensor"
)

// Model is what a decoder needs of a transformer.
type Model struct {
	Model           any // tells one from another
	Layers, Context int
	// Hidden maps ids [B, T] to [B, T, C].
	Hidden func(ids *autograd.Var, at Sequences) *autograd.Var
	Head   func(hidden *autograd.Var) *autograd.Var
}

// Decoder continues one sequence.
type Decoder struct {
	*state
	calls int // tells the owner from an older copy that was assigned back to it
}

// state is shared by a decoder's copies.
type state struct {
	mu         sync.Mutex
	owner      *Decoder // the first that was used
	ownerCalls int

	model   Model
	runtime *tensor.Runtime
	tape    *autograd.Tape
	ids     []int32
	caches  []*autograd.KeyValueCache
	start   int // the caches hold some of ids[start:]
}

// NewDecoder starts an empty sequence.
func NewDecoder(model Model, runtime *tensor.Runtime) Decoder {
	s := &state{model: model, runtime: cmp.Or(runtime, tensor.DefaultRuntime())}
	s.tape = autograd.NewTape(autograd.TapeOptions{Runtime: s.runtime})
	for range model.Layers {
		s.caches = append(s.caches, new(autograd.KeyValueCache))
	}
	return Decoder{state: s}
}

func (d *Decoder) isCopy() bool { return d.owner != nil && d.owner != d || d.calls != d.ownerCalls }

// own makes d, which is no copy, the only decoder that may change its state.
func (d *Decoder) own() {
	d.calls++
	d.owner, d.ownerCalls = d, d.calls
}

// enter locks d, unless it fails.
func (d *Decoder) enter() error {
	if !d.mu.TryLock() {
		return decoding.ErrBusy
	}
	if d.isCopy() {
		d.mu.Unlock()
		return errors.New("the decoder is a copy, which shares its cache with the original: give each sequence a NewDecoder or a Clone")
	}
	d.own()
	return nil
}

// Len returns the number of ids in the sequence.
func (d *Decoder) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.ids)
}

// Truncate forgets all ids but the first n. It does nothing to a copy, whose Next fails.
func (d *Decoder) Truncate(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.isCopy() {
		d.own()
		d.ids = d.ids[:max(min(n, len(d.ids)), 0)]
		d.truncateCaches(len(d.ids) - d.start)
	}
}

// Clone returns a decoder that goes on by itself. That of a copy is another copy.
func (d *Decoder) Clone() Decoder {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isCopy() {
		return Decoder{state: d.state, calls: -1}
	}
	clone := NewDecoder(d.model, d.runtime)
	clone.ids, clone.start = slices.Clone(d.ids), d.start
	for i, cache := range d.caches {
		clone.caches[i] = cache.Clone()
	}
	return clone
}

// Next appends ids to the sequence, and returns the logits of the token after them.
func (d *Decoder) Next(ctx context.Context, ids []int32) ([]float32, error) {
	if len(ids) == 0 {
		return nil, decoding.ErrNoIDs
	}
	if err := d.enter(); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	logits, err := d.read(ctx, d.unseen(ids))
	d.settle(ids, err)
	if err != nil {
		return nil, err
	}
	return tensor.Values[float32](logits), nil
}

// NextBatch is Next with one id for each decoder, of which inner gives the one of this package.
func NextBatch[D any](ctx context.Context, decoders []*D, ids []int32, inner func(*D) *Decoder) (_ [][]float32, err error) {
	if err := decoding.CheckBatch(decoders, ids, func(d *D) [2]any { return [2]any{inner(d).model.Model, inner(d).runtime} }); err != nil {
		return nil, err
	}
	var batch []*state
	for _, d := range decoders {
		if err := inner(d).enter(); err != nil {
			return nil, err
		}
		defer inner(d).mu.Unlock()
		batch = append(batch, inner(d).state)
	}
	logits, err := readBatch(ctx, batch, ids)
	for i, s := range batch {
		s.settle(ids[i:i+1], err)
	}
	if err != nil {
		return nil, err
	}
	return decoding.Rows(logits, len(ids)), nil
}

func readBatch(ctx context.Context, batch []*state, ids []int32) (*tensor.Tensor, error) {
	var at Sequences
	var positions []int32
	for i, s := range batch {
		if unseen := s.unseen(ids[i : i+1]); len(unseen) > 1 { // after a failure, or past the context
			if _, err := s.read(ctx, unseen[:len(unseen)-1]); err != nil {
				return nil, err
			}
		}
		at.Caches, positions = append(at.Caches, s.caches), append(positions, int32(s.caches[0].Len()))
	}
	tape, model := batch[0].tape, batch[0].model
	return tape.Predict(ctx, func() *autograd.Var {
		at.Positions = tape.Input(tensor.New(positions, len(ids), 1))
		return model.Head(model.Hidden(tape.Input(tensor.New(ids, len(ids), 1)), at))
	})
}

// unseen makes room in the context for ids, and returns all that the caches then lack.
func (s *state) unseen(ids []int32) []int32 {
	all := append(s.ids, ids...)
	if start := max(len(all)-s.model.Context, 0); start != s.start {
		s.start = start
		s.truncateCaches(0)
	}
	return all[s.start+s.caches[0].Len():]
}

// read adds ids to the caches, and returns the logits after the last.
func (s *state) read(ctx context.Context, ids []int32) (*tensor.Tensor, error) {
	return s.tape.Predict(ctx, func() *autograd.Var {
		hidden := s.model.Hidden(s.tape.Input(tensor.New(ids, 1, len(ids))), Sequences{Caches: [][]*autograd.KeyValueCache{s.caches}})
		return s.model.Head(hidden.Slice(1, len(ids)-1, len(ids)))
	})
}

// settle appends ids to the sequence, unless reading them failed. The caches may then be of older weights.
func (s *state) settle(ids []int32, err error) {
	if err != nil {
		s.truncateCaches(0)
		return
	}
	s.ids = append(s.ids, ids...)
}

func (s *state) truncateCaches(n int) {
	for _, cache := range s.caches {
		cache.Truncate(n)
	}
}
