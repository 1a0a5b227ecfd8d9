package main

import (
	"math"

	"github.com/gradus-ml/gradus/internal/kernel/asmgen/vec"
)

// The tanh form of GELU is x·sigmoid(x·(geluLinear + geluCubic·x²)).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi // 2·√(2/π)
	geluCubic  = 0.044715 * geluLinear
)

func mapKernels(t *vec.Target) {
	mapKernel(t, "Exp", exp, func(_ *vec.Kernel, dy, x vec.Vec) vec.Vec { return dy.Mul(exp(x)) })
	mapKernel(t, "Log", log, func(_ *vec.Kernel, dy, x vec.Vec) vec.Vec { return dy.Div(x) })
	mapKernel(t, "Sqrt", vec.Vec.Sqrt, func(k *vec.Kernel, dy, x vec.Vec) vec.Vec {
		return dy.Mul(k.Const(0.5)).Div(x.Sqrt())
	})
	mapKernel(t, "Abs", vec.Vec.Abs, func(k *vec.Kernel, dy, x vec.Vec) vec.Vec {
		sign := x.Less(k.Zero()).Choose(k.Const(-1), k.Zero().Less(x).Choose(k.Const(1), x))
		return dy.Mul(sign)
	})
	mapKernel(t, "ReLU", func(x vec.Vec) vec.Vec { return x.ZeroIf(x.AtMost(x.Kernel().Zero())) },
		func(k *vec.Kernel, dy, x vec.Vec) vec.Vec { return dy.ZeroIf(x.AtMost(k.Zero())) })
	mapKernel(t, "GELU", gelu, geluGrad)
	mapKernel(t, "GELUErf", geluErf, geluErfGrad)
	mapKernel(t, "SiLU", func(x vec.Vec) vec.Vec { return x.Mul(sigmoid(x, safeFloor)) },
		func(_ *vec.Kernel, dy, x vec.Vec) vec.Vec {
			value, slope := sigmoidAndSlope(x)
			return dy.Mul(x.MulAdd(slope, value))
		})
	mapKernel(t, "Sigmoid", func(x vec.Vec) vec.Vec { return sigmoid(x, normalFloor) },
		func(_ *vec.Kernel, dy, x vec.Vec) vec.Vec {
			upper, lower := sigmoidParts(x, safeFloor)
			return dy.Mul(upper.Mul(lower))
		})
	mapKernel(t, "Tanh", tanh, func(k *vec.Kernel, dy, x vec.Vec) vec.Vec {
		upper, lower := sigmoidParts(x.Add(x), safeFloor)
		return dy.Mul(upper.Mul(lower).Mul(k.Const(4)))
	})
}

func mapKernel(t *vec.Target, name string, value func(x vec.Vec) vec.Vec, grad func(k *vec.Kernel, dy, x vec.Vec) vec.Vec) {
	t.Func("apply["+name+"]", "func(y, x []float32)", func(k *vec.Kernel) {
		y, x := k.Ptr("y"), k.Ptr("x")
		k.Each(k.Len("y"), func(at vec.Span) { at.Store(y, value(at.Load(x))) })
	})
	t.Func("applyGrad["+name+"]", "func(dx, dy, x []float32, add bool)", func(k *vec.Kernel) {
		dx, dy, x, add := k.Ptr("dx"), k.Ptr("dy"), k.Ptr("x"), k.Flag("add")
		k.Each(k.Len("dx"), func(at vec.Span) { at.Put(dx, grad(k, at.Load(dy), at.Load(x)), add) })
	})
}

func gelu(x vec.Vec) vec.Vec {
	return x.Mul(sigmoid(x.Mul(polynomial(x.Mul(x), geluLinear, geluCubic)), safeFloor))
}

func geluGrad(_ *vec.Kernel, dy, x vec.Vec) vec.Vec {
	square := x.Mul(x)
	value, slope := sigmoidAndSlope(x.Mul(polynomial(square, geluLinear, geluCubic)))
	return dy.Mul(x.Mul(polynomial(square, geluLinear, 3*geluCubic)).MulAdd(slope, value))
}

func geluErf(x vec.Vec) vec.Vec {
	cdf, _ := normalCDF(x)
	return x.Mul(cdf)
}

func geluErfGrad(k *vec.Kernel, dy, x vec.Vec) vec.Vec {
	cdf, bell := normalCDF(x)
	return dy.Mul(x.Mul(k.Const(1/(math.Sqrt2*math.SqrtPi))).MulAdd(bell, cdf))
}
