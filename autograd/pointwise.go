package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// The functions here run on the CPU, on all threads.

// Sin returns the sine of each element.
func (x *Var) Sin() *Var { return apply("Sin", 0, sine[float32], sine[float64], x) }

// Cos returns the cosine of each element.
func (x *Var) Cos() *Var { return apply("Cos", 1, sine[float32], sine[float64], x) }

func sine[T float](c *tape.Call, quarters int) {
	loops := simd.For[T](c.Engine().Set())
	pointwise(c, func(y, x []T) { loops.Sine(y, x, quarters) }, func(dx, dy, x []T) {
		loops.Sine(dx, x, quarters+1)
		loops.Mul(dx, dx, dy)
	})
}

// Softplus returns log(1 + exp(x)), without overflow.
func (x *Var) Softplus() *Var {
	return apply("Softplus", none{}, softplus[float32], softplus[float64], x)
}

func softplus[T float](c *tape.Call, _ none) {
	pointwise(c, func(y, x []T) {
		for i, v := range x {
			y[i] = T(float64(max(v, 0)) + math.Log1p(math.Exp(-math.Abs(float64(v)))))
		}
	}, func(dx, dy, x []T) {
		for i, v := range x {
			dx[i] = dy[i] * T(1/(1+math.Exp(-float64(v))))
		}
	})
}

// Pow raises each element to a power, which is first rounded to x's type. A negative element needs a whole one.
func (x *Var) Pow(exponent float64) *Var {
	switch exponent {
	case 2:
		return x.Mul(x)
	case 0.5:
		return x.Sqrt()
	}
	return apply("Pow", exponent, power[float32], power[float64], x)
}

func power[T float](c *tape.Call, exponent float64) {
	loops := simd.For[T](c.Engine().Set())
	pointwise(c, func(y, x []T) { loops.Pow(y, x, T(exponent), 1) }, func(dx, dy, x []T) {
		if exponent == 0 {
			clear(dx)
			return
		}
		loops.Pow(dx, x, T(exponent-1), T(exponent))
		loops.Mul(dx, dx, dy)
	})
}

// Clamp limits each element to low..high; either may be infinite. The gradient passes at the limits too.
func (x *Var) Clamp(low, high float64) *Var {
	return apply("Clamp", [2]float64{low, high}, clamp[float32], clamp[float64], x)
}

func clamp[T float](c *tape.Call, limits [2]float64) {
	loops, low, high := simd.For[T](c.Engine().Set()), T(limits[0]), T(limits[1])
	pointwise(c, func(y, x []T) { loops.Clamp(y, x, low, high) }, func(dx, dy, x []T) { loops.ClampGrad(dx, dy, x, low, high) })
}

func indicator[T int32 | float64](holds bool) T {
	if holds {
		return 1
	}
	return 0
}

// pointwise runs a function of one value, and later its gradient, on pieces that stay in the cache.
func pointwise[T float](c *tape.Call, value func(y, x []T), gradient func(dx, dy, x []T)) {
	x, y := tape.In[T](c, 0), tape.Out[T](c, c.Shape(0)...)
	forRanges(c, len(x), func(lo, hi int) { value(y[lo:hi], x[lo:hi]) })
	c.Keep(0)
	c.OnBackward(func(c *tape.Call) {
		x, dy, dx := tape.In[T](c, 0), tape.OutGrad[T](c, 0), tape.InGradBlank[T](c, 0)
		forRanges(c, len(x), func(lo, hi int) { gradient(dx[lo:hi], dy[lo:hi], x[lo:hi]) })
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
