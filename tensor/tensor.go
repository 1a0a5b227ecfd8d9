// Package tensor provides n-dimensional arrays, and the runtime that computes on them.
//
// A [Tensor] is data at rest: a batch on its way into a model, or a result on
// its way out. It never changes, so goroutines may share it and views of it
// cost nothing. Arithmetic is in package autograd.
//
//	x := tensor.New([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
//	column := x.Slice(1, 0, 1)               // a view of shape [2 1]
//	values := tensor.Values[float32](column) // a copy: [1 4]
//
// Axes count from 0, or from the end if negative. A wrong shape or index
// panics with an [*OpError]; inside a pass, the tape returns that as an error.
package tensor

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
)

// DType is a tensor's element type.
type DType uint8

const (
	// Float32 is the type that models train in, and that the vector kernels serve.
	Float32 DType = iota + 1
	// Int32 is for token ids, class labels and indices.
	Int32
	// Float64 is for gradient checks. It runs on portable code.
	Float64
)

// String returns the name of the matching Go type.
func (d DType) String() string { return array.DType(d).String() }

// Element is the Go type of each [DType].
type Element interface{ float32 | int32 | float64 }

// Tensor is an immutable n-dimensional array. Make one with [New] or [Zeros].
type Tensor opaqueTensor

// opaqueTensor keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueTensor = array.Array

func (t *Tensor) array() *array.Array {
	if t == nil {
		panic(&OpError{Op: "Tensor", Reason: "the tensor is nil"})
	}
	return (*array.Array)(t)
}

func (t *Tensor) layout() array.Layout { return t.array().Layout() }

// New returns a tensor holding a copy of values, in row-major order. One size
// may be -1, for whatever is left. Without a shape the tensor has one axis.
func New[T Element](values []T, shape ...int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	resolved, err := array.Reshaped(len(values), shape)
	check(err, "New", shape)
	return (*Tensor)(array.Of(slices.Clone(values), resolved...))
}

// Scalar returns a tensor with no axes.
func Scalar[T Element](value T) *Tensor { return (*Tensor)(array.Of([]T{value})) }

// Zeros returns a tensor of zeros.
func Zeros(dtype DType, shape ...int) *Tensor {
	checkType(dtype, "Zeros", shape)
	n, err := array.Count(shape)
	check(err, "Zeros", shape)
	return (*Tensor)(array.New(array.Alloc(array.DType(dtype), n), array.RowMajor(shape...)))
}

// Values returns a copy of t's elements in row-major order, converted to T.
func Values[T Element](t *Tensor) []T {
	values := make([]T, t.Size())
	t.convertTo(array.Wrap(values), "Values")
	return values
}

// DType returns the element type.
func (t *Tensor) DType() DType { return DType(t.array().Buffer().DType()) }

// Shape returns the size of each axis.
func (t *Tensor) Shape() []int { return slices.Clone(t.layout().Shape) }

// Dim returns the size of one axis.
func (t *Tensor) Dim(axis int) int {
	shape := t.layout().Shape
	axis, err := array.Axis(axis, len(shape))
	check(err, "Dim", shape)
	return shape[axis]
}

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.layout().Size() }

// At returns one element, given an index for each axis.
func (t *Tensor) At(index ...int) float64 {
	l := t.layout()
	if len(index) != len(l.Shape) {
		fail("At", l.Shape, "the index %v needs one number for each axis", index)
	}
	offset := l.Offset
	for axis, i := range index {
		if i < 0 || i >= l.Shape[axis] {
			fail("At", l.Shape, "the index %v is outside the tensor", index)
		}
		offset += i * l.Strides[axis]
	}
	return t.array().Buffer().At(offset)
}

// Convert returns the values in another element type. Floats become integers by truncation, and must fit.
func (t *Tensor) Convert(dtype DType) *Tensor {
	checkType(dtype, "Convert", t.layout().Shape)
	if dtype == t.DType() {
		return t
	}
	out := Zeros(dtype, t.layout().Shape...)
	t.convertTo(out.array().Buffer(), "Convert")
	return out
}

func (t *Tensor) convertTo(dst array.Buffer, op string) {
	values := t.array().Flat()
	check(values.Fits(dst.DType()), op, t.layout().Shape)
	array.Convert(dst, values)
}

// Reshape returns the same elements in another shape, of which one size may be -1.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	resolved, err := array.Reshaped(t.Size(), shape)
	check(err, "Reshape", t.layout().Shape, shape)
	if l, ok := t.layout().Reshape(resolved); ok {
		return t.view(l)
	}
	return (*Tensor)(array.New(t.array().Flat(), array.RowMajor(resolved...)))
}

// Permute returns a view whose axis i is t's axes[i].
func (t *Tensor) Permute(axes ...int) *Tensor {
	l, err := t.layout().Permute(axes)
	check(err, "Permute", t.layout().Shape)
	return t.view(l)
}

// Transpose returns a view with two axes swapped.
func (t *Tensor) Transpose(a, b int) *Tensor {
	l, err := t.layout().Transpose(a, b)
	check(err, "Transpose", t.layout().Shape)
	return t.view(l)
}

// Slice returns a view of positions start to end, end excluded, along one axis.
func (t *Tensor) Slice(axis, start, end int) *Tensor {
	l, err := t.layout().Slice(axis, start, end)
	check(err, "Slice", t.layout().Shape)
	return t.view(l)
}

// SliceStep is [Tensor.Slice] that keeps every step-th position: t[start:end:step].
func (t *Tensor) SliceStep(axis, start, end, step int) *Tensor {
	l, err := t.layout().SliceStep(axis, start, end, step)
	check(err, "SliceStep", t.layout().Shape)
	return t.view(l)
}

// Expand returns a view that repeats t to a shape that it broadcasts to.
func (t *Tensor) Expand(shape ...int) *Tensor {
	l, err := t.layout().Expand(shape)
	check(err, "Expand", t.layout().Shape, shape)
	return t.view(l)
}

func (t *Tensor) view(l array.Layout) *Tensor { return (*Tensor)(array.New(t.array().Buffer(), l)) }
