package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// multiplyBFloat16 gives the bits of [Multiply] on the widened b, which is row-major or the transpose of that.
// It reads half as many bytes, and that is what decoding waits for.
func multiplyBFloat16[T Float](e *Engine, c, a Matrix[T], b Matrix[uint16], ep Epilogue[T]) {
	const op = "Multiply"
	c, a, b = c.checked(op), a.checked(op), b.checked(op)
	checkProduct(op, c, a, b.Rows, b.Cols, ep)
	ours := c.Rows > 0 && c.Cols > 1 && a.Cols > 0 && !pluggedBLAS[T](e)
	switch {
	case isFloat32[T]() && e.suitsMixed(c.Rows, c.Cols, a.Cols):
		multiplyMixed(e, single(c), single(a), lines{narrow: b.T(), right: true}, any(ep).(Epilogue[float32]))
	case ours && suitsVectors(a, b, ep) && a.ColStride == 1 && b.RowStride == 1 && (b.Rows|b.ColStride)%simd.BFloat16Run == 0:
		multiplyVectorsBFloat16(e, c, a, b, ep)
	case ours && !suitsVectors(a, b, ep) && hasTiles[T](e):
		p := product[T]{loops: simd.For[T](e.set), c: c, a: a, narrowB: b, ep: ep}
		p.run(e)
	default:
		wide := pool.Get[T](e.pool, b.Rows*b.Cols)
		defer pool.Put(e.pool, wide)
		Multiply(e, c, a, widenMatrix(e, wide, b), ep)
	}
}

func multiplyVectorsBFloat16[T Float](e *Engine, c, a Matrix[T], b Matrix[uint16], ep Epilogue[T]) {
	loops := simd.For[T](e.set)
	columns := cutInto(c.Cols, lineValues, e.wantTasks(fewTasks, float64(b.Rows)*float64(b.Cols)/(2*vectorChunk)))
	step := c.Cols
	if c.Rows > 1 {
		step = dotsStep(c.Rows, 2*vectorChunk, b.Rows)
	}
	e.Run(columns.parts, func(task int) {
		lo, hi := columns.part(task)
		vectors, room := packVectors(e, a)
		defer pool.Put(e.pool, room)
		ep.start(loops, c.Sub(0, lo, c.Rows, hi-lo), lo)
		for col := lo; col < hi; col += step {
			loops.AddDotsBFloat16(c.from(0, col), c.RowStride, b.from(0, col), min(step, hi-col), b.ColStride, &vectors)
		}
	})
}

// widenMatrix copies m into room, in the order that it has in memory.
func widenMatrix[T Float](e *Engine, room []T, m Matrix[uint16]) Matrix[T] {
	if m.ColStride != 1 && m.RowStride == 1 {
		return widenMatrix(e, room, m.T()).T()
	}
	loops, wide := simd.For[T](e.set), RowMajor(room, m.Rows, m.Cols)
	if m.Cols > 0 {
		e.Split(m.Rows, rowGrain(lightGrain, m.Cols), func(lo, hi int) { loops.Widen(wide.from(lo, 0), m.from(lo, 0), hi-lo, m.Cols, m.RowStride) })
	}
	return wide
}
