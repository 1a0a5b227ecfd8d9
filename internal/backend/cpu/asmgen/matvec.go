package main

import (
	"math/bits"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// rowsAtOnce is how many rows of a matrix are read side by side, a power of two.
const rowsAtOnce = 4

func matrixVectorKernels(t *vec.Target) {
	t.Func("dotRows", "func(y, a, x []float32, stride int, add bool)", func(k *vec.Kernel) {
		dotRows(k, k.EachUnrolled, vec.Span.Load)
	})
	t.Func("dotRowsBFloat16", "func(y []float32, a []uint16, x []float32, stride int, add bool)", func(k *vec.Kernel) {
		dotRows(k, k.EachWhole, vec.Span.LoadBFloat16)
	})
	dotTileKernels(t)
	t.Func("widenRows", "func(y []float32, x []uint16, rows, cols, yStride, xStride int)", widenRows)
	t.Func("axpyRows", "func(y, a, x []float32, stride int)", axpyRows)
	t.Func("addRows", "func(y, a []float32, rows, stride int)", addRows)
}

// rowPointers returns n new pointers, stride apart.
func rowPointers(first vec.Ptr, stride vec.Int, n int) []vec.Ptr {
	rows := []vec.Ptr{first.Copy()}
	for len(rows) < n {
		rows = append(rows, rows[len(rows)-1].Plus(stride))
	}
	return rows
}

// eachRowGroup runs body on the rows of the argument a: rowsAtOnce at a time, and then singly.
func eachRowGroup(k *vec.Kernel, count vec.Int, body func(rows []vec.Ptr)) {
	a, left := k.Ptr("a"), count.Copy()
	for _, n := range []int{rowsAtOnce, 1} {
		k.While(left.AtLeast(n), func() {
			body(rowPointers(a, k.Int("stride"), n))
			a.Advance(k.Int("stride").Times(n))
			left.Inc(-n)
		})
	}
}

// dotRows cuts the matrix into bands and reads a row of each at once. Long streams come from memory nearly twice as
// fast as neighbouring rows do.
func dotRows(k *vec.Kernel, each loop, load loader) {
	y, x, a := k.Ptr("y"), k.Ptr("x"), k.Ptr("a")
	band := k.Len("y").ShiftRight(bits.Len(rowsAtOnce) - 1)
	walk := func(count vec.Int, bands int) {
		k.Repeat(count, func() {
			dots := dotsWith(k, each, load, x, rowPointers(a, band.Times(k.Int("stride")), bands))
			out, add := y.Copy(), k.Flag("add")
			for _, dot := range dots {
				k.If(add, func() { dot.Set(dot.Add(out.At(0).Broadcast())) })
				out.At(0).StoreFirst(dot)
				out.Advance(band)
			}
			a.Advance(k.Int("stride"))
			y.Advance(1)
		})
	}
	walk(band, rowsAtOnce)
	done := band.Times(rowsAtOnce - 1)
	y.Advance(done)
	a.Advance(done.Times(k.Int("stride")))
	walk(k.Len("y").Minus(band.Times(rowsAtOnce)), 1)
}

// A loop and a loader read the rows of a matrix of one element type.
type (
	loop   = func(n vec.Int, vectors int, body func(at vec.Span))
	loader = func(at vec.Span, row vec.Ptr) vec.Vec
)

// dotSlots is how many sums take turns in a dot product.
const dotSlots = 2

func dotsWith(k *vec.Kernel, each loop, load loader, x vec.Ptr, rows []vec.Ptr) (dots []vec.Vec) {
	const unroll = dotSlots
	sums := k.Zeros(len(rows) * unroll)
	each(k.Len("x"), unroll, func(at vec.Span) {
		v := at.Load(x)
		for i, row := range rows {
			sums[i*unroll+at.Slot].Accumulate(load(at, row), v)
		}
	})
	for i := range rows {
		dots = append(dots, pairwise(sums[i*unroll:][:unroll], vec.Vec.Add).SumLanes())
	}
	return dots
}

func axpyRows(k *vec.Kernel) {
	y, x := k.Ptr("y"), k.Ptr("x")
	eachRowGroup(k, k.Len("x"), func(rows []vec.Ptr) {
		var factors []vec.Factor
		for i := range rows {
			factors = append(factors, x.At(i).Factor())
		}
		nextGroup := k.Int("stride").Times(rowsAtOnce)
		k.Each(k.Len("y"), func(at vec.Span) {
			sum, ahead := at.Load(y), at.Start().Plus(nextGroup)
			for i, row := range rows {
				row.Index(ahead).Prefetch()
				sum.AccumulateScaled(at.Load(row), factors[i])
			}
			at.Store(y, sum)
		})
		x.Advance(len(rows))
	})
}

func addRows(k *vec.Kernel) {
	y := k.Ptr("y")
	eachRowGroup(k, k.Int("rows"), func(rows []vec.Ptr) {
		k.Each(k.Len("y"), func(at vec.Span) {
			sum := at.Load(y)
			for _, row := range rows {
				sum = sum.Add(at.Load(row))
			}
			at.Store(y, sum)
		})
	})
}

// widenRows fetches a few rows ahead, since a block's rows are too short for the processor to foresee.
func widenRows(k *vec.Kernel) {
	y, x, cols, stride := k.Ptr("y"), k.Ptr("x"), k.Int("cols"), k.Int("xStride")
	k.Repeat(k.Int("rows"), func() {
		ahead := x.Plus(stride.Times(8))
		k.For(0, cols.ShiftRight(1).Plus(lineValues-1), lineValues, func(i vec.Int) { ahead.Index(i).Prefetch() })
		k.EachWhole(cols, 4, func(at vec.Span) { at.Store(y, at.LoadBFloat16(x)) })
		y.Advance(k.Int("yStride"))
		x.Advance(stride)
	})
}
