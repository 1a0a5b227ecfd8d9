package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"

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

func checkEpsilon(c *tape.Call, epsilon float64) {
	if !(epsilon >= 0) || math.IsInf(epsilon, 1) {
		c.Fail("epsilon is %v, and must be a finite number, 0 or more", epsilon)
	}
}

func normalize(c *tape.Call, epsilon float64, rms bool) {
	checkEpsilon(c, epsilon)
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

// Normalize divides each vector along an axis by its Euclidean length, or by epsilon if that is larger.
// PyTorch's F.normalize has an epsilon of 1e-12.
func (x *Var) Normalize(axis int, epsilon float64) *Var {
	return x.alongLast("Normalize", axis, func(x *Var) *Var {
		return apply("Normalize", epsilon, unitLength[float32], unitLength[float64], x)
	})
}

func unitLength[T float](c *tape.Call, epsilon float64) {
	checkEpsilon(c, epsilon)
	_, rows, cols := rowsOf(c, 0)
	loops, least := simd.For[T](c.Engine().Set()), T(epsilon)
	x, y, lengths := tape.In[T](c, 0), tape.Out[T](c, c.Shape(0)...), tape.Save[T](c, rows)
	forRows(c, rows, cols, func(row int) {
		in := x[row*cols:][:cols]
		lengths[row] = T(math.Sqrt(float64(loops.SumSquares(in))))
		loops.Scale(y[row*cols:][:cols], in, 1/max(lengths[row], least))
	})
	c.KeepOutput(0)
	c.OnBackward(func(c *tape.Call) {
		y, lengths, dy, dx := tape.Output[T](c, 0), tape.Saved[T](c, 0), tape.OutGrad[T](c, 0), tape.InGradBlank[T](c, 0)
		forRows(c, rows, cols, func(row int) {
			unit, grad, out := y[row*cols:][:cols], dy[row*cols:][:cols], dx[row*cols:][:cols]
			inverse := 1 / max(lengths[row], least)
			loops.Scale(out, grad, inverse)
			if lengths[row] >= least { // Otherwise the divisor is a constant.
				loops.Axpy(out, unit, -inverse*loops.Dot(grad, unit))
			}
		})
	})
}
