package nn

import (
	"math"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Linear is the layer x·Weightᵀ + Bias.
type Linear struct {
	Weight *Param // [out, in]
	Bias   *Param // [out]; set it to nil for none
}

// NewLinear returns a layer that starts, like PyTorch's, uniform within ±1/√in.
// For other initial values, replace its fields by [NewParam].
func NewLinear(in, out int) *Linear {
	bound := 1 / math.Sqrt(float64(max(in, 1)))
	return &Linear{Weight: NewParam(Uniform(-bound, bound), out, in), Bias: NewParam(Uniform(-bound, bound), out)}
}

// Forward maps [..., in] to [..., out].
func (l *Linear) Forward(x *autograd.Var) *autograd.Var {
	return x.Linear(x.Tape().Use(l.Weight), x.Tape().Use(l.Bias))
}

// Embedding is a table of vectors.
type Embedding struct {
	Weight *Param // [count, width]
}

// NewEmbedding returns a table that starts standard normal.
func NewEmbedding(count, width int) *Embedding {
	return &Embedding{Weight: NewParam(Normal(0, 1), count, width)}
}

// Forward maps int32 ids [...] to their vectors [..., width].
func (e *Embedding) Forward(ids *autograd.Var) *autograd.Var {
	return ids.Embedding(ids.Tape().Use(e.Weight))
}

const defaultEpsilon = 1e-5

// LayerNorm normalizes the last axis: see [autograd.Var.LayerNorm].
type LayerNorm struct {
	Weight, Bias *Param // [width]; either may be set to nil
	Epsilon      float64
}

// NewLayerNorm returns a layer with gains of 1, biases of 0 and an epsilon of 1e-5.
func NewLayerNorm(width int) *LayerNorm {
	return &LayerNorm{Weight: NewParam(Constant(1), width), Bias: NewParam(Constant(0), width), Epsilon: defaultEpsilon}
}

// Forward maps [..., width] to the same shape.
func (n *LayerNorm) Forward(x *autograd.Var) *autograd.Var {
	return x.LayerNorm(x.Tape().Use(n.Weight), x.Tape().Use(n.Bias), n.Epsilon)
}

// RMSNorm scales the last axis: see [autograd.Var.RMSNorm].
type RMSNorm struct {
	Weight  *Param // [width]; may be set to nil
	Epsilon float64
}

// NewRMSNorm returns a layer with gains of 1 and an epsilon of 1e-5.
func NewRMSNorm(width int) *RMSNorm {
	return &RMSNorm{Weight: NewParam(Constant(1), width), Epsilon: defaultEpsilon}
}

// Forward maps [..., width] to the same shape.
func (n *RMSNorm) Forward(x *autograd.Var) *autograd.Var {
	return x.RMSNorm(x.Tape().Use(n.Weight), n.Epsilon)
}

// Dropout is [autograd.Var.Dropout] as a layer.
type Dropout struct{ Rate float64 }

// Forward drops elements in training, and otherwise returns x.
func (d Dropout) Forward(x *autograd.Var) *autograd.Var { return x.Dropout(d.Rate) }

// Func makes a layer of a function without parameters: nn.Func((*autograd.Var).ReLU).
// If it does train some, and no other field holds them, the optimizer's step fails.
type Func func(*autograd.Var) *autograd.Var

// Forward calls f.
func (f Func) Forward(x *autograd.Var) (y *autograd.Var) {
	tape.InFunc((*tape.Var)(x), func() { y = f(x) })
	return y
}

// Sequential runs its layers in turn, each as a block: see [autograd.Var.Scope].
// They are named by their positions.
type Sequential []Layer

// Forward feeds each layer's output to the next.
func (s Sequential) Forward(x *autograd.Var) *autograd.Var {
	for i, layer := range s {
		if layer == nil {
			tape.Fail("Sequential", nil, "layer %d is nil", i)
		}
		x = x.Scope(layer, layer.Forward)
	}
	return x
}
