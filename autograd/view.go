package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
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
	tape.CopyStrided(c.Engine(), c.OutBuffer(c.DType(0), resolved...), array.RowMajor(from.Shape...), c.Memory(0), from)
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
	if c.View(0, layout); c.Recording() {
		inGradient, _ := arrange(array.RowMajor(c.Shape(0)...))
		onBackward(c, inGradient, permuteBackward[float32], permuteBackward[float64])
	}
	return end(c)
}

func permuteBackward[T float](c *tape.Call, to array.Layout) {
	if to.Contiguous() {
		c.PassGrad(0)
		return
	}
	dx, dy := tape.InGradBlank[T](c, 0), tape.OutGrad[T](c, 0)
	tape.CopyStrided(c.Engine(), array.Wrap(dx), to, array.Wrap(dy), array.RowMajor(to.Shape...))
}

// Slice returns a view of positions start to end, end excluded, along one axis.
func (x *Var) Slice(axis, start, end int) *Var {
	c := begin("Slice", x)
	defer c.Close()
	layout, err := c.Layout(0).Slice(axis, start, end)
	c.Check(err)
	c.View(0, layout)
	onBackward(c, span{x.axis("Slice", axis), start, end}, sliceBackward[float32], sliceBackward[float64])
	return (*Var)(c.End()[0])
}

// span is some positions of one axis.
type span struct{ axis, start, end int }

func sliceBackward[T float](c *tape.Call, s span) {
	shape, e := c.Shape(0), c.Engine()
	if s.end-s.start == shape[s.axis] {
		c.PassGrad(0)
		return
	}
	dy := tape.OutGrad[T](c, 0)
	dx, add := tape.InGrad[T](c, 0)
	inside, _ := array.RowMajor(shape...).Slice(s.axis, s.start, s.end)
	inner := array.Size(shape[s.axis+1:])
	row, before, taken := shape[s.axis]*inner, s.start*inner, (s.end-s.start)*inner
	switch {
	case add:
		addStrided(e, strided[T]{dx, inside}, dy)
	case row > tape.MoveGrain || taken < leastRun:
		kernel.Fill(e, dx, 0)
		tape.CopyStrided(e, array.Wrap(dx), inside, array.Wrap(dy), array.RowMajor(inside.Shape...))
	default: // One pass writes each row's zeros and its gradients.
		forRows(c, len(dx)/row, row, func(i int) {
			out := dx[i*row:][:row]
			clear(out[:before])
			copy(out[before:], dy[i*taken:][:taken])
			clear(out[before+taken:])
		})
	}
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
	onBackward(c, none{}, expandBackward[float32], expandBackward[float64])
	return end(c)
}

// expandBackward sums over each group of neighbouring repeated axes, outermost first.
func expandBackward[T float](c *tape.Call, _ none) {
	shape, size, rest := c.OutShape(0), c.Layout(0).Size(), tape.OutGrad[T](c, 0)
	switch len(rest) {
	case size:
		c.PassGrad(0)
		return
	case 0:
		tape.InGradZeroed[T](c, 0)
		return
	}
	added := len(shape) - len(c.Shape(0))
	for axis := 0; len(rest) > size; axis++ {
		repeats := 1
		for ; axis < len(shape) && (axis < added || c.Shape(0)[axis-added] == 1); axis++ {
			repeats *= shape[axis]
		}
		if repeats == 1 {
			continue
		}
		var sums []T
		var add bool
		if len(rest) == size*repeats {
			sums, add = tape.InGrad[T](c, 0)
		} else {
			sums = tape.Temp[T](c, len(rest)/repeats)
		}
		sumMiddle(c.Engine(), sums, rest, repeats, array.Size(shape[axis:]), add)
		rest = sums
	}
}
