package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

const (
	// vectorRows is the most rows for which packing b costs more than tiles save.
	vectorRows = 4
	// vectorChunk is how many values of b one row of a reads before the next row reads them from cache.
	vectorChunk = 1 << 14
)

// suitsVectors reports whether a·b is best done as one matrix-vector product for each row of a.
func suitsVectors[T Float, B Float | uint16](a Matrix[T], b Matrix[B]) bool {
	return (b.RowStride == 1 || b.ColStride == 1) && (a.Rows == 1 || a.Rows <= vectorRows && b.Rows*b.Cols > smallOperand)
}

// multiplyVectors reads b from memory once, in place and in order. Decoding spends its time here.
func multiplyVectors[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	loops := simd.For[T](e.set)
	if a.ColStride != 1 {
		dense := RowMajor(pool.Get[T](e.pool, a.Rows*a.Cols), a.Rows, a.Cols)
		defer pool.Put(e.pool, dense.Data)
		gather(loops, dense, a)
		multiplyVectors(e, c, dense, b, ep)
		return
	}
	tasks := e.wantTasks(fewTasks, float64(b.Rows)*float64(b.Cols)/vectorChunk)
	if b.RowStride != 1 {
		tasks = min(tasks, e.Threads()) // each reads a piece of every row, and long pieces read faster
	}
	if tasks == 1 {
		vectorColumns(loops, c, a, b, ep, 0, c.Cols)
		return
	}
	columns := cutInto(c.Cols, lineValues, tasks)
	e.Run(columns.parts, func(task int) {
		lo, hi := columns.part(task)
		vectorColumns(loops, c, a, b, ep, lo, hi)
	})
}

// vectorColumns computes the columns of c from lo up to hi.
func vectorColumns[T Float](loops *simd.Loops[T], c, a, b Matrix[T], ep Epilogue[T], lo, hi int) {
	depth := a.Cols
	ep.start(loops, c.Sub(0, lo, c.Rows, hi-lo), lo)
	if b.RowStride == 1 {
		step := roundUp(rowGrain(vectorChunk, depth), lineValues)
		for col := lo; col < hi; col += step {
			for i := range c.Rows {
				loops.DotRows(c.row(i)[col:min(col+step, hi)], b.from(0, col), b.ColStride, a.row(i), true)
			}
		}
		return
	}
	step := roundUp(rowGrain(vectorChunk, hi-lo), lineValues)
	for k := 0; k < depth; k += step {
		for i := range c.Rows {
			loops.AxpyRows(c.row(i)[lo:hi], b.from(k, lo), b.RowStride, a.row(i)[k:min(k+step, depth)])
		}
	}
}
