package main

import "github.com/gradus-ml/gradus/internal/kernel/asmgen/vec"

// rowsAtOnce is how many rows of a matrix are read side by side. Several streams keep more of memory's bandwidth busy.
const rowsAtOnce = 4

func matrixVectorKernels(t *vec.Target) {
	t.Func("dotRows", "func(y, a, x []float32, stride int, add bool)", dotRows)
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

func dotRows(k *vec.Kernel) {
	const unroll = 2
	y, x := k.Ptr("y"), k.Ptr("x")
	eachRowGroup(k, k.Len("y"), func(rows []vec.Ptr) {
		sums := k.Zeros(len(rows) * unroll)
		k.EachUnrolled(k.Len("x"), unroll, func(at vec.Span) {
			v := at.Load(x)
			for i, row := range rows {
				sums[i*unroll+at.Slot].Accumulate(at.Load(row), v)
			}
		})
		add := k.Flag("add")
		for i := range rows {
			dot := pairwise(sums[i*unroll:][:unroll], vec.Vec.Add).SumLanes()
			k.If(add, func() { dot.Set(dot.Add(y.At(i).Broadcast())) })
			y.At(i).StoreFirst(dot)
		}
		y.Advance(len(rows))
	})
}

func axpyRows(k *vec.Kernel) {
	y, x := k.Ptr("y"), k.Ptr("x")
	eachRowGroup(k, k.Len("x"), func(rows []vec.Ptr) {
		var factors []vec.Factor
		for i := range rows {
			factors = append(factors, x.At(i).Factor())
		}
		k.Each(k.Len("y"), func(at vec.Span) {
			sum := at.Load(y)
			for i, row := range rows {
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
