package gpt2

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// Decoder continues one sequence a token at a time, with a key-value cache.
// Next fails on a copy of it, while another call runs, and if the weights have changed since the last call.
type Decoder struct {
	*decoding
	calls int // tells the owner from an older copy that was assigned back to it
}

// decoding is shared by a decoder's copies.
type decoding struct {
	mu         sync.Mutex
	owner      *Decoder // the first that was used
	ownerCalls int

	model  *Model
	tape   *autograd.Tape
	caches []autograd.KeyValueCache
	window []int32 // the newest ids that fit the context
}

// NewDecoder starts an empty sequence. A nil runtime means the default one.
func (m *Model) NewDecoder(runtime *tensor.Runtime) *Decoder {
	return &Decoder{decoding: &decoding{
		model:  m,
		tape:   autograd.NewTape(autograd.TapeOptions{Runtime: runtime}),
		caches: make([]autograd.KeyValueCache, len(m.Blocks)),
	}}
}

// Next appends ids to the sequence, and returns the logits of the token after
// them. If it fails, the sequence is as before.
//
// Past the context the model sees the newest ids that fit. Their positions have
// then all moved, so each call computes the whole window again.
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
	if excess := len(window) - d.model.config.Context; excess > 0 {
		window = window[excess:]
		d.forget()
	}
	unseen := window[d.caches[0].Len():]
	logits, err := d.tape.Predict(ctx, func() *autograd.Var {
		hidden := d.model.hidden(d.tape.Input(tensor.New(unseen, 1, len(unseen))), sequences{caches: d.caches})
		return d.model.Head.Forward(hidden.Slice(1, len(unseen)-1, len(unseen)))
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
