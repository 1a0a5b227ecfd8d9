package cpu

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// A Matrix is a view in which element (i, j) is Data[i·RowStride + j·ColStride].
// A stride may be 0, but not negative. A uint16 holds a bfloat16.
type Matrix[T Float | uint16] struct {
	Data                             []T
	Rows, Cols, RowStride, ColStride int
}

// RowMajor views data as rows that follow each other.
func RowMajor[T Float](data []T, rows, cols int) Matrix[T] {
	return Matrix[T]{data, rows, cols, cols, 1}
}

// T returns the transpose of m, without copying.
func (m Matrix[T]) T() Matrix[T] { return Matrix[T]{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride} }

// Sub returns the rows×cols block of m that begins at (row, col), without copying.
func (m Matrix[T]) Sub(row, col, rows, cols int) Matrix[T] {
	if row|col|rows|cols|(m.Rows-row-rows)|(m.Cols-col-cols) < 0 {
		panic(fmt.Sprintf("cpu: a %d×%d matrix has no %d×%d block at (%d, %d)", m.Rows, m.Cols, rows, cols, row, col))
	}
	if rows == 0 || cols == 0 {
		return Matrix[T]{nil, rows, cols, m.RowStride, m.ColStride}
	}
	return Matrix[T]{m.from(row, col), rows, cols, m.RowStride, m.ColStride}
}

// from returns the data from element (row, col) on.
func (m Matrix[T]) from(row, col int) []T { return m.Data[row*m.RowStride+col*m.ColStride:] }

// row returns one row of a matrix whose ColStride is 1.
func (m Matrix[T]) row(i int) []T {
	if m.Cols == 0 {
		return nil
	}
	return m.Data[i*m.RowStride:][:m.Cols]
}

// checked panics unless Data holds m. It returns m with the strides that don't matter, those of a
// single row or column, set as in a row-major matrix.
func (m Matrix[T]) checked(op string) Matrix[T] {
	if m.Cols <= 1 {
		m.ColStride = 1
	}
	if m.Rows <= 1 {
		m.RowStride = m.Cols
	}
	last := int64(m.Rows-1)*int64(m.RowStride) + int64(m.Cols-1)*int64(m.ColStride)
	if m.Rows|m.Cols|m.RowStride|m.ColStride < 0 || m.Rows > 0 && m.Cols > 0 && last >= int64(len(m.Data)) {
		panic(fmt.Sprintf("cpu: %s: %d values don't hold a %d×%d matrix with strides %d and %d",
			op, len(m.Data), m.Rows, m.Cols, m.RowStride, m.ColStride))
	}
	return m
}

// isRowMajor reports whether each row is contiguous and apart from the others.
func (m Matrix[T]) isRowMajor() bool { return m.ColStride == 1 && m.RowStride >= m.Cols }

// gather copies m, which isn't empty, into dst, whose ColStride is 1.
func gather[T Float](loops *simd.Loops[T], dst, m Matrix[T]) {
	switch {
	case m.ColStride == 1:
		for i := range m.Rows {
			copy(dst.row(i), m.row(i))
		}
	case m.RowStride == 1:
		loops.Transpose(dst.Data, dst.RowStride, m.Data, m.ColStride, m.Cols, m.Rows)
	default:
		for i := range m.Rows {
			row := dst.row(i)
			for j := range row {
				row[j] = m.Data[i*m.RowStride+j*m.ColStride]
			}
		}
	}
}

// gatherAll copies m into data in row-major order, in blocks that fit the first-level cache.
func gatherAll[T Float](e *Engine, data []T, m Matrix[T]) Matrix[T] {
	const side = 64
	loops, dst := simd.For[T](e.set), RowMajor(data, m.Rows, m.Cols)
	width := max(side, rowGrain(side*side, m.Rows))
	height := max(side, rowGrain(side*side, m.Cols))
	across := ceilDiv(m.Cols, width)
	e.Run(ceilDiv(m.Rows, height)*across, func(task int) {
		row, col := task/across*height, task%across*width
		rows, cols := min(height, m.Rows-row), min(width, m.Cols-col)
		gather(loops, dst.Sub(row, col, rows, cols), m.Sub(row, col, rows, cols))
	})
	return dst
}
