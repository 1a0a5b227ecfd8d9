package simd

import "math"

// The tanh form of GELU is x·sigmoid(x·(geluLinear + geluCubic·x²)).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi // 2·√(2/π)
	geluCubic  = 0.044715 * geluLinear
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// sigmoidSlope is sigmoid′, in a form that keeps its digits for large x.
func sigmoidSlope(x float64) float64 {
	e := math.Exp(-math.Abs(x))
	return e / ((1 + e) * (1 + e))
}

func normalCDF(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

// scalarFunc returns f and its derivative.
func scalarFunc(f Func) (value, slope func(float64) float64) {
	type fn = func(float64) float64
	pair := [funcCount][2]fn{
		Exp:  {math.Exp, math.Exp},
		Log:  {math.Log, func(x float64) float64 { return 1 / x }},
		Sqrt: {math.Sqrt, func(x float64) float64 { return 0.5 / math.Sqrt(x) }},
		Abs:  {math.Abs, sign},
		ReLU: {func(x float64) float64 { return max(x, 0) }, nil},
		GELU: {
			func(x float64) float64 { return x * sigmoid(x*(geluLinear+geluCubic*x*x)) },
			func(x float64) float64 {
				u := x * (geluLinear + geluCubic*x*x)
				return sigmoid(u) + x*sigmoidSlope(u)*(geluLinear+3*geluCubic*x*x)
			},
		},
		GELUErf: {
			func(x float64) float64 { return x * normalCDF(x) },
			func(x float64) float64 { return normalCDF(x) + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi) },
		},
		SiLU: {
			func(x float64) float64 { return x * sigmoid(x) },
			func(x float64) float64 { return sigmoid(x) + x*sigmoidSlope(x) },
		},
		Sigmoid: {sigmoid, sigmoidSlope},
		Tanh:    {math.Tanh, func(x float64) float64 { return 4 * sigmoidSlope(2*x) }},
	}[f]
	return pair[0], pair[1]
}

func sign(x float64) float64 {
	switch {
	case x > 0:
		return 1
	case x < 0:
		return -1
	}
	return x // 0 or NaN
}

func applyPortable[T Float](f Func) func(y, x []T) {
	value, _ := scalarFunc(f)
	return func(y, x []T) {
		for i := range y {
			y[i] = T(value(float64(x[i])))
			if f == Exp {
				y[i] = flush(y[i])
			}
		}
	}
}

func applyGradPortable[T Float](f Func) func(dx, dy, x []T, add bool) {
	if f == ReLU {
		return reluGradPortable[T]
	}
	_, slope := scalarFunc(f)
	return func(dx, dy, x []T, add bool) {
		for i := range dx {
			put(&dx[i], T(float64(dy[i])*slope(float64(x[i]))), add)
		}
	}
}

// reluGradPortable selects, as PyTorch does, so that an infinite dy at a dead unit gives 0.
func reluGradPortable[T Float](dx, dy, x []T, add bool) {
	for i := range dx {
		grad := dy[i]
		if x[i] <= 0 {
			grad = 0
		}
		put(&dx[i], grad, add)
	}
}
