package gpt2

import (
	"context"
	"errors"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// Decoder continues one sequence a token at a time, with a key-value cache.
// It belongs to one goroutine, and the weights must not change while it is in use.
type Decoder struct {
	model  *Model
	tape   *autograd.Tape
	caches []autograd.KeyValueCache
	window []int32 // the newest ids that fit the context
}

// NewDecoder starts an empty sequence. A nil runtime means the default one.
func (m *Model) NewDecoder(runtime *tensor.Runtime) *Decoder {
	return &Decoder{
		model:  m,
		tape:   autograd.NewTape(autograd.TapeOptions{Runtime: runtime}),
		caches: make([]autograd.KeyValueCache, len(m.Blocks)),
	}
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
	window := slices.Concat(d.window, ids)
	if excess := len(window) - d.model.config.Context; excess > 0 {
		window = window[excess:]
		d.forget()
	}
	unseen := window[d.caches[0].Len():]
	logits, err := d.tape.Predict(ctx, func() *autograd.Var {
		hidden := d.model.hidden(d.tape.Input(tensor.New(unseen, 1, len(unseen))), d.caches)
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
