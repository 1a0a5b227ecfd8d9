package optim

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// The Newton-Schulz iteration takes each singular value s to linear·s + cubic·s³ + quintic·s⁵.
// These are Keller Jordan's coefficients, which bring all but the smallest near 1 in five steps.
const (
	linear, cubic, quintic = 3.4445, -4.7750, 2.0315
	iterations             = 5
	leastNorm              = 1e-7
)

// orthogonalize works in place on a row-major matrix, and never waits for the back end.
func orthogonalize(on backend.Backend, x backend.Matrix) {
	dtype, side := x.Data.DType(), min(x.Rows, x.Cols)
	borrow := func(rows, cols int) backend.Matrix { return backend.RowMajor(on.Borrow(dtype, rows*cols), rows, cols) }
	arithmetic, other, gram, factor := on.Math(dtype), borrow(x.Rows, x.Cols), borrow(side, side), borrow(side, side)
	for _, borrowed := range []array.Buffer{other.Data, gram.Data, factor.Data} {
		defer on.Return(borrowed)
	}

	// Dividing by the norm puts the singular values under 1, and the matrix in other. An odd number of steps brings it back.
	norm, all := gram.Data.Range(0, 1), backend.Contiguous(x.Data, x.Data.Len())
	arithmetic.Combine(backend.Mul, other.Data, all, all, false)
	arithmetic.Fill(norm, leastNorm*leastNorm)
	arithmetic.SumMiddle(norm, other.Data, other.Data.Len(), 1, true)
	arithmetic.Map(backend.Sqrt, norm, norm)
	arithmetic.Combine(backend.Div, other.Data, all, backend.View{Data: norm, Layout: array.Layout{Shape: all.Shape, Strides: []int{0}}}, false)

	from, to := other, x
	for range iterations {
		wide := from
		if x.Rows > x.Cols {
			wide = from.T()
		}
		squareOf(on, gram, wide)
		squareOf(on, factor, gram)
		arithmetic.Scale(factor.Data, factor.Data, quintic, false)
		arithmetic.Scale(factor.Data, gram.Data, cubic, true)
		arithmetic.Scale(to.Data, from.Data, linear, false)
		if x.Rows > x.Cols {
			arithmetic.Multiply(to, from, factor, array.Buffer{}, true)
		} else {
			arithmetic.Multiply(to, factor, from, array.Buffer{}, true)
		}
		from, to = to, from
	}
}

// bandRows is the fewest rows worth a product of their own.
const bandRows = 192

// squareOf sets c = x·xᵀ. That is symmetric, so each band of rows is computed only from the diagonal on, and mirrored.
func squareOf(on backend.Backend, c, x backend.Matrix) {
	const mostBands, unit = 4, 32
	n := c.Rows
	band := (n/max(min(n/bandRows, mostBands), 1) + unit - 1) / unit * unit
	for first := 0; first < n; first += band {
		rows := min(band, n-first)
		upper := backend.Matrix{Data: c.Data.From(first*n + first), Rows: rows, Cols: n - first, RowStride: n, ColStride: 1}
		on.Math(c.Data.DType()).Multiply(upper, x.Band(first, rows), x.Band(first, n-first).T(), array.Buffer{}, false)
		if end := first + rows; end < n {
			shape := []int{n - end, rows}
			on.Copy(backend.View{Data: c.Data, Layout: array.Layout{Shape: shape, Strides: []int{n, 1}, Offset: end*n + first}},
				backend.View{Data: c.Data, Layout: array.Layout{Shape: shape, Strides: []int{1, n}, Offset: first*n + end}})
		}
	}
}
