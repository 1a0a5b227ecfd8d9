package gates

import "github.com/gradus-ml/gradus/internal/backend/cpu/simd"

// Activation is a function of package simd, or one of the two that it lacks.
type Activation simd.Func

// The activations.
const (
	Sigmoid = Activation(simd.Sigmoid)
	Tanh    = Activation(simd.Tanh)
	ReLU    = Activation(simd.ReLU)
	Swish   = Activation(simd.SiLU)
	GELU    = Activation(simd.GELU)
	GELUErf = Activation(simd.GELUErf)

	HardSigmoid Activation = -1
	Softmax     Activation = -2
)

func (c *Cell[T]) oneRow() simd.Block { return simd.Block{Rows: 1, Cols: c.Width, Stride: c.Width} }

// activate sets y = f(p).
func (c *Cell[T]) activate(f Activation, y, p []T) {
	switch f {
	case HardSigmoid:
		c.kernels.hardSigmoid(y[:len(p)], p)
	case Softmax:
		c.loops.SoftmaxRows(c.oneRow(), y, p, nil, 1)
	default:
		c.loops.Map(simd.Func(f), y, p)
	}
}

// activateGrad replaces p by its gradient, given that of y = f(p).
func (c *Cell[T]) activateGrad(f Activation, p, dy, y []T) {
	switch f {
	case HardSigmoid:
		c.kernels.hardSigmoidGrad(p, dy[:len(p)], p)
	case Softmax:
		c.loops.SoftmaxGradRows(c.oneRow(), p, dy, y, nil, 1, false)
	default:
		c.loops.MapGrad(simd.Func(f), p, dy, p, false)
	}
}
