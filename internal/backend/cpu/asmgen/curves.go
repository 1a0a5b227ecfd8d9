package main

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// curveKernels writes the functions of one value that take numbers beside it.
func curveKernels(t *vec.Target) {
	t.Func("sine", "func(y, x []float32, quarters int) float32", sineKernel)
	t.Func("power", "func(y, x []float32, exponent, ofMinusOne, scale float32)", powerKernel)
	t.Func("wholePower", "func(y, x []float32, times int, root, inverse bool, scale float32)", wholePowerKernel)
	t.Func("clamp", "func(y, x []float32, low, high float32)", func(k *vec.Kernel) {
		y, x, low, high := k.Ptr("y"), k.Ptr("x"), k.Float("low"), k.Float("high")
		k.Each(k.Len("y"), func(at vec.Span) { at.Store(y, at.Load(x).Max(low).Min(high)) })
	})
	t.Func("clampGrad", "func(dx, dy, x []float32, low, high float32)", func(k *vec.Kernel) {
		dx, dy, x, low, high, zero := k.Ptr("dx"), k.Ptr("dy"), k.Ptr("x"), k.Float("low"), k.Float("high"), k.Zero()
		k.Each(k.Len("dx"), func(at vec.Span) {
			v := at.Load(x)
			at.Store(dx, v.AtMost(high).Choose(low.AtMost(v).Choose(at.Load(dy), zero), zero))
		})
	})
}

// sineReach is the largest angle that three parts of π/2 reduce well.
const sineReach = 1 << 20

// sineKernel copies an angle beyond its reach, and returns 0 unless there was one.
func sineKernel(k *vec.Kernel) {
	y, x, quarters, missed := k.Ptr("y"), k.Ptr("x"), k.Int("quarters").Broadcast(), k.Zero()
	k.EachPaired(k.Len("y"), func(at vec.Span) vec.Vec { return sine(at.Load(x), quarters) }, func(at vec.Span, v vec.Vec) {
		angle := at.Load(x)
		far := k.Const(sineReach).Less(angle.Abs())
		missed.Set(far.Choose(k.Const(1), missed))
		at.Store(y, far.Choose(angle, v))
	})
	k.Result(missed.SumLanes())
}

// sine returns sin(x + quarters·π/2), for integer quarters.
func sine(x, quarters vec.Vec) vec.Vec {
	const (
		first  = 13176795.0 / (1 << 23)
		second = -12303662.0 / (1 << 48)
		third  = math.Pi/2 - first - second
		bias   = 3 << 22 // leaves the nearest integer in the low bits
	)
	k := x.Kernel()
	biased := x.MulAdd(k.Const(2/math.Pi), k.Const(bias))
	n := biased.Sub(k.Const(bias))
	rest := x.SubProduct(n, k.Const(first)).SubProduct(n, k.Const(second)).SubProduct(n, k.Const(third))
	rest = n.Equal(k.Zero()).Choose(x, rest) // keeps the sign of a zero
	square := rest.Mul(rest)
	sin := rest.Mul(polynomial(square, 1, -1.0/6, 1.0/120, -1.0/5040, 1.0/362880))
	cos := polynomial(square, 1, -1.0/2, 1.0/24, -1.0/720, 1.0/40320, -1.0/3628800)
	quadrant := biased.IntAdd(quarters)
	return quadrant.ShiftLeft(31).IntLess(k.Zero()).Choose(cos, sin).Xor(quadrant.ShiftRight(1).ShiftLeft(31))
}

func wholePowerKernel(k *vec.Kernel) {
	y, x, times, root, inverse := k.Ptr("y"), k.Ptr("x"), k.Int("times"), k.Flag("root"), k.Flag("inverse")
	one, scale := k.Const(1), k.Float("scale")
	k.Each(k.Len("y"), func(at vec.Span) {
		base, product := at.Load(x), one.Copy()
		k.If(root, func() { base.Set(base.Sqrt()) })
		k.Repeat(times, func() { product.Set(product.Mul(base)) })
		k.If(inverse, func() { product.Set(one.Div(product)) })
		at.Store(y, product.Mul(scale))
	})
}

// powerKernel computes e^(exponent·ln|x|). That multiplies the logarithm's error by up to 100, so it goes in two parts.
func powerKernel(k *vec.Kernel) {
	y, x := k.Ptr("y"), k.Ptr("x")
	k.EachPaired(k.Len("y"), func(at vec.Span) vec.Vec {
		high, low := longLog(at.Load(x).Abs())
		high = at.Load(x).Less(k.Zero()).Choose(high.Mul(k.Float("ofMinusOne").Abs()), high) // NaN for a fraction
		size := at.Load(x).Abs()
		high = size.Less(k.Const(infinity())).Choose(high, size)
		high = size.Equal(k.Zero()).Choose(k.Const(-infinity()), high)
		exponent := k.Float("exponent")
		product := high.Mul(exponent)
		return longExp(product, low.MulAdd(exponent, high.MulAdd(exponent, product.Neg())))
	}, func(at vec.Span, v vec.Vec) {
		sign := at.Load(x).And(k.Float("ofMinusOne")).And(k.Bits(1 << 31))
		at.Store(y, v.Or(sign).Mul(k.Float("scale")))
	})
}

// longLog returns ln x as a sum, with a relative error of 2e-9, for a finite x above 0. It has the series of log.
func longLog(x vec.Vec) (high, low vec.Vec) {
	k := x.Kernel()
	m, n := splitFloat(x)
	f := m.Sub(k.Const(1))
	inverse := k.Const(2).Div(f.Add(k.Const(2)))
	s := f.Mul(inverse) // 2·(m−1)/(m+1), which is short of that by low
	low = f.Sub(s).SubProduct(s, f.Mul(k.Const(0.5))).Mul(inverse)
	square := s.Mul(s)
	series := polynomial(square, 1.0/12, 1.0/80, 1.0/448, 1.0/2304, 1.0/11264).Mul(s)
	low = n.MulAdd(k.Const(ln2Low), low.MulAdd(k.Const(0.25), series).MulAdd(square, low))
	high, lost := exactSum(n.Mul(k.Const(ln2High)), s)
	return exactSum(high, low.Add(lost))
}

// exactSum returns a+b and what its rounding lost, where a is 0 or the larger in size.
func exactSum(a, b vec.Vec) (sum, lost vec.Vec) {
	sum = a.Add(b)
	return sum, b.Sub(sum.Sub(a))
}

// longExp returns e^(high+low), denormals too.
func longExp(high, low vec.Vec) vec.Vec {
	const reach = 110 // past which the result is 0 or infinite, and low may be anything
	k := high.Kernel()
	low = high.Abs().Less(k.Const(reach)).Choose(low, k.Zero())
	high = high.Max(k.Const(-reach)).Min(k.Const(reach))
	n := high.MulAdd(k.Const(math.Log2E), k.Const(roundingBias)).Sub(k.Const(roundingBias))
	rest := high.SubProduct(n, k.Const(ln2High)).Add(low.SubProduct(n, k.Const(ln2Low)))
	fraction := polynomial(rest, 1, 1, 1.0/2, 1.0/6, 1.0/24, 1.0/120, 1.0/720, 1.0/5040)
	// 2ⁿ may be no float32, but its two halves are.
	half := n.MulAdd(k.Const(0.5), k.Const(roundingBias))
	other := n.Sub(half.Sub(k.Const(roundingBias))).Add(k.Const(roundingBias))
	return fraction.Mul(half.ShiftLeft(23)).Mul(other.ShiftLeft(23))
}
