package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// LayerNorm gives the last axis mean 0 and variance 1, with epsilon added to the
// biased variance, then multiplies by gain and adds bias. Either may be nil.
func (x *Var) LayerNorm(gain, bias *Var, epsilon float64) *Var {
	return apply("LayerNorm", normArgs{epsilon, false}, normalize[float32], normalize[float64], x, gain, bias)
}

// RMSNorm divides the last axis by the root of its mean square plus epsilon,
// then multiplies by gain, which may be nil.
func (x *Var) RMSNorm(gain *Var, epsilon float64) *Var {
	return apply("RMSNorm", normArgs{epsilon, true}, normalize[float32], normalize[float64], x, gain)
}

type normArgs struct {
	epsilon float64
	rms     bool
}

func normalize[T float](c *tape.Call, args normArgs) {
	if !(args.epsilon >= 0) || math.IsInf(args.epsilon, 1) {
		c.Fail("epsilon is %v, and must be a finite number, 0 or more", args.epsilon)
	}
	_, rows, cols := rowsOf(c, 0)
	if cols == 0 {
		rows = 0 // Empty rows have no statistics.
	}
	c.WantShape(1, "the gain", cols)
	c.WantShape(2, "the bias", cols)
	describe := func(gain, bias, stats []T) kernel.Norm[T] {
		return kernel.Norm[T]{Cols: cols, Epsilon: T(args.epsilon), RMS: args.rms, Gain: gain, Bias: bias, Stats: stats}
	}
	norm := describe(tape.In[T](c, 1), tape.In[T](c, 2), tape.Save[T](c, kernel.NormStats*rows))
	kernel.Normalize(c.Engine(), norm, tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0))

	c.Keep(0, 1)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		dGain, dBias := tape.InGradZeroed[T](c, 1), tape.InGradZeroed[T](c, 2)
		norm := describe(tape.In[T](c, 1), nil, tape.Saved[T](c, 0))
		kernel.NormalizeGrad(c.Engine(), norm, dx, dGain, dBias, tape.OutGrad[T](c, 0), tape.In[T](c, 0), add)
	})
}
