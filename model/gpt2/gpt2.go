// Package gpt2 is GPT-2, of any size, written in nn and autograd calls.
//
//	model, err := gpt2.New(gpt2.Small())
//	...
//	err = nn.Init(model, seed) // or load weights with package checkpoint
//	...
//	loss, err := tape.Backward(ctx, func() *autograd.Var {
//		return model.Loss(tape.Input(ids), tape.Input(targets))
//	})
//
// The parameters have Hugging Face's names, but matrices are [out, in], like
// every nn.Linear's. In the shapes below, B is the batch's rows, T their length,
// C the width and V the vocabulary. B and T may change from call to call.
package gpt2

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Model is a GPT-2 language model. Make one with [New].
type Model struct {
	Tokens    *nn.Embedding `nn:"wte"`
	Positions *nn.Embedding `nn:"wpe"`
	Blocks    []*Block      `nn:"h"`
	Norm      *nn.LayerNorm `nn:"ln_f"`
	Head      *nn.Linear    `nn:"lm_head"` // no bias; its weight is that of Tokens, unless untied

	config Config
}

// Block is one transformer layer.
type Block struct {
	AttentionNorm *nn.LayerNorm `nn:"ln_1"`
	QKV           nn.Layer      `nn:"attn.c_attn"`
	Mix           nn.Layer      `nn:"attn.c_proj"`
	MLPNorm       *nn.LayerNorm `nn:"ln_2"`
	Up            nn.Layer      `nn:"mlp.c_fc"`
	Down          nn.Layer      `nn:"mlp.c_proj"`

	config Config
	layer  int
}

// New returns a model without weights. Its nn.Layer fields hold *nn.Linear, and
// may be given any other layer of the same sizes, such as a sparse one.
func New(config Config) (*Model, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	const std = 0.02
	width := config.Width
	residualStd := std / math.Sqrt(2*float64(config.Layers)) // Each block adds to the stream twice.
	matrix := func(rows, cols int, std float64) *nn.Param { return nn.NewParam(nn.Normal(0, std), rows, cols) }
	linear := func(in, out int, std float64) *nn.Linear {
		return &nn.Linear{Weight: matrix(out, in, std), Bias: nn.NewParam(nn.Constant(0), out)}
	}
	norm := func() *nn.LayerNorm {
		norm := nn.NewLayerNorm(width)
		if config.Epsilon != 0 {
			norm.Epsilon = config.Epsilon
		}
		return norm
	}

	m := &Model{
		Tokens:    &nn.Embedding{Weight: matrix(config.Vocab, width, std)},
		Positions: &nn.Embedding{Weight: matrix(config.Context, width, std)},
		Norm:      norm(),
		config:    config,
	}
	m.Head = &nn.Linear{Weight: m.Tokens.Weight}
	if config.UntiedHead {
		m.Head.Weight = matrix(config.Vocab, width, std)
	}
	for layer := range config.Layers {
		m.Blocks = append(m.Blocks, &Block{
			AttentionNorm: norm(),
			QKV:           linear(width, 3*width, std),
			Mix:           linear(width, width, residualStd),
			MLPNorm:       norm(),
			Up:            linear(width, config.mlpWidth(), std),
			Down:          linear(config.mlpWidth(), width, residualStd),
			config:        config,
			layer:         layer,
		})
	}
	return m, nil
}

// Config returns the settings that the model was made with.
func (m *Model) Config() Config { return m.config }

// Forward maps int32 ids [B, T] to the logits of each next token, [B, T, V].
func (m *Model) Forward(ids *autograd.Var) *autograd.Var { return m.Head.Forward(m.Hidden(ids)) }

// Loss returns the mean cross-entropy of targets [B, T], leaving out those that
// are autograd.IgnoredTarget. It takes less memory than going through Forward.
func (m *Model) Loss(ids, targets *autograd.Var) *autograd.Var {
	return m.loss(m.Hidden(ids), targets, 0)
}

// BatchLoss is Loss for a batch, whose rows may each hold several sequences.
func (m *Model) BatchLoss(tape *autograd.Tape, batch nn.Batch) *autograd.Var {
	var at sequences
	if batch.Positions != nil {
		at.positions = tape.Input(batch.Positions)
	}
	if batch.Segments != nil {
		at.segments = tape.Input(batch.Segments)
	}
	return m.loss(m.hidden(tape.Input(batch.Inputs), at), tape.Input(batch.Targets), batch.Trained)
}

func (m *Model) loss(hidden, targets *autograd.Var, trained int64) *autograd.Var {
	if m.Head.Bias != nil { // Someone has added one, which the fused operation can't take.
		return m.Head.Forward(hidden).CrossEntropy(targets, autograd.MeanOver(trained))
	}
	return hidden.LinearCrossEntropy(hidden.Tape().Use(m.Head.Weight), targets, autograd.MeanOver(trained))
}

// Hidden maps ids [B, T] to what the head reads, [B, T, C]. Put another head on it to classify.
func (m *Model) Hidden(ids *autograd.Var) *autograd.Var { return m.hidden(ids, sequences{}) }

// sequences says where ids stand in their sequences. Without any of it, each row is one, from its start.
type sequences struct {
	positions, segments *autograd.Var            // [B, T]
	caches              []autograd.KeyValueCache // of the positions before, one for each block
}

func (m *Model) hidden(ids *autograd.Var, at sequences) *autograd.Var {
	positions := m.embedPositions(ids, at)                              // [T, C] or [B, T, C]
	x := m.Tokens.Forward(ids).Add(positions).Dropout(m.config.Dropout) // [B, T, C]
	for i, block := range m.Blocks {
		attention := autograd.AttentionOptions{Segments: at.segments}
		if at.caches != nil {
			attention.Cache = &at.caches[i]
		}
		x = x.Scope(block, func(x *autograd.Var) *autograd.Var { return block.forward(x, attention) })
	}
	return m.Norm.Forward(x)
}

func (m *Model) embedPositions(ids *autograd.Var, at sequences) *autograd.Var {
	shape, start := ids.Shape(), 0
	if at.positions != nil {
		if !slices.Equal(at.positions.Shape(), shape) {
			panic(&tensor.OpError{Op: "GPT-2", Shapes: [][]int{shape, at.positions.Shape()}, Reason: "the positions must have the shape of the ids"})
		}
		return m.Positions.Forward(at.positions)
	}
	if at.caches != nil {
		start = at.caches[0].Len()
	}
	if len(shape) != 2 || start+shape[1] > m.config.Context {
		reason := fmt.Sprintf("the ids must be [rows, length], with a length within the context of %d", m.config.Context)
		panic(&tensor.OpError{Op: "GPT-2", Shapes: [][]int{shape}, Reason: reason})
	}
	return ids.Tape().Use(m.Positions.Weight).Slice(0, start, start+shape[1])
}

// Forward maps [B, T, C] to the same shape.
func (b *Block) Forward(x *autograd.Var) *autograd.Var {
	return b.forward(x, autograd.AttentionOptions{})
}

func (b *Block) forward(x *autograd.Var, attention autograd.AttentionOptions) *autograd.Var {
	dropout := b.config.Dropout
	attention.Causal, attention.Scale, attention.Dropout = true, b.config.attentionScale(b.layer), dropout

	qkv := b.QKV.Forward(b.AttentionNorm.Forward(x)) // [B, T, 3C]
	attended := qkv.SelfAttention(b.config.Heads, attention)
	x = x.Add(b.Mix.Forward(attended).Dropout(dropout))

	wide := b.Up.Forward(b.MLPNorm.Forward(x)) // [B, T, 4C]
	if b.config.ExactGELU {
		wide = wide.GELUErf()
	} else {
		wide = wide.GELU()
	}
	return x.Add(b.Down.Forward(wide).Dropout(dropout))
}
