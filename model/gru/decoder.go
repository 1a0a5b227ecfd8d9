package gru

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/internal/decoding"
	"github.com/gradus-ml/gradus/tensor"
)

// Decoder continues one sequence a token at a time. It goes on from the layers' states, so each token
// costs the same however long the sequence grows. A copy goes on from the same place by itself.
// Next fails while another call runs, on the decoder or on a copy, but not on a clone.
type Decoder struct {
	model   *LanguageModel
	runtime *tensor.Runtime
	tape    *autograd.Tape
	busy    *sync.Mutex
	history *history
	state   *tensor.Tensor // [layers, 1, H] after the history, or nil if none of that has been read
}

// NewDecoder starts an empty sequence. A nil runtime means the default one.
func (m *LanguageModel) NewDecoder(runtime *tensor.Runtime) *Decoder {
	runtime = cmp.Or(runtime, tensor.DefaultRuntime())
	return &Decoder{
		model: m, runtime: runtime, tape: autograd.NewTape(autograd.TapeOptions{Runtime: runtime}),
		busy: new(sync.Mutex), history: new(history),
	}
}

// promptPiece is the most ids that one pass reads, which bounds the memory of a long prompt.
const promptPiece = 512

// Next appends ids to the sequence, and returns the logits of the token after
// them. If it fails, the sequence is as before.
func (d *Decoder) Next(ctx context.Context, ids []int32) ([]float32, error) {
	if len(ids) == 0 {
		return nil, decoding.ErrNoIDs
	}
	if !d.busy.TryLock() {
		return nil, decoding.ErrBusy
	}
	defer d.busy.Unlock()
	logits, state, err := d.read(ctx, ids)
	if err != nil {
		return nil, err
	}
	d.history, d.state = d.history.with(ids), state
	return tensor.Values[float32](logits), nil
}

// Len returns the number of ids in the sequence.
func (d *Decoder) Len() int {
	d.busy.Lock()
	defer d.busy.Unlock()
	return d.history.length
}

// Truncate forgets all ids but the first n. A state can't be wound back, so the next call reads those n again.
// To return to one place often, keep a [Decoder.Clone] of it.
func (d *Decoder) Truncate(n int) {
	d.busy.Lock()
	defer d.busy.Unlock()
	if n < d.history.length {
		d.history, d.state = new(history).with(d.history.all()[:max(n, 0)]), nil
	}
}

// Clone returns a decoder that goes on from the same place by itself. Several goroutines may clone one at once.
func (d *Decoder) Clone() *Decoder {
	d.busy.Lock()
	defer d.busy.Unlock()
	clone := d.model.NewDecoder(d.runtime)
	clone.history, clone.state = d.history, d.state
	return clone
}

// NextBatch is [Decoder.Next] with one id for each decoder, in a pass that reads the weights once.
// The decoders must have one model and runtime, and their sequences may differ in length.
func NextBatch(ctx context.Context, decoders []*Decoder, ids []int32) ([][]float32, error) {
	if err := decoding.CheckBatch(decoders, ids, func(d *Decoder) [2]any { return [2]any{d.model, d.runtime} }); err != nil {
		return nil, err
	}
	states := make([]*tensor.Tensor, len(decoders))
	for i, d := range decoders {
		if !d.busy.TryLock() {
			return nil, decoding.ErrBusy
		}
		defer d.busy.Unlock()
		var err error
		if _, states[i], err = d.read(ctx, nil); err != nil {
			return nil, err
		}
	}
	logits, after, err := decoders[0].pass(ctx, ids, states)
	if err != nil {
		return nil, err
	}
	for i, d := range decoders {
		d.history, d.state = d.history.with(ids[i:i+1]), after.Slice(1, i, i+1)
	}
	return decoding.Rows(logits, len(ids)), nil
}

// read returns the logits and the state after the history and ids, and leaves d as it is.
func (d *Decoder) read(ctx context.Context, ids []int32) (logits, state *tensor.Tensor, err error) {
	if state = d.state; state == nil {
		ids = append(d.history.all(), ids...)
	}
	for piece := range slices.Chunk(ids, promptPiece) {
		if logits, state, err = d.pass(ctx, piece, []*tensor.Tensor{state}); err != nil {
			break
		}
	}
	return logits, state, err
}

// pass reads a row of ids after each of the states, and returns the last logits and the states as one.
func (d *Decoder) pass(ctx context.Context, ids []int32, states []*tensor.Tensor) (logits, after *tensor.Tensor, err error) {
	m := d.model
	logits, err = d.tape.Predict(ctx, func() *autograd.Var {
		x := m.Tokens.Forward(d.tape.Input(tensor.New(ids, len(states), -1)))
		before := make([]*autograd.Var, len(states))
		for i, state := range states {
			if state == nil {
				state = tensor.Zeros(x.DType(), m.config.Layers, 1, m.config.Width)
			}
			before[i] = d.tape.Input(state)
		}
		final := m.Stack.Last(x, Inputs{State: autograd.Concat(1, before...)})
		after = final.Tensor()
		return m.Head.Forward(final.Select(0, final.Dim(0)-1).Unsqueeze(1))
	})
	return logits, after, err
}

// A history is a list of ids that never changes, so that a decoder's copies can share it.
type history struct {
	before *history
	last   []int32
	length int
}

func (h *history) with(ids []int32) *history {
	const longestCopied = 64
	if len(h.last) > longestCopied {
		return &history{h, slices.Clone(ids), h.length + len(ids)}
	}
	return &history{h.before, slices.Concat(h.last, ids), h.length + len(ids)}
}

func (h *history) all() []int32 {
	ids := make([]int32, h.length)
	for ; h != nil; h = h.before {
		copy(ids[h.length-len(h.last):], h.last)
	}
	return ids
}
