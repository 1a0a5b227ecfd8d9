package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

// gateKernels writes the loops of package gates, whose kernels.go says what each computes.
func gateKernels(t *vec.Target) {
	t.Func("blend", "func(next, c, z, r, q, h []float32, keep float32)", gateBlend)
	t.Func("blendGrad", "func(carry, c, z, h []float32, keep float32) float32", gateBlendGrad)
	t.Func("resetGrad", "func(dv, r, m, v []float32, add bool)", gateResetGrad)

	t.Func("hardSigmoid", "func(y, p []float32)", func(k *vec.Kernel) {
		y, p := k.Ptr("y"), k.Ptr("p")
		k.Each(k.Len("y"), func(at vec.Span) {
			at.Store(y, at.Load(p).MulAdd(k.Const(0.2), k.Const(0.5)).Max(k.Zero()).Min(k.Const(1)))
		})
	})
	t.Func("hardSigmoidGrad", "func(dp, dy, p []float32)", func(k *vec.Kernel) {
		dp, dy, p := k.Ptr("dp"), k.Ptr("dy"), k.Ptr("p")
		k.Each(k.Len("dp"), func(at vec.Span) {
			at.Store(dp, at.Load(dy).Mul(k.Const(0.2)).ZeroIf(k.Const(2.5).Less(at.Load(p).Abs())))
		})
	})
}

func gateBlend(k *vec.Kernel) {
	next, c, z, h := k.Ptr("next"), k.Ptr("c"), k.Ptr("z"), k.Ptr("h")
	finish := func(at vec.Span, candidate vec.Vec) {
		at.Store(c, candidate)
		u := at.Load(z).Mul(k.Float("keep"))
		at.Store(next, u.MulAdd(at.Load(h), candidate.SubProduct(u, candidate)))
	}
	k.IfElse(k.Given("q"), func() {
		r, q := k.Ptr("r"), k.Ptr("q")
		k.EachPaired(k.Len("next"), func(at vec.Span) vec.Vec { return tanh(at.Load(r).MulAdd(at.Load(q), at.Load(c))) }, finish)
	}, func() {
		k.EachPaired(k.Len("next"), func(at vec.Span) vec.Vec { return tanh(at.Load(c)) }, finish)
	})
}

func gateBlendGrad(k *vec.Kernel) {
	carry, c, z, h := k.Ptr("carry"), k.Ptr("c"), k.Ptr("z"), k.Ptr("h")
	keep, one, sum := k.Float("keep"), k.Const(1), k.Zero()
	k.Each(k.Len("carry"), func(at vec.Span) {
		d, candidate, update := at.Load(carry), at.Load(c), at.Load(z)
		u := update.Mul(keep)
		dKeep := d.Mul(at.Load(h).Sub(candidate)).Mul(update)
		sum.Set(sum.Add(dKeep))
		at.Store(carry, d.Mul(u))
		at.Store(c, d.Mul(one.Sub(u)).Mul(one.SubProduct(candidate, candidate)))
		at.Store(z, dKeep.Mul(keep).Mul(one.Sub(update)))
	})
	k.Result(sum.SumLanes())
}

func gateResetGrad(k *vec.Kernel) {
	dv, r, m, v, add := k.Ptr("dv"), k.Ptr("r"), k.Ptr("m"), k.Ptr("v"), k.Flag("add")
	one := k.Const(1)
	k.Each(k.Len("dv"), func(at vec.Span) {
		reset := at.Load(r)
		through := at.Load(m).Mul(reset)
		at.Store(r, through.Mul(at.Load(v)).Mul(one.Sub(reset)))
		at.Put(dv, through, add)
	})
}
