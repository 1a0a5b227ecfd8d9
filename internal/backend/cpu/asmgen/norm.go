package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

func normKernels(t *vec.Target) {
	t.Func("normRows",
		"func(y, x, gain, bias, stats []float32, rows, cols int, perCol, epsilon float32, center bool)", normRows)
	t.Func("normGradRows",
		"func(dx, dGain, dBias, dy, x, gain, stats []float32, rows, cols int, perCol float32, center, add bool)", normGradRows)
}

// ifGiven runs body on the address of a slice argument, unless that is empty. The branch is always predicted.
func ifGiven(k *vec.Kernel, name string, body func(p vec.Ptr)) {
	k.If(k.Given(name), func() { body(k.Ptr(name)) })
}

func normRows(k *vec.Kernel) {
	y, x, stats, cols, perCol := k.Ptr("y"), k.Ptr("x"), k.Ptr("stats"), k.Int("cols"), k.Float("perCol")
	k.Repeat(k.Int("rows"), func() {
		mean := k.Zero()
		k.If(k.Flag("center"), func() {
			first := x.At(0).Broadcast()
			sum := total(k, cols, func(at vec.Span, sum vec.Vec) { sum.Set(sum.Add(at.Pad(at.Load(x).Sub(first), 0))) })
			mean.Set(sum.MulAdd(perCol, first))
		})
		sums := k.Zeros(2)
		squares := total(k, cols, func(at vec.Span, sum vec.Vec) {
			deviation := at.Pad(at.Load(x).Sub(mean), 0)
			sum.Accumulate(deviation, deviation)
			sums[at.Slot%2].Set(sums[at.Slot%2].Add(deviation))
		})
		rest := k.Zero() // what rounding took from the mean
		k.If(k.Flag("center"), func() { rest.Set(pairwise(sums, vec.Vec.Add).SumLanes().Mul(perCol)) })
		variance := squares.Mul(perCol).SubProduct(rest, rest).Max(k.Zero())
		inverse := k.Const(1).Div(variance.Add(k.Float("epsilon")).Sqrt())
		offset := rest.Mul(inverse).Neg()
		gain, bias, hasGain, hasBias := k.Ptr("gain"), k.Ptr("bias"), k.Given("gain"), k.Given("bias")
		k.Each(cols, func(at vec.Span) {
			v := at.Load(x).Sub(mean).MulAdd(inverse, offset)
			k.If(hasGain, func() { v.Set(v.Mul(at.Load(gain))) })
			k.If(hasBias, func() { v.Set(v.Add(at.Load(bias))) })
			at.Store(y, v)
		})
		k.If(k.Given("stats"), func() {
			stats.At(0).StoreFirst(mean)
			stats.At(1).StoreFirst(inverse)
			stats.At(2).StoreFirst(offset)
			stats.Advance(3)
		})
		x.Advance(cols)
		y.Advance(cols)
	})
}

func normGradRows(k *vec.Kernel) {
	dy, x, stats, cols := k.Ptr("dy"), k.Ptr("x"), k.Ptr("stats"), k.Int("cols")
	gain, hasGain := k.Ptr("gain"), k.Given("gain")
	k.For(0, k.Int("rows"), 1, func(row vec.Int) {
		mean, inverse, offset := stats.At(0).Broadcast(), stats.At(1).Broadcast(), stats.At(2).Broadcast()
		unitAt := func(at vec.Span) vec.Vec { return at.Load(x).Sub(mean).MulAdd(inverse, offset) }
		applyGain := func(at vec.Span, grad vec.Vec) { k.If(hasGain, func() { grad.Set(grad.Mul(at.Load(gain))) }) }

		sum, dot := k.Zero(), k.Zero()
		k.Each(cols, func(at vec.Span) {
			grad, unit := at.Load(dy), at.Pad(unitAt(at), 0)
			ifGiven(k, "dGain", func(dGain vec.Ptr) { at.Store(dGain, grad.MulAdd(unit, at.Load(dGain))) })
			ifGiven(k, "dBias", func(dBias vec.Ptr) { at.Store(dBias, grad.Add(at.Load(dBias))) })
			applyGain(at, grad)
			sum.Set(sum.Add(grad))
			dot.Accumulate(grad, unit)
		})
		ifGiven(k, "dx", func(dx vec.Ptr) {
			dx.Advance(row.Times(cols))
			perCol := k.Float("perCol")
			meanGrad, meanDot := sum.SumLanes().Mul(perCol), dot.SumLanes().Mul(perCol)
			k.If(k.Flag("center").Not(), func() { meanGrad.Set(k.Zero()) })
			k.Each(cols, func(at vec.Span) {
				grad := at.Load(dy)
				applyGain(at, grad)
				at.Put(dx, grad.Sub(meanGrad).SubProduct(unitAt(at), meanDot).Mul(inverse), k.Flag("add"))
			})
		})
		dy.Advance(cols)
		x.Advance(cols)
		stats.Advance(3)
	})
}
