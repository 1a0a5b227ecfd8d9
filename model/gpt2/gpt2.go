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
	if m.Head.Bias != nil { // Someone has added one, which the fused operation can't take.
		return m.Forward(ids).CrossEntropy(targets)
	}
	return m.Hidden(ids).LinearCrossEntropy(ids.Tape().Use(m.Head.Weight), targets)
}

// Hidden maps ids [B, T] to what the head reads, [B, T, C]. Put another head on it to classify.
func (m *Model) Hidden(ids *autograd.Var) *autograd.Var { return m.hidden(ids, nil) }

// hidden continues from the positions in caches, if given: one for each block.
func (m *Model) hidden(ids *autograd.Var, caches []autograd.KeyValueCache) *autograd.Var {
	start := 0
	if caches != nil {
		start = caches[0].Len()
	}
	if shape := ids.Shape(); len(shape) != 2 || start+shape[1] > m.config.Context {
		reason := fmt.Sprintf("the ids must be [rows, length], with a length within the context of %d", m.config.Context)
		panic(&tensor.OpError{Op: "GPT-2", Shapes: [][]int{shape}, Reason: reason})
	}
	positions := ids.Tape().Use(m.Positions.Weight).Slice(0, start, start+ids.Dim(1)) // [T, C]
	x := m.Tokens.Forward(ids).Add(positions).Dropout(m.config.Dropout)               // [B, T, C]
	for i, block := range m.Blocks {
		var cache *autograd.KeyValueCache
		if caches != nil {
			cache = &caches[i]
		}
		x = x.Scope(block, func(x *autograd.Var) *autograd.Var { return block.forward(x, cache) })
	}
	return m.Norm.Forward(x)
}

// Forward maps [B, T, C] to the same shape.
func (b *Block) Forward(x *autograd.Var) *autograd.Var { return b.forward(x, nil) }

func (b *Block) forward(x *autograd.Var, cache *autograd.KeyValueCache) *autograd.Var {
	dropout := b.config.Dropout

	qkv := b.QKV.Forward(b.AttentionNorm.Forward(x)) // [B, T, 3C]
	attended := qkv.SelfAttention(b.config.Heads, autograd.AttentionOptions{
		Causal: true, Scale: b.config.attentionScale(b.layer), Dropout: dropout, Cache: cache,
	})
	x = x.Add(b.Mix.Forward(attended).Dropout(dropout))

	wide := b.Up.Forward(b.MLPNorm.Forward(x)) // [B, T, 4C]
	if b.config.ExactGELU {
		wide = wide.GELUErf()
	} else {
		wide = wide.GELU()
	}
	return x.Add(b.Down.Forward(wide).Dropout(dropout))
}
