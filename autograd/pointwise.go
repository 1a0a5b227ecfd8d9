package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// The functions here are too rare in models to need vector kernels. They run on
// all threads, in float64.

// Sin returns the sine of each element.
func (x *Var) Sin() *Var { return x.pointwise("Sin", curve{math.Sin, math.Cos}) }

// Cos returns the cosine of each element.
func (x *Var) Cos() *Var {
	return x.pointwise("Cos", curve{math.Cos, func(x float64) float64 { return -math.Sin(x) }})
}

// Softplus returns log(1 + exp(x)), without overflow.
func (x *Var) Softplus() *Var { return x.pointwise("Softplus", curve{softplus, sigmoid}) }

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }

// Pow raises each element to a power.
func (x *Var) Pow(exponent float64) *Var {
	switch exponent {
	case 2:
		return x.Mul(x)
	case 0.5:
		return x.Sqrt()
	}
	return x.pointwise("Pow", curve{
		func(x float64) float64 { return math.Pow(x, exponent) },
		func(x float64) float64 {
			if exponent == 0 {
				return 0
			}
			return exponent * math.Pow(x, exponent-1)
		},
	})
}

// Clamp limits each element to low..high; either may be infinite. The gradient passes at the limits too.
func (x *Var) Clamp(low, high float64) *Var {
	if x.DType() == tensor.Float32 {
		low, high = float64(float32(low)), float64(float32(high))
	}
	return x.pointwise("Clamp", curve{
		func(x float64) float64 { return min(max(x, low), high) },
		func(x float64) float64 { return indicator[float64](low <= x && x <= high) },
	})
}

func indicator[T int32 | float64](holds bool) T {
	if holds {
		return 1
	}
	return 0
}

// curve is a function of one number, with its derivative.
type curve struct{ value, slope func(float64) float64 }

func (x *Var) pointwise(name string, f curve) *Var {
	return apply(name, f, pointwise[float32], pointwise[float64], x)
}

func pointwise[T float](c *tape.Call, f curve) {
	x, y := tape.In[T](c, 0), tape.Out[T](c, c.Shape(0)...)
	forRanges(c, len(x), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			y[i] = T(f.value(float64(x[i])))
		}
	})
	c.Keep(0)
	c.OnBackward(func(c *tape.Call) {
		x, dy, dx := tape.In[T](c, 0), tape.OutGrad[T](c, 0), tape.InGradBlank[T](c, 0)
		forRanges(c, len(x), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				dx[i] = dy[i] * T(f.slope(float64(x[i])))
			}
		})
	})
}

// scalarGrain is the fewest elements worth a task of plain Go.
const scalarGrain = 1 << 12

func forRanges(c *tape.Call, n int, visit func(lo, hi int)) { c.Engine().Split(n, scalarGrain, visit) }

// forRows calls visit for each of that many rows of cols elements, on all threads.
func forRows(c *tape.Call, rows, cols int, visit func(row int)) {
	c.Engine().Split(rows, 1+scalarGrain/max(cols, 1), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			visit(row)
		}
	})
}
