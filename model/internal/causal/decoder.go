package causal

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// Model is what a decoder needs of a transformer.
type Model struct {
	Layers, Context int
	// Hidden maps ids [1, T] to [1, T, C].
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

	model  Model
	tape   *autograd.Tape
	caches []autograd.KeyValueCache
	window []int32 // the newest ids that fit the context
}

// NewDecoder starts an empty sequence.
func NewDecoder(model Model, runtime *tensor.Runtime) Decoder {
	return Decoder{state: &state{
		model:  model,
		tape:   autograd.NewTape(autograd.TapeOptions{Runtime: runtime}),
		caches: make([]autograd.KeyValueCache, model.Layers),
	}}
}

// Next appends ids to the sequence, and returns the logits of the token after them.
func (d *Decoder) Next(ctx context.Context, ids []int32) ([]float32, error) {
	if len(ids) == 0 {
		return nil, errors.New("the decoder needs at least one id to continue from")
	}
	if !d.mu.TryLock() {
		return nil, errors.New("the decoder is in use by another goroutine: give each sequence a NewDecoder")
	}
	defer d.mu.Unlock()
	if d.owner != nil && d.owner != d || d.calls != d.ownerCalls {
		return nil, errors.New("the decoder is a copy, which shares its cache with the original: give each sequence a NewDecoder")
	}
	d.calls++
	d.owner, d.ownerCalls = d, d.calls
	window := slices.Concat(d.window, ids)
	if excess := len(window) - d.model.Context; excess > 0 {
		window = window[excess:]
		d.forget()
	}
	unseen := window[d.caches[0].Len():]
	logits, err := d.tape.Predict(ctx, func() *autograd.Var {
		hidden := d.model.Hidden(d.tape.Input(tensor.New(unseen, 1, len(unseen))), Sequences{Caches: d.caches})
		return d.model.Head(hidden.Slice(1, len(unseen)-1, len(unseen)))
	})
	if err != nil {
		d.forget()
		return nil, err
	}
	d.window = window
	return tensor.Values[float32](logits), nil
}

func (d *Decoder) forget() {
	for i := range d.caches {
		d.caches[i].Truncate(0)
	}
}
