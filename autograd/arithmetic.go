package autograd

import (
	"math"

	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/kernel/simd"
	"github.com/gradus-ml/gradus/internal/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// operands is broadcast for two values that must have one element type.
func operands(op string, x, y *Var) (*Var, *Var) {
	a, b := x.layout(op).Shape, y.layout(op).Shape
	if x.DType() != y.DType() {
		tape.Fail(op, [][]int{a, b}, "the types %v and %v differ: Convert one", x.DType(), y.DType())
	}
	return broadcast(op, x, y)
}

// broadcast expands x and y to their common shape.
func broadcast(op string, x, y *Var) (*Var, *Var) {
	a, b := x.layout(op).Shape, y.layout(op).Shape
	if x.inner().Tape() != y.inner().Tape() {
		tape.Fail(op, [][]int{a, b}, "the inputs come from different tapes")
	}
	if slices.Equal(a, b) {
		return x, y
	}
	shape, err := array.Broadcast(a, b)
	check(err, op, a, b)
	return x.Expand(shape...), y.Expand(shape...)
}

// Add returns x + y. The shapes broadcast, as in NumPy. Like Sub, Mul and Neg it
// takes int32 too, and fails if the result doesn't fit.
func (x *Var) Add(y *Var) *Var {
	x, y = operands("Add", x, y)
	return applyExact("Add", none{}, add[float32], add[float64], x, y)
}

func add[T float](c *tape.Call, _ none) {
	zipInputs(c, (*simd.Loops[T]).Add)
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		c.PassGrad(1)
	})
}

// Mul returns x × y, element by element. The shapes broadcast.
func (x *Var) Mul(y *Var) *Var {
	x, y = operands("Mul", x, y)
	return applyExact("Mul", none{}, mul[float32], mul[float64], x, y)
}

func mul[T float](c *tape.Call, _ none) {
	zipInputs(c, (*simd.Loops[T]).Mul)
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		dz := gaplessOf(tape.OutGrad[T](c, 0), c.Shape(0))
		for i := range 2 {
			if !c.NeedsGrad(i) {
				continue
			}
			other, loop := runsOf[T](c, 1-i), (*simd.Loops[T]).Mul
			var dx []T
			if other.repeats() {
				dx = tape.InGradBlank[T](c, i) // zip needs it as scratch.
			} else if gradient, add := tape.InGrad[T](c, i); add {
				dx, loop = gradient, (*simd.Loops[T]).MulAdd
			} else {
				dx = gradient
			}
			zip(c.Engine(), loop, dx, dz, other)
		}
	})
}

// keepOthers keeps each factor of a product only if the other needs a gradient.
func keepOthers(c *tape.Call) {
	for i := range 2 {
		if c.NeedsGrad(i) {
			c.Keep(1 - i)
		}
	}
}

// Scale returns x × factor.
func (x *Var) Scale(factor float64) *Var {
	return apply("Scale", factor, scale[float32], scale[float64], x)
}

func scale[T float](c *tape.Call, factor float64) {
	kernel.Scale(c.Engine(), tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), T(factor), false)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		kernel.Scale(c.Engine(), dx, tape.OutGrad[T](c, 0), T(factor), add)
	})
}

// Neg returns −x.
func (x *Var) Neg() *Var { return applyExact("Neg", -1.0, scale[float32], scale[float64], x) }

// Sub returns x − y. The shapes broadcast.
func (x *Var) Sub(y *Var) *Var {
	x, y = operands("Sub", x, y)
	return applyExact("Sub", none{}, sub[float32], sub[float64], x, y)
}

func sub[T float](c *tape.Call, _ none) {
	zipInputs(c, (*simd.Loops[T]).Sub)
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		if dy, add := tape.InGrad[T](c, 1); dy != nil {
			kernel.Scale(c.Engine(), dy, tape.OutGrad[T](c, 0), -1, add)
		}
	})
}

// Div returns x ÷ y, element by element. The shapes broadcast.
func (x *Var) Div(y *Var) *Var {
	x, y = operands("Div", x, y)
	return apply("Div", none{}, div[float32], div[float64], x, y)
}

func div[T float](c *tape.Call, _ none) {
	zipInputs(c, (*simd.Loops[T]).Div)
	if c.Keep(1); c.NeedsGrad(1) {
		c.KeepOutput(0)
	}
	c.OnBackward(func(c *tape.Call) {
		e, dz := c.Engine(), tape.OutGrad[T](c, 0)
		quotient := tape.Temp[T](c, len(dz))
		zip(e, (*simd.Loops[T]).Div, quotient, gaplessOf(dz, c.Shape(0)), runsOf[T](c, 1))
		if dx, add := tape.InGrad[T](c, 0); dx != nil {
			kernel.Scale(e, dx, quotient, 1, add)
		}
		if dy, add := tape.InGrad[T](c, 1); dy != nil {
			kernel.Mul(e, quotient, quotient, tape.Output[T](c, 0))
			kernel.Scale(e, dy, quotient, -1, add)
		}
	})
}

// Constant returns a single number of x's type and tape, for use beside it:
// x.Add(x.Constant(1)), or x.Greater(x.Constant(0)). Beside int32 it must be a whole number.
func (x *Var) Constant(value float64) *Var {
	if x.DType() == tensor.Int32 && (value != math.Trunc(value) || value < math.MinInt32 || value > math.MaxInt32) {
		tape.Fail("Constant", [][]int{x.Shape()}, "%v is not an int32: Convert the value beside it to a float type first", value)
	}
	return x.Tape().Input(tensor.Scalar(value).Convert(x.DType()))
}

// Convert returns x in another element type. Floats become integers by
// truncation, and it fails on one that doesn't fit. The gradient flows only between float types.
func (x *Var) Convert(dtype tensor.DType) *Var {
	if x.layout("Convert"); dtype == x.DType() {
		return x
	}
	c := begin("Convert", x)
	defer c.Close()
	if dtype != tensor.Int32 && !array.DType(dtype).IsFloat() {
		c.Fail("%v is not an element type", dtype)
	}
	values := c.InBuffer(0)
	c.Check(values.Fits(array.DType(dtype)))
	array.Convert(c.OutBuffer(array.DType(dtype), c.Shape(0)...), values)
	c.OnBackward(func(c *tape.Call) {
		if dtype == tensor.Float64 {
			array.Convert(array.Wrap(tape.InGradBlank[float32](c, 0)), array.Wrap(tape.OutGrad[float64](c, 0)))
		} else {
			array.Convert(array.Wrap(tape.InGradBlank[float64](c, 0)), array.Wrap(tape.OutGrad[float32](c, 0)))
		}
	})
	return end(c)
}
