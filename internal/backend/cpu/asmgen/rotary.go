package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

func rotaryKernels(t *vec.Target) {
	t.Func("rotate", "func(y, x, cos, sin []float32, heads int, sign float32, add bool)", func(k *vec.Kernel) {
		y, x, cos, sin, half := k.Ptr("y"), k.Ptr("x"), k.Ptr("cos"), k.Ptr("sin"), k.Len("cos")
		sign, add := k.Float("sign"), k.Flag("add")
		k.Repeat(k.Int("heads"), func() {
			ySecond, xSecond := y.Plus(half), x.Plus(half)
			k.Each(half, func(at vec.Span) {
				first, second, c, s := at.Load(x), at.Load(xSecond), at.Load(cos), at.Load(sin).Mul(sign)
				at.Put(y, first.Mul(c).SubProduct(second, s), add)
				at.Put(ySecond, first.MulAdd(s, second.Mul(c)), add)
			})
			y.Advance(half.Times(2))
			x.Advance(half.Times(2))
		})
	})
}
