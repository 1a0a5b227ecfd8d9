package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

func elementwiseKernels(t *vec.Target) {
	binaryKernel(t, "add", vec.Vec.Add)
	binaryKernel(t, "sub", vec.Vec.Sub)
	binaryKernel(t, "mul", vec.Vec.Mul)
	binaryKernel(t, "div", vec.Vec.Div)
	t.Func("mulAdd", "func(z, x, y []float32)", func(k *vec.Kernel) {
		z, x, y := k.Ptr("z"), k.Ptr("x"), k.Ptr("y")
		k.Each(k.Len("z"), func(at vec.Span) { at.Store(z, at.Load(x).MulAdd(at.Load(y), at.Load(z))) })
	})
	scalarKernel(t, "scale", vec.Vec.Mul)
	scalarKernel(t, "shift", vec.Vec.Add)
	t.Func("axpy", "func(y, x []float32, s float32)", func(k *vec.Kernel) {
		y, x, s := k.Ptr("y"), k.Ptr("x"), k.Float("s")
		k.Each(k.Len("y"), func(at vec.Span) { at.Store(y, at.Load(x).MulAdd(s, at.Load(y))) })
	})
	t.Func("fill", "func(y []float32, value float32)", func(k *vec.Kernel) {
		y, value := k.Ptr("y"), k.Float("value")
		k.Each(k.Len("y"), func(at vec.Span) { at.Store(y, value) })
	})
	t.Func("drop", "func(y, x []float32, counter, key, threshold uint32, scale float32, add bool)", drop)
	t.Func("adamW", "func(w, grad, m, v []float32, gradScale, keep, beta1, rest1, beta2, rest2, rate, rootScale, epsilon float32)", adamW)
}

func binaryKernel(t *vec.Target, name string, op func(x, y vec.Vec) vec.Vec) {
	t.Func(name, "func(z, x, y []float32)", func(k *vec.Kernel) {
		z, x, y := k.Ptr("z"), k.Ptr("x"), k.Ptr("y")
		k.Each(k.Len("z"), func(at vec.Span) { at.Store(z, op(at.Load(x), at.Load(y))) })
	})
}

func scalarKernel(t *vec.Target, name string, op func(x, s vec.Vec) vec.Vec) {
	t.Func(name, "func(y, x []float32, s float32)", func(k *vec.Kernel) {
		y, x, s := k.Ptr("y"), k.Ptr("x"), k.Float("s")
		k.Each(k.Len("y"), func(at vec.Span) { at.Store(y, op(at.Load(x), s)) })
	})
}

// drop draws the same bits as maskHash in package simd.
func drop(k *vec.Kernel) {
	y, x, add := k.Ptr("y"), k.Ptr("x"), k.Flag("add")
	key, threshold, scale := k.Float("key"), k.Float("threshold"), k.Float("scale")
	first, second, step := k.Bits(0x85ebca6b), k.Bits(0xc2b2ae35), k.Bits(uint32(k.Lanes))
	counter := k.Float("counter").IntAdd(k.LaneNumbers())
	k.Each(k.Len("y"), func(at vec.Span) {
		h := counter.Xor(counter.ShiftRight(16)).IntMul(first)
		h = h.Xor(h.ShiftRight(13)).Xor(key).IntMul(second)
		h = h.Xor(h.ShiftRight(16)).IntMul(first)
		at.Put(y, at.Load(x).Mul(scale.ZeroIf(h.ShiftRight(1).IntLess(threshold))), add)
		counter.Set(counter.IntAdd(step))
	})
}

func adamW(k *vec.Kernel) {
	w, g, m, v := k.Ptr("w"), k.Ptr("grad"), k.Ptr("m"), k.Ptr("v")
	gradScale, keep, rate := k.Float("gradScale"), k.Float("keep"), k.Float("rate")
	beta1, rest1, beta2, rest2 := k.Float("beta1"), k.Float("rest1"), k.Float("beta2"), k.Float("rest2")
	flush := func(x vec.Vec) vec.Vec { return x.ZeroIf(x.Abs().Less(k.Const(0x1p-126))) }
	k.Each(k.Len("w"), func(at vec.Span) {
		for _, stream := range []vec.Ptr{w, g, m, v} {
			at.In(stream).Plus(16 * lineValues).Prefetch() // The processor's own prefetcher stops at each page.
		}
		grad := at.Load(g).Mul(gradScale)
		mean := flush(at.Load(m).MulAdd(beta1, grad.Mul(rest1)))
		square := flush(at.Load(v).MulAdd(beta2, grad.Mul(rest2).Mul(grad)))
		at.Store(m, mean)
		at.Store(v, square)
		step := mean.Div(square.Sqrt().MulAdd(k.Float("rootScale"), k.Float("epsilon")))
		at.Store(w, at.Load(w).Mul(keep).SubProduct(rate, step))
	})
}
