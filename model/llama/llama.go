// Package llama is the Llama family of language models, with SmolLM2, Qwen2 and Qwen3, written in nn and autograd calls.
//
//	model, err := llama.New(llama.Config{Layers: 4, Heads: 6, KeyValueHeads: 2, Width: 192, MLPWidth: 512, Vocab: 256, Context: 256})
//	...
//	err = nn.Init(model, seed) // or load weights with package checkpoint
//	...
//	loss, err := tape.Backward(ctx, func() *autograd.Var {
//		return model.Loss(tape.Input(ids), tape.Input(targets))
//	})
//
// The parameters have Hugging Face's names. In the shapes below, B is the batch's rows, T their
// length, C the width and V the vocabulary. B and T may change from call to call.
package llama

import (
	"math"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/model/internal/causal"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Model is a language model of the Llama family. Make one with [New].
type Model struct {
	Tokens *nn.Embedding `nn:"embed_tokens"`
	Blocks []*Block      `nn:"layers"`
	Norm   *nn.RMSNorm   `nn:"norm"`
	Head   *nn.Linear    `nn:"lm_head"` // no bias; if tied, its weight is that of Tokens

	config      Config
	frequencies *tensor.Tensor
}

// Block is one transformer layer.
type Block struct {
	AttentionNorm *nn.RMSNorm `nn:"input_layernorm"`
	Query         nn.Layer    `nn:"self_attn.q_proj"`
	Key           nn.Layer    `nn:"self_attn.k_proj"`
	Value         nn.Layer    `nn:"self_attn.v_proj"`
	QueryNorm     *nn.RMSNorm `nn:"self_attn.q_norm"` // of each head; nil but in Qwen3
	KeyNorm       *nn.RMSNorm `nn:"self_attn.k_norm"`
	Mix           nn.Layer    `nn:"self_attn.o_proj"`
	MLPNorm       *nn.RMSNorm `nn:"post_attention_layernorm"`
	Gate          nn.Layer    `nn:"mlp.gate_proj"`
	Up            nn.Layer    `nn:"mlp.up_proj"`
	Down          nn.Layer    `nn:"mlp.down_proj"`
}

// New returns a model without weights. Its nn.Layer fields hold *nn.Linear, and
// may be given any other layer of the same sizes, such as a sparse one.
func New(config Config) (*Model, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	c := config.withDefaults()
	const std = 0.02
	residualStd := std / math.Sqrt(2*float64(c.Layers)) // Each block adds to the stream twice.
	linear := func(in, out int, std float64, bias bool) *nn.Linear {
		layer := &nn.Linear{Weight: nn.NewParam(nn.Normal(0, std), out, in)}
		if bias {
			layer.Bias = nn.NewParam(nn.Constant(0), out)
		}
		return layer
	}
	norm := func(width int) *nn.RMSNorm {
		norm := nn.NewRMSNorm(width)
		norm.Epsilon = c.Epsilon
		return norm
	}

	m := &Model{
		Tokens:      &nn.Embedding{Weight: nn.NewParam(nn.Normal(0, std), c.Vocab, c.Width)},
		Norm:        norm(c.Width),
		Head:        linear(c.Width, c.Vocab, std, false),
		config:      c,
		frequencies: tensor.New(c.Frequencies()),
	}
	if c.TiedHead {
		m.Head.Weight = m.Tokens.Weight
	}
	queries, keys, qkvBias := c.Heads*c.HeadSize, c.KeyValueHeads*c.HeadSize, c.AttentionBias || c.Family == Qwen2
	for range c.Layers {
		block := &Block{
			AttentionNorm: norm(c.Width),
			Query:         linear(c.Width, queries, std, qkvBias),
			Key:           linear(c.Width, keys, std, qkvBias),
			Value:         linear(c.Width, keys, std, qkvBias),
			Mix:           linear(queries, c.Width, residualStd, c.AttentionBias),
			MLPNorm:       norm(c.Width),
			Gate:          linear(c.Width, c.MLPWidth, std, c.MLPBias),
			Up:            linear(c.Width, c.MLPWidth, std, c.MLPBias),
			Down:          linear(c.MLPWidth, c.Width, residualStd, c.MLPBias),
		}
		if c.Family == Qwen3 {
			block.QueryNorm, block.KeyNorm = norm(c.HeadSize), norm(c.HeadSize)
		}
		m.Blocks = append(m.Blocks, block)
	}
	return m, nil
}

// Config returns the settings that the model was made with, with the defaults filled in.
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
	positions := m.positions(ids, at)
	x := m.Tokens.Forward(ids) // [B, T, C]
	rotary := positions.RotaryTable(ids.Tape().Input(m.frequencies).Convert(x.DType()))
	for i, block := range m.Blocks {
		attention := at.Attention(i)
		attention.Dropout = m.config.Dropout
		x = x.Scope(block, func(x *autograd.Var) *autograd.Var { return block.forward(x, rotary, attention) })
	}
	return m.Norm.Forward(x)
}

// positions returns [T] or [B, T].
func (m *Model) positions(ids *autograd.Var, at causal.Sequences) *autograd.Var {
	start, end := at.Span("Llama", ids, m.config.Context)
	if at.Positions != nil {
		return at.Positions
	}
	positions := make([]int32, end-start)
	for i := range positions {
		positions[i] = int32(start + i)
	}
	return ids.Tape().Input(tensor.New(positions))
}

func (b *Block) forward(x, rotary *autograd.Var, attention causal.Attention) *autograd.Var {
	rows, length, size := x.Dim(0), x.Dim(1), rotary.Dim(-1)
	normal := b.AttentionNorm.Forward(x)
	heads := func(layer nn.Layer, norm *nn.RMSNorm) *autograd.Var { // [B, T, heads, size]
		y := layer.Forward(normal)
		y = y.Reshape(rows, length, y.Dim(2)/size, size)
		if norm != nil {
			y = norm.Forward(y)
		}
		return y
	}
	q, k := heads(b.Query, b.QueryNorm).Rotate(rotary), heads(b.Key, b.KeyNorm).Rotate(rotary)
	attended := attention.Grouped(q, k, heads(b.Value, nil))
	x = x.Add(b.Mix.Forward(attended.Reshape(rows, length, q.Dim(2)*size)))

	normal = b.MLPNorm.Forward(x)
	return x.Add(b.Down.Forward(b.Gate.Forward(normal).SwiGLU(b.Up.Forward(normal))))
}
