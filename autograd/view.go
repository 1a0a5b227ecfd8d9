package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Reshape returns the same elements in another shape, of which one size may be
// -1. It copies only a view with gaps.
func (x *Var) Reshape(shape ...int) *Var {
	from := x.layout("Reshape")
	resolved, err := array.Reshaped(from.Size(), shape)
	check(err, "Reshape", from.Shape, shape)
	if from.Contiguous() {
		return (*Var)(x.inner().Alias("Reshape", from.Reshape(resolved), false))
	}
	c := begin("Reshape", x)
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
	return x.view("Permute", func(l array.Layout) (array.Layout, error) { return l.Permute(axes) })
}

// Transpose returns a view with two axes swapped.
func (x *Var) Transpose(a, b int) *Var {
	return x.view("Transpose", func(l array.Layout) (array.Layout, error) { return l.Transpose(a, b) })
}

// Slice returns a view of positions start to end, end excluded, along one axis.
func (x *Var) Slice(axis, start, end int) *Var {
	return x.view("Slice", func(l array.Layout) (array.Layout, error) { return l.Slice(axis, start, end) })
}

// Expand returns a view that repeats x to a shape that it broadcasts to.
func (x *Var) Expand(shape ...int) *Var {
	from := x.layout("Expand")
	if slices.Equal(from.Shape, shape) {
		return x
	}
	_, err := from.Expand(shape)
	check(err, "Expand", from.Shape, shape)
	return x.view("Expand", func(l array.Layout) (array.Layout, error) { return l.Expand(shape) })
}

// view applies arrange to x. Applied to x's gradient, it says where each element's gradient goes.
func (x *Var) view(name string, arrange func(array.Layout) (array.Layout, error)) *Var {
	c := begin(name, x)
	layout, err := arrange(c.Layout(0))
	c.Check(err)
	c.View(0, layout)
	if c.Recording() {
		inGradient, _ := arrange(array.RowMajor(c.Shape(0)...))
		onBackward(c, inGradient, viewBackward[float32], viewBackward[float64])
	}
	return end(c)
}

func viewBackward[T float](c *tape.Call, to array.Layout) {
	n := to.Size()
	if to.Contiguous() && n == c.Layout(0).Size() {
		c.PassGrad(0)
		return
	}
	addStrided(c.Engine(), tape.InGradZeroed[T](c, 0), to, tape.OutGrad[T](c, 0))
}

// addStrided adds src, in row-major order, to the elements of dst that to
// lists. Where to repeats an element, that element gets their sum.
func addStrided[T float](e *kernel.Engine, dst []T, to array.Layout, src []T) {
	walk := array.NewWalk(to, array.RowMajor(to.Shape...))
	step, serial := walk.Steps()[0], e.Serial()
	add := func(lo, hi int) {
		walk.Runs(lo, hi, func(at array.Offsets, n int) {
			run := src[at[1] : at[1]+n]
			switch step {
			case 0:
				dst[at[0]] += T(kernel.Sum(serial, run))
			case 1:
				kernel.Scale(serial, dst[at[0]:at[0]+n], run, 1, true)
			default:
				for i, v := range run {
					dst[at[0]+i*step] += v
				}
			}
		})
	}
	if slices.Contains(to.Strides, 0) {
		add(0, len(src)) // Repeated elements need one owner.
	} else {
		e.Split(len(src), 1<<14, add)
	}
}
