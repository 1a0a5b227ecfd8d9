package autograd

import (
	"cmp"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// alongLast runs fn, which works on the last axis, on another one.
func (x *Var) alongLast(op string, axis int, fn func(*Var) *Var) *Var {
	if rank := len(x.layout(op).Shape); x.axis(op, axis) == rank-1 {
		return fn(x)
	}
	return fn(x.Transpose(axis, -1)).Transpose(axis, -1)
}

// CumSum returns the running totals along an axis. It takes int32 too.
func (x *Var) CumSum(axis int) *Var {
	return x.alongLast("CumSum", axis, func(x *Var) *Var {
		return applyExact("CumSum", none{}, cumSum[float32], cumSum[float64], x)
	})
}

func cumSum[T float](c *tape.Call, _ none) {
	_, rows, cols := rowsOf(c, 0)
	run := func(c *tape.Call, y, x []T, first, step int) {
		forRows(c, rows, cols, func(row int) {
			total := 0.0
			for i := range cols {
				at := row*cols + first + i*step
				total += float64(x[at])
				y[at] = T(total)
			}
		})
	}
	run(c, tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), 0, 1)
	c.OnBackward(func(c *tape.Call) { run(c, tape.InGradBlank[T](c, 0), tape.OutGrad[T](c, 0), cols-1, -1) })
}

// TopK returns the k largest elements along an axis, largest first, and their
// int32 positions. NaN counts as the largest, and of equal ones the first comes
// first. With k the axis's size, it sorts.
func (x *Var) TopK(axis, k int) (values, positions *Var) {
	if shape := x.layout("TopK").Shape; k < 0 || k > shape[x.axis("TopK", axis)] {
		tape.Fail("TopK", [][]int{shape}, "axis %d doesn't have %d elements", axis, k)
	}
	positions = x.Detach().alongLast("TopK", axis, func(x *Var) *Var {
		return applyAny("TopK", k, topK[float32], topK[float64], topK[int32], x)
	})
	return x.Gather(axis, positions), positions
}

func topK[T array.Element](c *tape.Call, k int) {
	leading, rows, cols := rowsOf(c, 0)
	x, orders, y := tape.In[T](c, 0), tape.Temp[int32](c, rows*cols), tape.Out[int32](c, append(leading, k)...)
	forRows(c, rows, cols, func(row int) {
		values, order := x[row*cols:][:cols], orders[row*cols:][:cols]
		for i := range order {
			order[i] = int32(i)
		}
		slices.SortFunc(order, func(a, b int32) int { // cmp puts NaN first, also once negated.
			return cmp.Or(cmp.Compare(-float64(values[a]), -float64(values[b])), cmp.Compare(a, b))
		})
		copy(y[row*k:][:k], order)
	})
}
