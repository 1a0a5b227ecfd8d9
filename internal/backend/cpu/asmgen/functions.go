package main

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// An exponential gives 0 below its floor, so it never makes a denormal, which some processors take 100 cycles over.
const (
	normalFloor = -87.33 // just above the logarithm of the least normal float32
	safeFloor   = -69    // 1e-30, which stays normal through a few more multiplications
)

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
const (
	ln2High = 355.0 / 512
	ln2Low  = math.Ln2 - ln2High
)

// roundingBias, added to a small float, leaves its nearest integer plus 127 in the low bits: a biased exponent.
const roundingBias = 3<<22 + 127

func infinity() float32 { return float32(math.Inf(1)) }

// polynomial returns c[0] + c[1]·x + c[2]·x² + ….
func polynomial(x vec.Vec, c ...float32) vec.Vec {
	k := x.Kernel()
	sum := k.Const(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		sum = sum.MulAdd(x, k.Const(c[i]))
	}
	return sum
}

// splitExp returns eˣ as fraction·2ⁿ, with n as n+roundingBias. The fraction is 0 below floor.
func splitExp(x vec.Vec, floor float32) (fraction, biased vec.Vec) {
	k := x.Kernel()
	least, bias := k.Const(floor), k.Const(roundingBias)
	under := x.Less(least)
	x = x.Max(least)
	biased = x.MulAdd(k.Const(math.Log2E), bias)
	n := biased.Sub(bias)
	rest := x.SubProduct(n, k.Const(ln2High)).SubProduct(n, k.Const(ln2Low))
	// A minimax fit of eʳ on |r| ≤ ln(2)/2, with a relative error of 1e-7.
	return polynomial(rest, 1, 0.9999997, 0.49999148, 0.16667637, 0.04189812, 0.008290294).ZeroIf(under), biased
}

// expBounded returns eˣ for x ≤ 88, and 0 below floor.
func expBounded(x vec.Vec, floor float32) vec.Vec {
	fraction, biased := splitExp(x, floor)
	return fraction.Mul(biased.ShiftLeft(23))
}

// exp returns eˣ for any x.
func exp(x vec.Vec) vec.Vec {
	k := x.Kernel()
	fraction, biased := splitExp(x.Min(k.Const(88.8)), normalFloor)
	// 2¹²⁸ is no float32, but its product with a fraction under 1 is, so the last doubling comes apart.
	held := biased.Min(k.Const(roundingBias + 127))
	y := fraction.Mul(held.ShiftLeft(23))
	return y.Mul(biased.Sub(held).Add(k.Const(1)))
}

// splitFloat returns a finite x above 0 as m·2ⁿ, where √½ ≤ m < √2.
func splitFloat(x vec.Vec) (m, n vec.Vec) {
	k := x.Kernel()
	rootHalf := math.Float32bits(math.Sqrt2 / 2)
	denormal := x.Less(k.Const(0x1p-126))
	bits := denormal.Choose(x.Mul(k.Const(0x1p23)), x).IntAdd(k.Bits(math.Float32bits(1) - rootHalf))
	n = bits.ShiftRight(23).IntToFloat().Sub(denormal.Choose(k.Const(127+23), k.Const(127)))
	return bits.And(k.Bits(1<<23 - 1)).IntAdd(k.Bits(rootHalf)), n
}

// log returns ln x, as n·ln 2 + 2·artanh((m−1)/(m+1)), where x = m·2ⁿ.
func log(x vec.Vec) vec.Vec {
	k := x.Kernel()
	m, n := splitFloat(x)
	s := m.Sub(k.Const(1)).Div(m.Add(k.Const(1)))
	y := s.Mul(polynomial(s.Mul(s), 2, 2.0/3, 2.0/5, 2.0/7, 2.0/9))
	y = n.MulAdd(k.Const(ln2High), n.MulAdd(k.Const(ln2Low), y))
	y = x.Less(k.Const(infinity())).Choose(y, x) // +Inf and NaN stay
	y = x.Less(k.Zero()).Choose(k.Const(float32(math.NaN())), y)
	return x.Equal(k.Zero()).Choose(k.Const(-infinity()), y)
}

// negativeAbs returns −|x|.
func negativeAbs(x vec.Vec) vec.Vec { return x.Or(x.Kernel().Bits(1 << 31)) }

// sigmoidParts returns sigmoid(|x|) and sigmoid(−|x|), whose product is the slope at x.
func sigmoidParts(x vec.Vec, floor float32) (upper, lower vec.Vec) {
	e := expBounded(negativeAbs(x), floor)
	one := x.Kernel().Const(1)
	upper = one.Div(one.Add(e))
	return upper, e.Mul(upper)
}

// sigmoidAndSlope returns sigmoid(x) and its derivative.
func sigmoidAndSlope(x vec.Vec) (value, slope vec.Vec) {
	upper, lower := sigmoidParts(x, safeFloor)
	return x.Less(x.Kernel().Zero()).Choose(lower, upper), upper.Mul(lower)
}

// sigmoid returns 1/(1+e⁻ˣ), or 0 below floor.
func sigmoid(x vec.Vec, floor float32) vec.Vec {
	upper, lower := sigmoidParts(x, floor)
	return x.Less(x.Kernel().Zero()).Choose(lower, upper)
}

// tanh takes its series near 0, where 1−e⁻²ˣ would lose digits.
func tanh(x vec.Vec) vec.Vec {
	k := x.Kernel()
	size := x.Abs()
	e := expBounded(size.Mul(k.Const(-2)), safeFloor)
	far := k.Const(1).Sub(e).Div(k.Const(1).Add(e))
	near := size.Mul(polynomial(size.Mul(size), 1, -1.0/3, 2.0/15, -17.0/315, 62.0/2835))
	return size.Less(k.Const(0.25)).Choose(near, far).Or(x.And(k.Bits(1 << 31)))
}

// normalCDF returns the standard normal distribution function, and e^(−x²/2).
func normalCDF(x vec.Vec) (cdf, bell vec.Vec) {
	k := x.Kernel()
	bell = expBounded(x.Mul(x).Mul(k.Const(-0.5)), safeFloor)
	t := k.Const(1).Div(x.Abs().MulAdd(k.Const(0.3125), k.Const(1)))
	// A minimax fit of Φ(−|x|)/bell on |x| ≤ 12, with a relative error of 2e-7.
	ratio := t.Mul(polynomial(t, 0.12467106, 0.124778986, 0.11039638, 0.10316627, -0.00055200217, 0.13628492, -0.1335612, 0.034815684))
	tail := ratio.Mul(bell)
	return x.Less(k.Zero()).Choose(tail, k.Const(1).Sub(tail)), bell
}
