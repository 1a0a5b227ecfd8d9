package autograd

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Gather picks elements along an axis, as torch.gather does: for axis 1,
// out[i][j] = x[i][index[i][j]]. The int32 index has x's number of axes, and on
// the others is no larger. To pick whole rows, use [Var.Embedding].
func (x *Var) Gather(axis int, index *Var) *Var {
	return applyAny("Gather", axis, gather[float32], gather[float64], gather[int32], x, index)
}

func gather[T array.Element](c *tape.Call, axis int) {
	picks := readPicks(c, axis)
	x, y := tape.In[T](c, 0), tape.Out[T](c, c.Shape(1)...)
	picks.each(c, func(i, picked int) { y[i] = x[picked] })
	c.Keep(1)
	onBackward(c, picks, gatherBackward[float32], gatherBackward[float64])
}

func gatherBackward[T float](c *tape.Call, picks picks) {
	dy, dx := tape.OutGrad[T](c, 0), tape.InGradZeroed[T](c, 0)
	picks.each(c, func(i, picked int) { dx[picked] += dy[i] })
}

// ScatterAdd returns x with values added at the places that [Var.Gather] would
// pick: for axis 1, out[i][index[i][j]] += values[i][j]. values has index's shape.
func (x *Var) ScatterAdd(axis int, index, values *Var) *Var {
	return apply("ScatterAdd", axis, scatterAdd[float32], scatterAdd[float64], x, index, values)
}

func scatterAdd[T float](c *tape.Call, axis int) {
	picks := readPicks(c, axis)
	c.Layout(2) // They are not optional.
	c.WantShape(2, "the values", c.Shape(1)...)
	values, y := tape.In[T](c, 2), tape.Out[T](c, c.Shape(0)...)
	cpu.Copy(c.Engine(), y, tape.In[T](c, 0))
	picks.each(c, func(i, picked int) { y[picked] += values[i] })
	c.Keep(1)
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		if dValues, dy := tape.InGradBlank[T](c, 2), tape.OutGrad[T](c, 0); dValues != nil {
			picks.each(c, func(i, picked int) { dValues[i] = dy[picked] })
		}
	})
}

// picks says which element of input 0 each element of the index, input 1, names.
type picks struct {
	walk   array.Walk // over the index, and over input 0 with the axis held at 0
	stride int        // of the axis in input 0
}

func readPicks(c *tape.Call, axis int) picks {
	shape, indexShape := c.Shape(0), c.Shape(1)
	axis, err := array.Axis(axis, len(shape))
	c.Check(err)
	if len(indexShape) != len(shape) {
		c.Fail("the index must have as many axes as the input")
	}
	for other, size := range indexShape {
		if other != axis && size > shape[other] {
			c.Fail("the index is larger than the input on axis %d", other)
		}
	}
	for _, position := range tape.In[int32](c, 1) {
		if position < 0 || int(position) >= shape[axis] {
			c.Fail("the index %d is outside axis %d", position, axis)
		}
	}
	base := array.RowMajor(shape...)
	stride := base.Strides[axis]
	base.Shape, base.Strides[axis] = indexShape, 0
	return picks{array.NewWalk(array.RowMajor(indexShape...), base), stride}
}

// each visits the index in order, on one thread, so that repeated picks add up the same way every time.
func (p picks) each(c *tape.Call, visit func(i, picked int)) {
	index, step := tape.In[int32](c, 1), p.walk.Steps()[1]
	p.walk.Runs(0, len(index), func(at array.Offsets, n int) {
		for j := range n {
			visit(at[0]+j, at[1]+j*step+int(index[at[0]+j])*p.stride)
		}
	})
}
