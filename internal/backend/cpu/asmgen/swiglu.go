package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

func swiGLUKernels(t *vec.Target) {
	t.Func("swiGLU", "func(y, gate, up []float32)", func(k *vec.Kernel) {
		y, gate, up := k.Ptr("y"), k.Ptr("gate"), k.Ptr("up")
		k.EachPaired(k.Len("y"), func(at vec.Span) vec.Vec { return silu(at.Load(gate)) },
			func(at vec.Span, v vec.Vec) { at.Store(y, v.Mul(at.Load(up))) })
	})
	t.Func("swiGLUGrad", "func(dGate, dUp, dy, gate, up []float32)", func(k *vec.Kernel) {
		dGate, dUp, dy, gate, up := k.Ptr("dGate"), k.Ptr("dUp"), k.Ptr("dy"), k.Ptr("gate"), k.Ptr("up")
		k.Each(k.Len("dy"), func(at vec.Span) {
			x := at.Load(gate)
			value, slope := sigmoidAndSlope(x)
			grad, other := at.Load(dy), at.Load(up)
			at.Store(dGate, grad.Mul(other).Mul(x.MulAdd(slope, value)))
			at.Store(dUp, grad.Mul(x.Mul(value)))
		})
	})
}
