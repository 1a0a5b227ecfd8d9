package cuda

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/array"
)

const (
	// leastMixedSide is the shortest side of a product that is done in bfloat16.
	leastMixedSide = 16
	// alignedBytes is what cuBLAS's fast kernels need of addresses, and of the lengths and strides of rows.
	alignedBytes = 16
	// alignedValues is as many bytes of bfloat16.
	alignedValues = alignedBytes / 2
)

// source is the kernels' Source.
type source struct {
	Data                                     driver.Pointer
	Rows, Cols, RowStride, ColStride, Narrow int64
}

func (g *gpu) sourceOf(m backend.Matrix) source {
	return source{g.pointer(m.Data), int64(m.Rows), int64(m.Cols), int64(m.RowStride), int64(m.ColStride), oneIf(m.Data.DType() == array.BFloat16)}
}

// rowStride returns the stride of a row-major matrix as cuBLAS wants it, or 0 for any other.
func rowStride(m backend.Matrix) int {
	switch {
	case m.ColStride != 1 && m.Cols > 1:
		return 0
	case m.Rows == 1:
		return m.Cols
	case m.RowStride >= m.Cols:
		return m.RowStride
	}
	return 0
}

// inMemoryOrder applies a copy to m, or to its transpose if that is how it lies.
func inMemoryOrder(m backend.Matrix, copied func(backend.Matrix) backend.Matrix) backend.Matrix {
	if rowStride(m) == 0 && rowStride(m.T()) != 0 {
		return copied(m.T()).T()
	}
	return copied(m)
}

// plain returns m as a row-major float32 matrix.
func (g *gpu) plain(m backend.Matrix) backend.Matrix {
	if rowStride(m) != 0 && m.Data.DType() == array.Float32 {
		return m
	}
	copied := g.temp(array.Float32, m.Rows*m.Cols)
	g.launchEach("gatherMatrix", copied.Len(), copied, copied.Len(), g.sourceOf(m))
	return backend.RowMajor(copied, m.Rows, m.Cols)
}

func (g *gpu) aligned(m backend.Matrix) bool {
	size := m.Data.DType().Size()
	return rowStride(m) != 0 && (int(g.pointer(m.Data))|rowStride(m)*size|m.Cols*size)%alignedBytes == 0
}

func (m arithmetic) Multiply(c, a, b backend.Matrix, bias buffer, add bool) {
	defer m.writing(c.Data)()
	switch {
	case c.Rows == 0 || c.Cols == 0:
	case a.Cols == 0:
		m.finish(c, backend.Matrix{}, bias, add)
	case !m.mixed || min(c.Rows, c.Cols, a.Cols) < leastMixedSide:
		m.multiply(productOf(m.gpu, c, inMemoryOrder(a, m.plain), inMemoryOrder(b, m.plain), bias, add))
	default:
		m.multiplyNarrow(c, inMemoryOrder(a, m.narrow), inMemoryOrder(b, m.narrow), bias, add)
	}
}

// multiplyNarrow takes operands that are padded with zeros. What of their product doesn't fit c, or would not be aligned
// there, is made aside: a vocabulary of 50,257 would otherwise leave the whole head to cuBLAS's slowest kernels.
func (g *gpu) multiplyNarrow(c, a, b backend.Matrix, bias buffer, add bool) {
	direct := 0
	if g.aligned(c) && g.pointer(bias)%alignedBytes == 0 {
		direct = c.Rows - c.Rows%alignedValues
	}
	if direct > 0 {
		g.multiply(productOf(g, c.Band(0, direct), a.Band(0, direct), b, bias, add))
	}
	if direct < c.Rows {
		rows := a.Rows - direct
		aside := backend.RowMajor(g.temp(array.Float32, rows*b.Cols), rows, b.Cols)
		g.multiply(productOf(g, aside, a.Band(direct, rows), b, buffer{}, false))
		g.finish(c.Band(direct, c.Rows-direct), aside, bias, add)
	}
}

func (g *gpu) finish(c, product backend.Matrix, bias buffer, add bool) {
	n := c.Rows * c.Cols
	g.launchEach("finishProduct", n, c.Data, product.Data, bias, n, c.Cols, c.RowStride, product.RowStride, add)
}

// productOf describes c = a·b. cuBLAS is column-major, so it is asked for cᵀ = bᵀ·aᵀ.
func productOf(g *gpu, c, a, b backend.Matrix, bias buffer, add bool) driver.Product {
	operand := func(m backend.Matrix) driver.Operand {
		if stride := rowStride(m); stride != 0 {
			return driver.Operand{Data: g.pointer(m.Data), Leading: stride}
		}
		return driver.Operand{Data: g.pointer(m.Data), Leading: rowStride(m.T()), Transposed: true}
	}
	return driver.Product{
		M: c.Cols, N: c.Rows, K: a.Cols, Batch: 1, A: operand(b), B: operand(a), C: operand(c),
		BFloat16: a.Data.DType() == array.BFloat16, Bias: g.pointer(bias), Add: add,
	}
}

func (g *gpu) multiply(p driver.Product) {
	if g.failure == nil {
		g.check(g.device.Multiply(p))
	}
}

// MultiplyBatch is float32 at either precision, unless there is just one product.
func (m arithmetic) MultiplyBatch(c buffer, a, b backend.View, add bool) {
	axes := len(a.Shape) - 2
	count, result := array.Size(a.Shape[:axes]), backend.RowMajor(c, a.Shape[axes], b.Shape[axes+1])
	switch {
	case c.Len() == 0:
	case a.Size() == 0:
		m.Multiply(backend.RowMajor(c, 1, c.Len()), backend.Matrix{}, backend.Matrix{}, buffer{}, add)
	case count == 1:
		m.Multiply(result, firstMatrix(a), firstMatrix(b), buffer{}, add)
	default:
		defer m.writing(c)()
		left, right := m.stacked(a), m.stacked(b)
		p := productOf(m.gpu, result, left, right, buffer{}, add)
		p.Batch, p.A.BatchStride, p.B.BatchStride, p.C.BatchStride = count, right.Rows*right.Cols, left.Rows*left.Cols, result.Rows*result.Cols
		m.multiply(p)
	}
}

func firstMatrix(v backend.View) backend.Matrix {
	axes := len(v.Shape) - 2
	return backend.Matrix{Data: v.Rest(), Rows: v.Shape[axes], Cols: v.Shape[axes+1], RowStride: v.Strides[axes], ColStride: v.Strides[axes+1]}
}

// stacked returns the first of v's matrices, in a form where the others follow it without gaps.
func (g *gpu) stacked(v backend.View) backend.Matrix {
	if turned, _ := v.Transpose(-1, -2); v.Contiguous() || turned.Contiguous() {
		return firstMatrix(v)
	}
	copied := backend.Contiguous(g.temp(array.Float32, v.Size()), slices.Clone(v.Shape)...)
	g.copy(copied, v)
	return firstMatrix(copied)
}
