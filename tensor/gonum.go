package tensor

import (
	"gonum.org/v1/gonum/mat"

	"github.com/gradus-ml/gradus/internal/core/array"
)

// FromMatrix copies a gonum matrix into a tensor with two axes.
func FromMatrix(m mat.Matrix, dtype DType) *Tensor {
	rows, cols := m.Dims()
	values := make([]float64, rows*cols)
	if len(values) > 0 {
		mat.NewDense(rows, cols, values).Copy(m)
	}
	return (*Tensor)(array.Of(values, rows, cols)).Convert(dtype)
}

// Matrix copies a tensor with two axes into a gonum matrix.
func (t *Tensor) Matrix() *mat.Dense {
	shape := t.layout().Shape
	if len(shape) != 2 {
		fail("Matrix", shape, "a matrix has two axes")
	}
	if t.Size() == 0 {
		return new(mat.Dense)
	}
	return mat.NewDense(shape[0], shape[1], Values[float64](t))
}
