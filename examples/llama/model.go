package main

import (
	"math"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Config gives a model's sizes. Each head gets an even share of the width.
type Config struct{ Layers, Heads, Width, MLPWidth, Vocab, Context int }

// Llama is a language model. In the shapes below, B is the batch's rows, T their length and C the width.
type Llama struct {
	Tokens *nn.Embedding
	Blocks []*Block
	Norm   *nn.RMSNorm
	Head   *nn.Linear
}

// Block is one transformer layer.
type Block struct {
	AttentionNorm          *nn.RMSNorm
	Query, Key, Value, Mix *nn.Linear
	MLPNorm                *nn.RMSNorm
	Gate, Up, Down         *nn.Linear

	heads  int
	rotary rotary
}

// NewLlama returns a model without weights.
func NewLlama(c Config) *Llama {
	matrix := func(rows, cols int) *nn.Param { return nn.NewParam(nn.Normal(0, 0.02), rows, cols) }
	linear := func(in, out int) *nn.Linear { return &nn.Linear{Weight: matrix(out, in)} }
	m := &Llama{
		Tokens: &nn.Embedding{Weight: matrix(c.Vocab, c.Width)},
		Norm:   nn.NewRMSNorm(c.Width),
		Head:   linear(c.Width, c.Vocab),
	}
	rotary := newRotary(c.Context, c.Heads, c.Width/c.Heads)
	for range c.Layers {
		m.Blocks = append(m.Blocks, &Block{
			AttentionNorm: nn.NewRMSNorm(c.Width),
			Query:         linear(c.Width, c.Width),
			Key:           linear(c.Width, c.Width),
			Value:         linear(c.Width, c.Width),
			Mix:           linear(c.Width, c.Width),
			MLPNorm:       nn.NewRMSNorm(c.Width),
			Gate:          linear(c.Width, c.MLPWidth),
			Up:            linear(c.Width, c.MLPWidth),
			Down:          linear(c.MLPWidth, c.Width),
			heads:         c.Heads,
			rotary:        rotary,
		})
	}
	return m
}

// Forward maps ids [B, T] to the logits of each next token.
func (m *Llama) Forward(ids *autograd.Var) *autograd.Var { return m.Head.Forward(m.hidden(ids)) }

// Loss returns the mean cross-entropy of targets [B, T].
func (m *Llama) Loss(ids, targets *autograd.Var) *autograd.Var {
	return m.hidden(ids).LinearCrossEntropy(ids.Tape().Use(m.Head.Weight), targets)
}

func (m *Llama) hidden(ids *autograd.Var) *autograd.Var {
	x := m.Tokens.Forward(ids)
	for _, block := range m.Blocks {
		x = x.Scope(block, block.Forward)
	}
	return m.Norm.Forward(x)
}

// Forward maps [B, T, C] to the same shape.
func (b *Block) Forward(x *autograd.Var) *autograd.Var {
	normal := b.AttentionNorm.Forward(x)
	heads := func(layer *nn.Linear) *autograd.Var { // [B, T, heads, size]
		return layer.Forward(normal).Reshape(x.Dim(0), x.Dim(1), b.heads, -1)
	}
	q := b.rotary.apply(heads(b.Query)).Transpose(1, 2)
	k := b.rotary.apply(heads(b.Key)).Transpose(1, 2)
	attended := q.Attention(k, heads(b.Value).Transpose(1, 2), autograd.AttentionOptions{Causal: true})
	x = x.Add(b.Mix.Forward(attended.Transpose(1, 2).Reshape(x.Shape()...)))

	normal = b.MLPNorm.Forward(x)
	return x.Add(b.Down.Forward(b.Gate.Forward(normal).SiLU().Mul(b.Up.Forward(normal)))) // SwiGLU
}

// rotary encodes positions as turns: element i of a head's first half and element i of its second
// are a point in a plane, which turns by an angle that grows with the position.
type rotary struct {
	cos, sin *tensor.Tensor // [context, heads, size]; sin is negated in a head's first half
}

func newRotary(context, heads, size int) rotary {
	var cos, sin []float32
	half := size / 2
	for position := range context {
		for i := range heads * size {
			s, c := math.Sincos(float64(position) * math.Pow(10000, -float64(i%half)/float64(half)))
			if i%size < half {
				s = -s
			}
			cos, sin = append(cos, float32(c)), append(sin, float32(s))
		}
	}
	return rotary{tensor.New(cos, context, heads, size), tensor.New(sin, context, heads, size)}
}

// apply turns x [B, T, heads, size].
func (r rotary) apply(x *autograd.Var) *autograd.Var {
	table := func(all *tensor.Tensor) *autograd.Var { return x.Tape().Input(all.Slice(0, 0, x.Dim(1))) }
	halves := x.Split(-1, x.Dim(-1)/2, x.Dim(-1)/2)
	return x.Mul(table(r.cos)).Add(autograd.Concat(-1, halves[1], halves[0]).Mul(table(r.sin)))
}
