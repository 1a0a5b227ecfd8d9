package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

const (
	// vectorRows is the most rows for which packing b costs more than tiles save.
	vectorRows = 4
	// independentRows is the most that are multiplied as vectors because they are independent.
	independentRows = 64
	// vectorChunk is how many values of b one row of a reads before the next row reads them from cache.
	vectorChunk = 1 << 14
)

// suitsVectors reports whether a·b is best done as one matrix-vector product for each row of a.
func suitsVectors[T Float, B Float | uint16](a Matrix[T], b Matrix[B], ep Epilogue[T]) bool {
	few := a.Rows == 1 || a.Rows <= vectorRows && b.Rows*b.Cols > smallOperand
	return (b.RowStride == 1 || b.ColStride == 1) && (few || ep.Independent && a.Rows <= independentRows)
}

// multiplyVectors reads b from memory once, in place and in order. Decoding spends its time here.
func multiplyVectors[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	if a.ColStride != 1 {
		dense := RowMajor(pool.Get[T](e.pool, a.Rows*a.Cols), a.Rows, a.Cols)
		defer pool.Put(e.pool, dense.Data)
		gather(simd.For[T](e.set), dense, a)
		multiplyVectors(e, c, dense, b, ep)
		return
	}
	tasks := e.wantTasks(fewTasks, float64(b.Rows)*float64(b.Cols)/vectorChunk)
	if b.RowStride != 1 {
		tasks = min(tasks, e.Threads()) // each reads a piece of every row, and long pieces read faster
	}
	if tasks == 1 {
		vectorColumns(e, c, a, b, ep, 0, c.Cols)
		return
	}
	columns := cutInto(c.Cols, lineValues, tasks)
	e.Run(columns.parts, func(task int) {
		lo, hi := columns.part(task)
		vectorColumns(e, c, a, b, ep, lo, hi)
	})
}

// packVectors readies the rows of a, in room from the pool.
func packVectors[T Float](e *Engine, a Matrix[T]) (vectors simd.Vectors[T], room []T) {
	room = pool.Get[T](e.pool, simd.VectorsSize(a.Rows, a.Cols))
	return simd.For[T](e.set).PackVectors(room, a.Data, a.Rows, a.Cols, a.RowStride), room
}

// dotsStep returns how many columns of b make a chunk. For several rows of a, they are whole tiles.
func dotsStep(rows, chunk, depth int) int {
	if rows == 1 {
		return roundUp(rowGrain(chunk, depth), lineValues)
	}
	return roundUp(rowGrain(chunk, depth), simd.DotTileRows)
}

// vectorColumns computes the columns of c from lo up to hi.
func vectorColumns[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T], lo, hi int) {
	loops, depth := simd.For[T](e.set), a.Cols
	ep.start(loops, c.Sub(0, lo, c.Rows, hi-lo), lo)
	if b.RowStride == 1 {
		vectors, room := packVectors(e, a)
		defer pool.Put(e.pool, room)
		step := dotsStep(c.Rows, vectorChunk, depth)
		for col := lo; col < hi; col += step {
			loops.AddDots(c.from(0, col), c.RowStride, b.from(0, col), min(step, hi-col), b.ColStride, &vectors)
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
