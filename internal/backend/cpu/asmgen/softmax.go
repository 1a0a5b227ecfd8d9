package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

func softmaxKernels(t *vec.Target) {
	const block = "rows, cols, stride, visible int, scale float32"
	t.Func("expSum", "func(y, x []float32, scale, shift float32) float32", expSum)
	t.Func("softmaxRows", "func(y, x, stats []float32, "+block+")", softmaxRows)
	t.Func("expRows", "func(y, x, stats []float32, "+block+")", expRows)
	t.Func("softmaxGradRows", "func(dx, dy, y, dots []float32, "+block+", add bool)", softmaxGradRows)
}

// shiftedExp returns e^(x·scale − shift). Past 88.4 it gives +Inf.
func shiftedExp(x, scale, shift vec.Vec) vec.Vec {
	return expBounded(x.Mul(scale).Sub(shift).Min(x.Kernel().Const(88.8)), safeFloor)
}

func expSum(k *vec.Kernel) {
	y, x, scale, shift := k.Ptr("y"), k.Ptr("x"), k.Float("scale"), k.Float("shift")
	k.Result(storeAndSum(k, k.Len("y"), y, func(at vec.Span) vec.Vec { return shiftedExp(at.Load(x), scale, shift) }))
}

// storeAndSum writes n computed values to y, and returns their sum in every lane.
func storeAndSum(k *vec.Kernel, n vec.Int, y vec.Ptr, compute func(at vec.Span) vec.Vec) vec.Vec {
	sums := k.Zeros(2)
	k.EachPaired(n, compute, func(at vec.Span, v vec.Vec) {
		at.Store(y, v)
		sums[at.Slot].Set(sums[at.Slot].Add(at.Pad(v, 0)))
	})
	return pairwise(sums, vec.Vec.Add).SumLanes()
}

// scoreRow is one row of a block of scores.
type scoreRow struct {
	k     *vec.Kernel
	index vec.Int
	// span is the visible columns, rounded up to whole vectors where the row has room. Masking the values that this
	// adds is much cheaper than masking loads and stores.
	span    vec.Int
	visible vec.Vec
}

// eachScoreRow runs body on every row, and moves the matrices' pointers down after each.
func eachScoreRow(k *vec.Kernel, matrices []vec.Ptr, body func(row scoreRow)) {
	k.For(0, k.Int("rows"), 1, func(i vec.Int) {
		cols := k.Int("cols")
		visible := k.Int("visible").Plus(i).Max(0).Min(cols)
		body(scoreRow{k: k, index: i, visible: visible.Broadcast(), span: visible.Plus(k.Lanes - 1).RoundDown(k.Lanes).Min(cols)})
		stride := k.Int("stride")
		for _, p := range matrices {
			p.Advance(stride)
		}
	})
}

// sees tells which of a span's lanes are visible.
func (r scoreRow) sees(at vec.Span) vec.Mask {
	return r.k.LaneNumbers().IntAdd(at.Start().Broadcast()).IntLess(r.visible)
}

// stats names the first of the row's two statistics.
func (r scoreRow) stats() vec.Mem { return r.k.Ptr("stats").Index(r.index.Plus(r.index)) }

func (r scoreRow) clearRest(y vec.Ptr) {
	rest, zero := y.Plus(r.span), r.k.Zero()
	r.k.Each(r.k.Int("cols").Minus(r.span), func(at vec.Span) { at.Store(rest, zero) })
}

// finiteShift replaces −Inf, since −Inf − −Inf would turn a fully masked row into NaN.
func finiteShift(shift vec.Vec) vec.Vec {
	return shift.ZeroIf(shift.Equal(shift.Kernel().Const(-infinity())))
}

func softmaxRows(k *vec.Kernel) {
	y, x := k.Ptr("y"), k.Ptr("x")
	eachScoreRow(k, []vec.Ptr{y, x}, func(row scoreRow) {
		scale := k.Float("scale")
		shift := finiteShift(greatest(k, row.span, func(at vec.Span) vec.Vec {
			score := row.sees(at).Choose(at.Load(x).Mul(scale), k.Const(-infinity()))
			at.Store(y, score)
			return score
		}))
		sum := storeAndSum(k, row.span, y, func(at vec.Span) vec.Vec { return expBounded(at.Load(y).Sub(shift), safeFloor) })
		inverse := k.Const(1).Div(sum).ZeroIf(sum.Equal(k.Zero()))
		k.Each(row.span, func(at vec.Span) { at.Store(y, at.Load(y).Mul(inverse)) })
		row.clearRest(y)
		k.If(k.Given("stats"), func() {
			stats := row.stats()
			stats.StoreFirst(shift)
			stats.Plus(1).StoreFirst(inverse)
		})
	})
}

func expRows(k *vec.Kernel) {
	y, x, scale := k.Ptr("y"), k.Ptr("x"), k.Float("scale")
	eachScoreRow(k, []vec.Ptr{y, x}, func(row scoreRow) {
		stats := row.stats()
		shift, inverse := stats.Broadcast(), stats.Plus(1).Broadcast()
		k.EachPaired(row.span, func(at vec.Span) vec.Vec { return shiftedExp(at.Load(x), scale, shift) },
			func(at vec.Span, e vec.Vec) { at.Store(y, row.sees(at).Choose(e.Mul(inverse), k.Zero())) })
		row.clearRest(y)
	})
}

func softmaxGradRows(k *vec.Kernel) {
	dx, dy, y, scale, add := k.Ptr("dx"), k.Ptr("dy"), k.Ptr("y"), k.Float("scale"), k.Flag("add")
	eachScoreRow(k, []vec.Ptr{dx, dy, y}, func(row scoreRow) {
		dot := k.Zero()
		k.IfElse(k.Given("dots"), func() { dot.Set(k.Ptr("dots").Index(row.index).Broadcast()) }, func() {
			k.Each(row.span, func(at vec.Span) {
				dot.Set(dot.Add(row.sees(at).Choose(at.Load(dy).Mul(at.Load(y)), k.Zero())))
			})
			dot.Set(dot.SumLanes())
		})
		k.Each(row.span, func(at vec.Span) {
			grad := at.Load(y).Mul(scale).Mul(at.Load(dy).Sub(dot))
			at.Put(dx, row.sees(at).Choose(grad, k.Zero()), add)
		})
		k.If(add.Not(), func() { row.clearRest(dx) })
	})
}
