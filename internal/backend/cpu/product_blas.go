package cpu

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// The block of one call to gonum, which starts goroutines of its own for anything larger.
const gonumRows, gonumCols, gonumDepth = 64, 192, 128

func isFloat32[T Float]() bool {
	_, ok := any(T(0)).(float32)
	return ok
}

// hasTiles reports whether the kernel set's tiles beat gonum for T.
func hasTiles[T Float](e *Engine) bool { return isFloat32[T]() && e.set.Name != simd.Portable }

func pluggedBLAS[T Float](e *Engine) bool { return isFloat32[T]() && e.blas != nil }

// suitsBLAS reports whether a BLAS can be trusted with a·b. Some, such as gonum, skip the zeros of a,
// and so lose the NaN of 0·NaN or 0·Inf.
func suitsBLAS[T Float](e *Engine, a, b Matrix[T]) bool {
	if a.Rows < b.Cols { // The smaller operand mostly settles it.
		return !hasZero(e, a) || Finite(e, b)
	}
	return Finite(e, b) || !hasZero(e, a)
}

// multiplyPlugged leaves the whole product, and its threading, to the user's BLAS.
func multiplyPlugged[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	for _, m := range []*Matrix[T]{&a, &b} {
		if !m.isRowMajor() && !m.T().isRowMajor() {
			*m = gatherAll(e, pool.Get[T](e.pool, m.Rows*m.Cols), *m)
			defer pool.Put(e.pool, m.Data)
		}
	}
	biased := len(ep.Bias) > 0
	if biased {
		loops := simd.For[T](e.set)
		e.Split(c.Rows, rowGrain(lightGrain, c.Cols), func(lo, hi int) { ep.start(loops, c.Sub(lo, 0, hi-lo, c.Cols), 0) })
	}
	gemm(e.blas, c, a, b, ep.Add || biased)
}

// multiplyGonum gives gonum blocks of a fixed size. It makes both operands row-major first: for a
// transposed b gonum takes dot products, whose bits depend on the operands' addresses.
func multiplyGonum[T Float](e *Engine, c, a, b Matrix[T], ep Epilogue[T]) {
	loops, across := simd.For[T](e.set), ceilDiv(c.Cols, gonumCols)
	blockDepth := min(a.Cols, gonumDepth)
	sizeA := min(c.Rows, gonumRows) * blockDepth
	room := newScratch[T](e, sizeA+blockDepth*min(c.Cols, gonumCols))
	defer room.release(e)
	rowMajor := func(m Matrix[T], room []T) Matrix[T] {
		if m.isRowMajor() {
			return m
		}
		dense := RowMajor(room, m.Rows, m.Cols)
		gather(loops, dense, m)
		return dense
	}
	e.team.Run(ceilDiv(c.Rows, gonumRows)*across, func(worker, task int) {
		row, col := task/across*gonumRows, task%across*gonumCols
		out, own := c.Sub(row, col, min(gonumRows, c.Rows-row), min(gonumCols, c.Cols-col)), room.of(worker)
		ep.start(loops, out, col)
		for k := 0; k < a.Cols; k += blockDepth {
			depth := min(blockDepth, a.Cols-k)
			left, right := a.Sub(row, k, out.Rows, depth), b.Sub(k, col, depth, out.Cols)
			gemm(gonum.Implementation{}, out, rowMajor(left, own), rowMajor(right, own[sizeA:]), true)
		}
	})
}

// gemm multiplies with single, or with gonum if T is float64. Each operand or its transpose is row-major.
func gemm[T Float](single blas.Float32, c, a, b Matrix[T], add bool) {
	transA, strideA := blasLayout(a)
	transB, strideB := blasLayout(b)
	beta := 0.0
	if add {
		beta = 1
	}
	switch out := any(c.Data).(type) {
	case []float32:
		single.Sgemm(transA, transB, c.Rows, c.Cols, a.Cols,
			1, any(a.Data).([]float32), strideA, any(b.Data).([]float32), strideB, float32(beta), out, c.RowStride)
	case []float64:
		gonum.Implementation{}.Dgemm(transA, transB, c.Rows, c.Cols, a.Cols,
			1, any(a.Data).([]float64), strideA, any(b.Data).([]float64), strideB, beta, out, c.RowStride)
	}
}

func blasLayout[T Float](m Matrix[T]) (blas.Transpose, int) {
	if m.isRowMajor() {
		return blas.NoTrans, m.RowStride
	}
	return blas.Trans, m.ColStride
}
