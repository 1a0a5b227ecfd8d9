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
	"math"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/internal/causal"
	"github.com/gradus-ml/gradus/nn"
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
	return causal.Loss(m.Head, m.Hidden(ids), targets, 0)
}

// BatchLoss is Loss for a batch, whose rows may each hold several sequences.
func (m *Model) BatchLoss(tape *autograd.Tape, batch nn.Batch) *autograd.Var {
	return causal.BatchLoss(m.Head, m.hidden(tape.Input(batch.Inputs), causal.SequencesOf(tape, batch)), batch)
}

// Hidden maps ids [B, T] to what the head reads, [B, T, C]. Put another head on it to classify.
func (m *Model) Hidden(ids *autograd.Var) *autograd.Var { return m.hidden(ids, causal.Sequences{}) }

func (m *Model) hidden(ids *autograd.Var, at causal.Sequences) *autograd.Var {
	positions := m.embedPositions(ids, at)                              // [T, C] or [B, T, C]
	x := m.Tokens.Forward(ids).Add(positions).Dropout(m.config.Dropout) // [B, T, C]
	for i, block := range m.Blocks {
		x = x.Scope(block, func(x *autograd.Var) *autograd.Var { return block.forward(x, at.Attention(i)) })
	}
	return m.Norm.Forward(x)
}

func (m *Model) embedPositions(ids *autograd.Var, at causal.Sequences) *autograd.Var {
	start, end := at.Span("GPT-2", ids, m.config.Context)
	if at.Positions != nil {
		return m.Positions.Forward(at.Positions)
	}
	return ids.Tape().Use(m.Positions.Weight).Slice(0, start, end)
}

// Forward maps [B, T, C] to the same shape.
func (b *Block) Forward(x *autograd.Var) *autograd.Var {
	return b.forward(x, causal.Sequences{}.Attention(b.layer))
}

func (b *Block) forward(x *autograd.Var, attention causal.Attention) *autograd.Var {
	dropout := b.config.Dropout
	attention.Scale, attention.Dropout = b.config.attentionScale(b.layer), dropout

	qkv := b.QKV.Forward(b.AttentionNorm.Forward(x)) // [B, T, 3C]
	attended := attention.Self(qkv, b.config.Heads)
	x = x.Add(b.Mix.Forward(attended).Dropout(dropout))

	wide := b.Up.Forward(b.MLPNorm.Forward(x)) // [B, T, 4C]
	if b.config.ExactGELU {
		wide = wide.GELUErf()
	} else {
		wide = wide.GELU()
	}
	return x.Add(b.Down.Forward(wide).Dropout(dropout))
}
