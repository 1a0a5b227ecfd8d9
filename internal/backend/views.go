package backend

import "github.com/gradus-ml/gradus/internal/core/array"

// A View is a buffer seen through a layout.
type View struct {
	Data Buffer
	array.Layout
}

// Contiguous views data in row-major order.
func Contiguous(data Buffer, shape ...int) View { return View{data, array.RowMajor(shape...)} }

// Rest returns the data from the view's first element on.
func (v View) Rest() Buffer { return v.Data.From(v.Offset) }

// A Matrix is a view in which element (i, j) is Data[i·RowStride + j·ColStride]. A stride may be 0, but not negative.
type Matrix struct {
	Data                             Buffer
	Rows, Cols, RowStride, ColStride int
	// Independent says of the a of [Math.Multiply] that each row is a step of another sequence, as in decoding a batch.
	// The CPU then gives each the bits that it would have alone.
	Independent bool
}

// RowMajor views data as rows that follow each other.
func RowMajor(data Buffer, rows, cols int) Matrix { return Matrix{data, rows, cols, cols, 1, false} }

// T returns the transpose of m, without copying.
func (m Matrix) T() Matrix { return Matrix{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride, false} }

// Band returns n of m's rows, without copying.
func (m Matrix) Band(first, n int) Matrix {
	m.Data, m.Rows = m.Data.From(first*m.RowStride), n
	return m
}

// Heads is a view of shape [batch, head, row, column] whose last axis is contiguous.
type Heads struct {
	Data                               Buffer
	BatchStride, HeadStride, RowStride int
}
