package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Concat joins values end to end along an axis. Their other sizes, and their types, must be equal.
func Concat(axis int, values ...*Var) *Var {
	if len(values) == 0 {
		tape.Fail("Concat", nil, "there are no values")
	}
	c := begin("Concat", values...)
	defer c.Close()
	axis, err := array.Axis(axis, len(c.Shape(0)))
	c.Check(err)
	shape := slices.Clone(c.Shape(0))
	shape[axis] = 0
	for i := range values {
		other := c.Shape(i)
		if len(other) != len(shape) || !slices.Equal(other[:axis], shape[:axis]) || !slices.Equal(other[axis+1:], shape[axis+1:]) {
			tape.Fail("Concat", [][]int{c.Shape(0), other}, "inputs 0 and %d may differ on axis %d alone", i, axis)
		}
		if c.DType(i) != c.DType(0) {
			tape.Fail("Concat", [][]int{c.Shape(0), other}, "input %d is %v, and must be %v", i, c.DType(i), c.DType(0))
		}
		shape[axis] += other[axis]
	}
	out, whole := c.Out(shape...), array.RowMajor(shape...)
	places, start := make([]array.Layout, len(values)), 0
	for i := range values {
		places[i], _ = whole.Slice(axis, start, start+c.Shape(i)[axis])
		start += c.Shape(i)[axis]
		c.Backend().Copy(backend.View{Data: out, Layout: places[i]}, c.Strided(i))
	}
	c.OnBackward(func(c *tape.Call) {
		dy := c.OutGrad(0)
		for i, place := range places {
			if dx := c.InGradBlank(i); dx.Len() > 0 {
				c.Backend().Copy(backend.Contiguous(dx, place.Shape...), backend.View{Data: dy, Layout: place})
			}
		}
	})
	return end(c)
}

// Stack joins values of one shape along a new axis.
func Stack(axis int, values ...*Var) *Var {
	if len(values) == 0 {
		tape.Fail("Stack", nil, "there are no values")
	}
	_, err := array.Axis(axis, len(values[0].layout("Stack").Shape)+1)
	check(err, "Stack", values[0].Shape())
	raised := make([]*Var, len(values))
	for i, v := range values {
		if first, shape := values[0].layout("Stack").Shape, v.layout("Stack").Shape; !slices.Equal(first, shape) {
			tape.Fail("Stack", [][]int{first, shape}, "the shapes must be equal")
		}
		raised[i] = v.Unsqueeze(axis)
	}
	return Concat(axis, raised...)
}

// Split cuts an axis into views of the given sizes, which must add up to it.
func (x *Var) Split(axis int, sizes ...int) []*Var {
	axis = x.axis("Split", axis)
	total := 0
	for _, size := range sizes {
		total += size
	}
	if total != x.Dim(axis) || slices.ContainsFunc(sizes, func(size int) bool { return size < 0 || size > total }) {
		tape.Fail("Split", [][]int{x.Shape()}, "the sizes %v must add up to axis %d", sizes, axis)
	}
	parts, start := make([]*Var, len(sizes)), 0
	for i, size := range sizes {
		parts[i] = x.Slice(axis, start, start+size)
		start += size
	}
	return parts
}

// Pad lengthens an axis at both ends, with a value.
func (x *Var) Pad(axis, before, after int, value float64) *Var {
	axis = x.axis("Pad", axis)
	if before < 0 || after < 0 {
		tape.Fail("Pad", [][]int{x.Shape()}, "the padding %d, %d is negative: use Slice to shorten", before, after)
	}
	filler := func(size int) *Var {
		shape := x.Shape()
		shape[axis] = size
		return x.Constant(value).Expand(shape...)
	}
	return Concat(axis, filler(before), x, filler(after))
}
