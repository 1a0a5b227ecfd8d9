package main

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// The tanh form of GELU is x·sigmoid(x·(geluLinear + geluCubic·x²)).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi // 2·√(2/π)
	geluCubic  = 0.044715 * geluLinear
)

func mapKernels(t *vec.Target) {
	for _, f := range []struct {
		name         string
		value, slope func(x vec.Vec) vec.Vec
	}{
		{"Exp", exp, exp},
		{"Log", log, func(x vec.Vec) vec.Vec { return x.Kernel().Const(1).Div(x) }},
		{"Sqrt", vec.Vec.Sqrt, func(x vec.Vec) vec.Vec { return x.Kernel().Const(0.5).Div(x.Sqrt()) }},
		{"Abs", vec.Vec.Abs, absSlope},
		{"GELU", gelu, geluSlope},
		{"GELUErf", geluErf, geluErfSlope},
		{"SiLU", silu, siluSlope},
		{"Sigmoid", func(x vec.Vec) vec.Vec { return sigmoid(x, normalFloor) }, sigmoidSlope},
		{"Tanh", tanh, func(x vec.Vec) vec.Vec { return sigmoidSlope(x.Add(x)).Mul(x.Kernel().Const(4)) }},
	} {
		valueKernel(t, f.name, f.value)
		gradKernel(t, f.name, f.slope, vec.Vec.Mul)
	}
	// ReLU's gradient selects, as PyTorch's does, so that an infinite dy at a dead unit gives 0.
	ifPositive := func(v, x vec.Vec) vec.Vec { return v.ZeroIf(x.AtMost(x.Kernel().Zero())) }
	valueKernel(t, "ReLU", func(x vec.Vec) vec.Vec { return ifPositive(x, x) })
	gradKernel(t, "ReLU", func(x vec.Vec) vec.Vec { return x }, ifPositive)
}

func valueKernel(t *vec.Target, name string, value func(x vec.Vec) vec.Vec) {
	t.Func("apply["+name+"]", "func(y, x []float32)", func(k *vec.Kernel) {
		y, x := k.Ptr("y"), k.Ptr("x")
		k.EachPaired(k.Len("y"), func(at vec.Span) vec.Vec { return value(at.Load(x)) },
			func(at vec.Span, v vec.Vec) { at.Store(y, v) })
	})
}

func gradKernel(t *vec.Target, name string, slope func(x vec.Vec) vec.Vec, chain func(dy, slope vec.Vec) vec.Vec) {
	t.Func("applyGrad["+name+"]", "func(dx, dy, x []float32, add bool)", func(k *vec.Kernel) {
		dx, dy, x, add := k.Ptr("dx"), k.Ptr("dy"), k.Ptr("x"), k.Flag("add")
		k.EachPaired(k.Len("dx"), func(at vec.Span) vec.Vec { return slope(at.Load(x)) },
			func(at vec.Span, v vec.Vec) { at.Put(dx, chain(at.Load(dy), v), add) })
	})
}

// absSlope keeps a 0 or a NaN.
func absSlope(x vec.Vec) vec.Vec {
	k := x.Kernel()
	return x.Less(k.Zero()).Choose(k.Const(-1), k.Zero().Less(x).Choose(k.Const(1), x))
}

func sigmoidSlope(x vec.Vec) vec.Vec {
	upper, lower := sigmoidParts(x, safeFloor)
	return upper.Mul(lower)
}

func silu(x vec.Vec) vec.Vec { return x.Mul(sigmoid(x, safeFloor)) }

func siluSlope(x vec.Vec) vec.Vec {
	value, slope := sigmoidAndSlope(x)
	return x.MulAdd(slope, value)
}

func gelu(x vec.Vec) vec.Vec {
	return x.Mul(sigmoid(x.Mul(polynomial(x.Mul(x), geluLinear, geluCubic)), safeFloor))
}

func geluSlope(x vec.Vec) vec.Vec {
	square := x.Mul(x)
	inner, growth := x.Mul(polynomial(square, geluLinear, geluCubic)), x.Mul(polynomial(square, geluLinear, 3*geluCubic))
	value, slope := sigmoidAndSlope(inner)
	return growth.MulAdd(slope, value)
}

func geluErf(x vec.Vec) vec.Vec {
	cdf, _ := normalCDF(x)
	return x.Mul(cdf)
}

func geluErfSlope(x vec.Vec) vec.Vec {
	cdf, bell := normalCDF(x)
	return x.Mul(x.Kernel().Const(1/(math.Sqrt2*math.SqrtPi))).MulAdd(bell, cdf)
}
