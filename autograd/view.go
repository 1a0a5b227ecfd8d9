package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Reshape returns the same elements in another shape, of which one size may be
// -1. It copies only a view whose gaps the new shape can't describe.
func (x *Var) Reshape(shape ...int) *Var {
	from := x.layout("Reshape")
	resolved, err := array.Reshaped(from.Size(), shape)
	check(err, "Reshape", from.Shape, shape)
	if to, ok := from.Reshape(resolved); ok {
		return (*Var)(x.inner().Alias("Reshape", to, false))
	}
	c := begin("Reshape", x)
	defer c.Close()
	c.Backend().Copy(backend.Contiguous(c.Out(resolved...), from.Shape...), c.Strided(0))
	c.OnBackward(func(c *tape.Call) { c.PassGrad(0) })
	return end(c)
}

// Unsqueeze inserts an axis of size 1, which becomes the given axis of the result.
func (x *Var) Unsqueeze(axis int) *Var {
	l := x.layout("Unsqueeze")
	axis, err := array.Axis(axis, len(l.Shape)+1)
	check(err, "Unsqueeze", l.Shape)
	l.Shape, l.Strides = slices.Insert(slices.Clone(l.Shape), axis, 1), slices.Insert(slices.Clone(l.Strides), axis, 1)
	return (*Var)(x.inner().Alias("Unsqueeze", l, false))
}

// Squeeze removes an axis of size 1.
func (x *Var) Squeeze(axis int) *Var {
	l, axis := x.layout("Squeeze"), x.axis("Squeeze", axis)
	if l.Shape[axis] != 1 {
		tape.Fail("Squeeze", [][]int{l.Shape}, "axis %d must have the size 1", axis)
	}
	l.Shape, l.Strides = slices.Delete(slices.Clone(l.Shape), axis, axis+1), slices.Delete(slices.Clone(l.Strides), axis, axis+1)
	return (*Var)(x.inner().Alias("Squeeze", l, false))
}

// Detach returns the same values, through which no gradient flows.
func (x *Var) Detach() *Var { return (*Var)(x.inner().Alias("Detach", x.layout("Detach"), true)) }

// Permute returns a view whose axis i is x's axes[i].
func (x *Var) Permute(axes ...int) *Var {
	return x.permuted("Permute", func(l array.Layout) (array.Layout, error) { return l.Permute(axes) })
}

// Transpose returns a view with two axes swapped.
func (x *Var) Transpose(a, b int) *Var {
	return x.permuted("Transpose", func(l array.Layout) (array.Layout, error) { return l.Transpose(a, b) })
}

// permuted applies arrange to x. Applied to x's gradient, it says where each element's gradient goes.
func (x *Var) permuted(name string, arrange func(array.Layout) (array.Layout, error)) *Var {
	c := begin(name, x)
	defer c.Close()
	layout, err := arrange(c.Layout(0))
	c.Check(err)
	c.View(0, layout)
	if c.Recording() {
		inGradient, _ := arrange(array.RowMajor(c.Shape(0)...))
		c.OnBackward(func(c *tape.Call) { permuteBackward(c, inGradient) })
	}
	return end(c)
}

func permuteBackward(c *tape.Call, to array.Layout) {
	if to.Contiguous() {
		c.PassGrad(0)
		return
	}
	c.Backend().Copy(backend.View{Data: c.InGradBlank(0), Layout: to}, backend.Contiguous(c.OutGrad(0), to.Shape...))
}

// Slice returns a view of positions start to end, end excluded, along one axis.
func (x *Var) Slice(axis, start, end int) *Var {
	c := begin("Slice", x)
	defer c.Close()
	layout, err := c.Layout(0).Slice(axis, start, end)
	c.Check(err)
	c.View(0, layout)
	axis = x.axis("Slice", axis)
	c.OnBackward(func(c *tape.Call) { sliceBackward(c, axis, start, end) })
	return (*Var)(c.End()[0])
}

func sliceBackward(c *tape.Call, axis, start, end int) {
	shape := c.Shape(0)
	if end-start == shape[axis] {
		c.PassGrad(0)
		return
	}
	dx, add := c.InGrad(0)
	inner := array.Size(shape[axis+1:])
	c.Math().PadColumns(dx, c.OutGrad(0), shape[axis]*inner, start*inner, end*inner, add)
}

// SliceStep is [Var.Slice] that keeps every step-th position: x[start:end:step]. The step must be 1 or more.
func (x *Var) SliceStep(axis, start, end, step int) *Var {
	c := begin("SliceStep", x)
	defer c.Close()
	layout, err := c.Layout(0).SliceStep(axis, start, end, step)
	c.Check(err)
	c.View(0, layout)
	c.OnBackward(func(c *tape.Call) {
		to, _ := array.RowMajor(c.Shape(0)...).SliceStep(axis, start, end, step)
		dx := c.InGradBlank(0)
		c.Math().Fill(dx, 0)
		c.Backend().Copy(backend.View{Data: dx, Layout: to}, backend.Contiguous(c.OutGrad(0), to.Shape...))
	})
	return (*Var)(c.End()[0])
}

// Select returns a view of one position along an axis, without that axis: x[:, index]
// for axis 1. A negative index counts from the end.
func (x *Var) Select(axis, index int) *Var {
	shape, axis := x.layout("Select").Shape, x.axis("Select", axis)
	if index < -shape[axis] || index >= shape[axis] {
		tape.Fail("Select", [][]int{shape}, "the index %d is outside axis %d", index, axis)
	}
	index = (index + shape[axis]) % shape[axis]
	return x.Slice(axis, index, index+1).Squeeze(axis)
}

// Expand returns a view that repeats x to a shape that it broadcasts to.
func (x *Var) Expand(shape ...int) *Var {
	from := x.layout("Expand")
	if slices.Equal(from.Shape, shape) {
		return x
	}
	layout, err := from.Expand(shape)
	check(err, "Expand", from.Shape, shape)
	c := begin("Expand", x)
	defer c.Close()
	c.View(0, layout)
	c.OnBackward(expandBackward)
	return end(c)
}

func expandBackward(c *tape.Call) {
	switch dy := c.OutGrad(0); dy.Len() {
	case c.Layout(0).Size():
		c.PassGrad(0)
	case 0:
		c.InGradZeroed(0)
	default:
		dx, add := c.InGrad(0)
		sumRepeats(c, dx, c.Shape(0), dy, c.OutShape(0), add)
	}
}

// sumRepeats sums values, which are not empty, into a shape that broadcasts to theirs.
// It takes each group of neighbouring repeated axes in turn, outermost first.
func sumRepeats(c *tape.Call, sums array.Buffer, to []int, values array.Buffer, from []int, add bool) {
	added := len(from) - len(to)
	for axis := 0; values.Len() > sums.Len(); axis++ {
		repeats := 1
		for ; axis < len(from) && (axis < added || to[axis-added] == 1); axis++ {
			repeats *= from[axis]
		}
		if values.Len() == sums.Len()*repeats {
			c.Math().SumMiddle(sums, values, repeats, array.Size(from[axis:]), add)
			return
		}
		if repeats > 1 {
			partial := c.Temp(c.DType(0), values.Len()/repeats)
			c.Math().SumMiddle(partial, values, repeats, array.Size(from[axis:]), false)
			values = partial
		}
	}
	c.Math().Scale(sums, values, 1, add)
}
