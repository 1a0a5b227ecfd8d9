package nn

import (
	"cmp"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// MultiHeadAttention is PyTorch's MultiheadAttention with the batch first, under the same parameter names.
type MultiHeadAttention struct {
	InProjWeight *Param // [3·width, width]: queries, keys, values
	InProjBias   *Param // [3·width]; may be set to nil
	OutProj      *Linear

	Heads   int
	Causal  bool    // a query sees no key after it; leave it false for cross-attention
	Dropout float64 // of the attention weights
}

// NewMultiHeadAttention returns a layer whose heads share the width evenly.
func NewMultiHeadAttention(width, heads int) *MultiHeadAttention {
	if heads < 1 || width%heads != 0 {
		tape.Fail("NewMultiHeadAttention", nil, "%d heads don't divide the width %d", heads, width)
	}
	out := NewLinear(width, width)
	out.Bias = NewParam(Constant(0), width)
	return &MultiHeadAttention{
		InProjWeight: NewParam(XavierUniform(1), 3*width, width),
		InProjBias:   NewParam(Constant(0), 3*width),
		OutProj:      out,
		Heads:        heads,
	}
}

// Forward is the self-attention of x [batch, positions, width].
func (m *MultiHeadAttention) Forward(x *autograd.Var) *autograd.Var {
	return m.Attend(x, x, autograd.AttentionOptions{})
}

// Attend lets x [batch, queries, width] attend to memory [batch, keys, width],
// which may be x itself, with a mask or a cache if options has one. A cache takes
// memory's keys at every call, so use none for a memory that stays the same.
// The layer's Causal applies, and its dropout rate unless options has its own.
func (m *MultiHeadAttention) Attend(x, memory *autograd.Var, options autograd.AttentionOptions) *autograd.Var {
	options.Dropout = cmp.Or(options.Dropout, m.Dropout)
	options.Causal = options.Causal || m.Causal
	weight, bias := x.Tape().Use(m.InProjWeight), x.Tape().Use(m.InProjBias)
	if x == memory {
		return m.OutProj.Forward(x.Linear(weight, bias).SelfAttention(m.Heads, options))
	}
	width := weight.Dim(1)
	if q, k := x.Shape(), memory.Shape(); len(q) != 3 || len(k) != 3 || q[0] != k[0] {
		tape.Fail("MultiHeadAttention", [][]int{q, k}, "both inputs must be [batch, positions, %d], with the same batch", width)
	}
	project := func(from *autograd.Var, part int) *autograd.Var {
		var partBias *autograd.Var
		if bias != nil {
			partBias = bias.Slice(0, part*width, (part+1)*width)
		}
		projected := from.Linear(weight.Slice(0, part*width, (part+1)*width), partBias)
		return projected.Reshape(from.Dim(0), from.Dim(1), m.Heads, width/max(m.Heads, 1)).Transpose(1, 2)
	}
	attended := project(x, 0).Attention(project(memory, 1), project(memory, 2), options)
	return m.OutProj.Forward(attended.Transpose(1, 2).Reshape(x.Shape()...))
}
