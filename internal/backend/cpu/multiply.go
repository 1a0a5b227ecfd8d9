package cpu

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Epilogue is what a product does as it stores its result.
type Epilogue[T Float] struct {
	Add  bool // c += a·b
	Bias []T  // nil, or a value to add to each column
	// Independent gives each of a few rows the bits that it would have alone.
	Independent bool
}

// start sets c to what the epilogue alone makes of it, ready for a product to be added.
// The first column of c is column col of the whole.
func (ep Epilogue[T]) start(loops *simd.Loops[T], c Matrix[T], col int) {
	bias := window(ep.Bias, col, col+c.Cols)
	for i := range c.Rows {
		switch row := c.row(i); {
		case ep.Add && bias != nil:
			loops.Add(row, row, bias)
		case bias != nil:
			copy(row, bias)
		case !ep.Add:
			clear(row)
		}
	}
}

// Multiply sets c = a·b. The rows of c are contiguous and overlap nothing; a and b have any strides.
func Multiply[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	const op = "Multiply"
	c, a, b = c.checked(op), a.checked(op), b.checked(op)
	checkProduct(op, c, a, b.Rows, b.Cols, ep)
	loops := simd.For[T](e.set)
	switch {
	case c.Rows == 0 || c.Cols == 0:
	case a.Cols == 0:
		ep.start(loops, c, 0)
	case isFloat32[T]() && e.suitsMixed(c.Rows, c.Cols, a.Cols):
		multiplyMixed(e, single(c), single(a), lines{wide: single(b).T(), right: true}, any(ep).(Epilogue[float32]))
	case pluggedBLAS[T](e) && suitsBLAS(e, a, b):
		multiplyPlugged(e, c, a, b, ep)
	case suitsVectors(a, b, ep):
		multiplyVectors(e, c, a, b, ep)
	case c.Cols == 1 && c.RowStride == 1 && len(ep.Bias) == 0 && suitsVectors(b.T(), a.T(), Epilogue[T]{}):
		multiplyVectors(e, RowMajor(c.Data, 1, c.Rows), b.T(), a.T(), ep)
	case !hasTiles[T](e) && suitsBLAS(e, a, b):
		multiplyGonum(e, c, a, b, ep)
	default:
		p := product[T]{loops: loops, c: c, a: a, b: b, ep: ep}
		p.run(e)
	}
}

func single[T Float](m Matrix[T]) Matrix[float32] { return any(m).(Matrix[float32]) }

func checkProduct[T Float](op string, c, a Matrix[T], depth, cols int, ep Epilogue[T]) {
	if a.Cols != depth || c.Rows != a.Rows || c.Cols != cols {
		panic(fmt.Sprintf("cpu: %s: %d×%d by %d×%d doesn't make %d×%d", op, a.Rows, a.Cols, depth, cols, c.Rows, c.Cols))
	}
	if !c.isRowMajor() {
		panic(fmt.Sprintf("cpu: %s: the result has strides %d and %d, and is not row-major", op, c.RowStride, c.ColStride))
	}
	optionalLength(op, cols, len(ep.Bias))
}

// Packed is a copy of a right operand in the form that products read fastest.
// Any number of products may read it at once.
type Packed[T Float] struct {
	pool        *pool.Pool
	set         *simd.Set // nil if data is a row-major copy
	data        []T
	depth, cols int
	rounded     bool // data holds the runs of a mixed product
}

// Pack copies b for [MultiplyPacked], which pays when many products of few rows share it.
func Pack[T Float](e *Engine, b Matrix[T]) *Packed[T] {
	b = b.checked("Pack")
	p := &Packed[T]{pool: e.pool, depth: b.Rows, cols: b.Cols}
	if isFloat32[T]() && e.suitsMixed(b.Cols, b.Cols, b.Rows) {
		p.set, p.rounded, p.data = e.set, true, any(roundWhole(e, single(b))).([]T)
		return p
	}
	if !hasTiles[T](e) || pluggedBLAS[T](e) || b.Rows == 0 {
		p.data = pool.Get[T](e.pool, b.Rows*b.Cols)
		gatherAll(e, p.data, b)
		return p
	}
	loops := simd.For[T](e.set)
	padded := roundUp(b.Cols, loops.Tile.Cols)
	p.set, p.data = e.set, pool.Get[T](e.pool, b.Rows*padded)
	depths := cutDepth(loops, b.Rows)
	for i := range depths.parts {
		lo, hi := depths.part(i)
		packShared(e, p.data[lo*padded:], b.Sub(lo, 0, hi-lo, b.Cols), true)
	}
	return p
}

// Release gives the copy's memory back. It must not be used afterwards.
func (p *Packed[T]) Release() {
	pool.Put(p.pool, p.data)
	p.data = nil
}

// MultiplyPacked is [Multiply] for a b that e, or its Serial engine, has packed.
func MultiplyPacked[T Float](e *Engine, c, a Matrix[T], b *Packed[T], ep Epilogue[T]) {
	const op = "MultiplyPacked"
	if b.set == nil {
		Multiply(e, c, a, RowMajor(b.data, b.depth, b.cols), ep)
		return
	}
	c, a = c.checked(op), a.checked(op)
	checkProduct(op, c, a, b.depth, b.cols, ep)
	if c.Rows == 0 || c.Cols == 0 {
		return
	}
	if b.set.Name != e.set.Name || b.data == nil {
		panic("cpu: " + op + ": the operand was released, or packed for another kernel set")
	}
	if b.rounded {
		held := lines{wide: Matrix[float32]{Rows: b.cols}, right: true, rounded: any(b.data).([]float32)}
		multiplyMixed(e, single(c), single(a), held, any(ep).(Epilogue[float32]))
		return
	}
	p := product[T]{loops: simd.For[T](e.set), c: c, a: a, packedB: b.data, ep: ep}
	p.run(e)
}
