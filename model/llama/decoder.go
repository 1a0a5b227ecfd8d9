package llama

import (
	"context"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/internal/causal"
	"github.com/gradus-ml/gradus/tensor"
)

// Decoder continues one sequence a token at a time, with a key-value cache.
// Next fails on a copy of it, while another call runs, and if the weights have changed since the last call.
type Decoder struct{ sequence causal.Decoder }

// NewDecoder starts an empty sequence. A nil runtime means the default one.
func (m *Model) NewDecoder(runtime *tensor.Runtime) *Decoder {
	return &Decoder{causal.NewDecoder(causal.Model{
		Model: m, Layers: len(m.Blocks), Context: m.config.Context, Hidden: m.hidden,
		Head: func(hidden *autograd.Var) *autograd.Var { return m.Head.Forward(hidden) },
	}, runtime)}
}

// Next appends ids to the sequence, and returns the logits of the token after
// them. If it fails, the sequence is as before.
//
// Past the context the model sees the newest ids that fit. Their positions have
// then all moved, so each call computes the whole window again. Package generator avoids that.
func (d *Decoder) Next(ctx context.Context, ids []int32) ([]float32, error) {
	return d.sequence.Next(ctx, ids)
}

// Len returns the number of ids in the sequence.
func (d *Decoder) Len() int { return d.sequence.Len() }

// Truncate forgets all ids but the first n. Within the context, their keys and values stay.
func (d *Decoder) Truncate(n int) { d.sequence.Truncate(n) }

// Clone returns a decoder that goes on from the same place by itself. Several goroutines may clone one at once.
func (d *Decoder) Clone() *Decoder { return &Decoder{d.sequence.Clone()} }

// NextBatch is [Decoder.Next] with one id for each decoder, in a pass that reads the weights once.
// The decoders must have one model and runtime, and their sequences may differ in length.
func NextBatch(ctx context.Context, decoders []*Decoder, ids []int32) ([][]float32, error) {
	return causal.NextBatch(ctx, decoders, ids, func(d *Decoder) *causal.Decoder { return &d.sequence })
}
