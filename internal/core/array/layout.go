package array

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Layout places an n-dimensional array in a buffer. Its slices are shared and
// never changed. Methods return a reason as their error; callers add the operation.
type Layout struct {
	Shape, Strides []int
	Offset         int
}

// maxElements keeps byte counts within an int, and below what Go can allocate.
const maxElements = min(math.MaxInt/8, 1<<40)

// Count returns the number of elements of a shape that came from a caller.
func Count(shape []int) (int, error) {
	n := 1
	for _, size := range shape {
		if size < 0 {
			return 0, errors.New("a size is negative")
		}
		if size > 0 && n > maxElements/size {
			return 0, errors.New("the shape has too many elements")
		}
		n *= max(size, 1)
	}
	return Size(shape), nil
}

// Size returns the number of elements of a valid shape.
func Size(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// RowMajor returns the contiguous layout of a copy of shape.
func RowMajor(shape ...int) Layout {
	rank := len(shape)
	both := make([]int, 2*rank)
	copy(both, shape)
	for axis, stride := rank-1, 1; axis >= 0; axis-- {
		both[rank+axis] = stride
		stride *= shape[axis]
	}
	return Layout{Shape: both[:rank:rank], Strides: both[rank:]}
}

// Size returns the number of elements.
func (l Layout) Size() int { return Size(l.Shape) }

// Contiguous reports whether the elements lie in row-major order without gaps.
func (l Layout) Contiguous() bool {
	stride := 1
	for axis := len(l.Shape) - 1; axis >= 0; axis-- {
		if l.Shape[axis] != 1 && l.Strides[axis] != stride {
			return l.Size() == 0
		}
		stride *= l.Shape[axis]
	}
	return true
}

// Axis resolves an axis of an array of that rank; negative ones count from the end.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("there is no axis %d", axis)
	}
	return (axis + rank) % rank, nil
}

// Reshaped resolves a new shape for n elements; one size may be -1.
func Reshaped(n int, shape []int) ([]int, error) {
	resolved := slices.Clone(shape)
	free := slices.Index(shape, -1)
	if free >= 0 {
		if slices.Contains(shape[free+1:], -1) {
			return nil, errors.New("only one size may be -1")
		}
		resolved[free] = 1
	}
	count, err := Count(resolved)
	switch {
	case err != nil:
		return nil, err
	case free >= 0 && count > 0 && n%count == 0:
		resolved[free] = n / count
	case free >= 0 || count != n:
		return nil, fmt.Errorf("%d elements don't fill the new shape", n)
	}
	return resolved, nil
}

// Reshape returns the same elements in another shape of the same size. It
// reports false if no strides describe that, so that they must be copied.
func (l Layout) Reshape(shape []int) (Layout, bool) {
	out := RowMajor(shape...)
	out.Offset = l.Offset
	if l.Contiguous() {
		return out, true
	}
	// The new axes must divide up each stretch of evenly spaced elements.
	stretches, axis := NewWalk(l), len(shape)-1
	for i, size := range slices.Backward(stretches.sizes) {
		covered := 1
		for ; covered < size; axis-- {
			out.Strides[axis] = covered * stretches.strides[i][0]
			covered *= shape[axis]
		}
		if covered != size {
			return Layout{}, false
		}
	}
	return out, true
}

// Permute reorders the axes: axis i of the result is axes[i].
func (l Layout) Permute(axes []int) (Layout, error) {
	rank := len(l.Shape)
	out := Layout{make([]int, rank), make([]int, rank), l.Offset}
	seen := make([]bool, rank)
	for i, given := range axes {
		axis, err := Axis(given, rank)
		if err != nil || seen[axis] {
			break
		}
		seen[axis] = true
		out.Shape[i], out.Strides[i] = l.Shape[axis], l.Strides[axis]
	}
	if len(axes) != rank || slices.Contains(seen, false) {
		return Layout{}, fmt.Errorf("%v must name each axis once", axes)
	}
	return out, nil
}

// Transpose swaps two axes.
func (l Layout) Transpose(a, b int) (Layout, error) {
	a, errA := Axis(a, len(l.Shape))
	b, errB := Axis(b, len(l.Shape))
	if errA != nil {
		return Layout{}, errA
	}
	if errB != nil {
		return Layout{}, errB
	}
	out := l.clone()
	out.Shape[a], out.Shape[b] = l.Shape[b], l.Shape[a]
	out.Strides[a], out.Strides[b] = l.Strides[b], l.Strides[a]
	return out, nil
}

// Slice keeps positions start to end of one axis.
func (l Layout) Slice(axis, start, end int) (Layout, error) {
	axis, err := Axis(axis, len(l.Shape))
	if err != nil {
		return Layout{}, err
	}
	if start < 0 || end < start || end > l.Shape[axis] {
		return Layout{}, fmt.Errorf("%d:%d is outside axis %d", start, end, axis)
	}
	out := l.clone()
	out.Shape[axis] = end - start
	if out.Size() > 0 { // An empty view keeps an offset that is still inside the buffer.
		out.Offset += start * l.Strides[axis]
	}
	return out, nil
}

// SliceStep keeps every step-th position from start to end of one axis.
func (l Layout) SliceStep(axis, start, end, step int) (Layout, error) {
	if step < 1 {
		return Layout{}, fmt.Errorf("the step is %d, and must be 1 or more", step)
	}
	out, err := l.Slice(axis, start, end)
	if err == nil && end > start {
		axis, _ = Axis(axis, len(l.Shape))
		out.Shape[axis] = (end-start-1)/step + 1
		out.Strides[axis] *= min(step, end-start) // A larger step could overflow.
	}
	return out, err
}

// Expand repeats the array, without copying, to a shape that it broadcasts to.
func (l Layout) Expand(shape []int) (Layout, error) {
	if _, err := Count(shape); err != nil {
		return Layout{}, err
	}
	added := len(shape) - len(l.Shape)
	if added < 0 {
		return Layout{}, errBroadcast
	}
	out := Layout{slices.Clone(shape), make([]int, len(shape)), l.Offset}
	for axis, size := range l.Shape {
		if size == shape[added+axis] {
			out.Strides[added+axis] = l.Strides[axis]
		} else if size != 1 {
			return Layout{}, errBroadcast
		}
	}
	return out, nil
}

var errBroadcast = errors.New("the shapes don't broadcast: counted from the last axis, sizes must be equal or 1")

// Broadcast returns the shape that both a and b expand to, by NumPy's rule.
func Broadcast(a, b []int) ([]int, error) {
	if len(a) < len(b) {
		a, b = b, a
	}
	out := slices.Clone(a)
	tail := out[len(a)-len(b):]
	for axis, size := range b {
		if tail[axis] == 1 {
			tail[axis] = size
		} else if size != 1 && size != tail[axis] {
			return nil, errBroadcast
		}
	}
	return out, nil
}

func (l Layout) clone() Layout {
	return Layout{slices.Clone(l.Shape), slices.Clone(l.Strides), l.Offset}
}
