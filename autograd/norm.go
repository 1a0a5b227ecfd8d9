package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/tape"
)

// LayerNorm gives the last axis mean 0 and variance 1, with epsilon added to the
// biased variance, then multiplies by gain and adds bias. Either may be nil.
func (x *Var) LayerNorm(gain, bias *Var, epsilon float64) *Var {
	return run("LayerNorm", func(c *tape.Call) { normalize(c, epsilon, false) }, x, gain, bias)
}

// RMSNorm divides the last axis by the root of its mean square plus epsilon,
// then multiplies by gain, which may be nil.
func (x *Var) RMSNorm(gain *Var, epsilon float64) *Var {
	return run("RMSNorm", func(c *tape.Call) { normalize(c, epsilon, true) }, x, gain)
}

func normalize(c *tape.Call, epsilon float64, rms bool) {
	if !(epsilon >= 0) || math.IsInf(epsilon, 1) {
		c.Fail("epsilon is %v, and must be a finite number, 0 or more", epsilon)
	}
	_, rows, cols := rowsOf(c, 0)
	if cols == 0 {
		rows = 0 // Empty rows have no statistics.
	}
	c.WantShape(1, "the gain", cols)
	c.WantShape(2, "the bias", cols)
	norm := backend.Norm{Cols: cols, Epsilon: epsilon, RMS: rms, Gain: c.In(1), Bias: c.In(2), Stats: c.Save(backend.NormStats * rows)}
	c.Math().Normalize(norm, c.Out(c.Shape(0)...), c.In(0))

	c.Keep(0, 1)
	c.OnBackward(func(c *tape.Call) {
		dx, add := c.InGrad(0)
		dGain, dBias := c.InGradZeroed(1), c.InGradZeroed(2)
		norm := backend.Norm{Cols: cols, Epsilon: epsilon, RMS: rms, Gain: c.In(1), Stats: c.Saved(0)}
		c.Math().NormalizeGrad(norm, dx, dGain, dBias, c.OutGrad(0), c.In(0), add)
	})
}
