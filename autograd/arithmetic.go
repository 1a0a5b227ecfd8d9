package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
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
	return runExact("Add", add, x, y)
}

func add(c *tape.Call) {
	combine(c, backend.Add)
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		c.PassGrad(1)
	})
}

// combine makes an output from inputs 0 and 1, which have one shape.
func combine(c *tape.Call, op backend.Binary) {
	x, y := c.Strided(0), c.Strided(1)
	c.Math().Combine(op, c.Out(c.Shape(0)...), x, y, false)
}

// scaleGrad adds that multiple of values to the gradient of input i, if it needs one.
func scaleGrad(c *tape.Call, i int, values array.Buffer, factor float64) {
	dx, add := c.InGrad(i)
	if dx.Len() > 0 {
		c.Math().Scale(dx, values, factor, add)
	}
}

// Mul returns x × y, element by element. The shapes broadcast.
func (x *Var) Mul(y *Var) *Var {
	x, y = operands("Mul", x, y)
	return runExact("Mul", mul, x, y)
}

func mul(c *tape.Call) {
	combine(c, backend.Mul)
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		dz := backend.Contiguous(c.OutGrad(0), c.Shape(0)...)
		for i := range 2 {
			if c.NeedsGrad(i) {
				dx, add := c.InGrad(i)
				c.Math().Combine(backend.Mul, dx, dz, c.Strided(1-i), add)
			}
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
	return run("Scale", func(c *tape.Call) { scale(c, factor) }, x)
}

func scale(c *tape.Call, factor float64) {
	c.Math().Scale(c.Out(c.Shape(0)...), c.In(0), factor, false)
	c.OnBackward(func(c *tape.Call) { scaleGrad(c, 0, c.OutGrad(0), factor) })
}

// Neg returns −x.
func (x *Var) Neg() *Var { return runExact("Neg", func(c *tape.Call) { scale(c, -1) }, x) }

// Sub returns x − y. The shapes broadcast.
func (x *Var) Sub(y *Var) *Var {
	x, y = operands("Sub", x, y)
	return runExact("Sub", sub, x, y)
}

func sub(c *tape.Call) {
	combine(c, backend.Sub)
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		scaleGrad(c, 1, c.OutGrad(0), -1)
	})
}

// Div returns x ÷ y, element by element. The shapes broadcast.
func (x *Var) Div(y *Var) *Var {
	x, y = operands("Div", x, y)
	return run("Div", div, x, y)
}

func div(c *tape.Call) {
	combine(c, backend.Div)
	c.Keep(1)
	if c.NeedsGrad(1) {
		c.KeepOutput(0)
	}
	c.OnBackward(func(c *tape.Call) {
		view := func(data array.Buffer) backend.View { return backend.Contiguous(data, c.Shape(0)...) }
		quotient := c.Temp(c.DType(0), c.Layout(0).Size())
		c.Math().Combine(backend.Div, quotient, view(c.OutGrad(0)), c.Strided(1), false)
		scaleGrad(c, 0, quotient, 1)
		if c.NeedsGrad(1) {
			c.Math().Combine(backend.Mul, quotient, view(quotient), view(c.Output(0)), false)
			scaleGrad(c, 1, quotient, -1)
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
	x.layout("Convert")
	if dtype == x.DType() {
		return x
	}
	c := begin("Convert", x)
	defer c.Close()
	if dtype != tensor.Int32 && !array.DType(dtype).IsFloat() {
		c.Fail("%v is not an element type", dtype)
	}
	tape.Converted(c, array.DType(dtype))
	c.OnBackward(func(c *tape.Call) {
		if dtype == tensor.Float64 {
			array.Convert(array.Wrap(tape.InGradBlank[float32](c, 0)), array.Wrap(tape.OutGrad[float64](c, 0)))
		} else {
			array.Convert(array.Wrap(tape.InGradBlank[float64](c, 0)), array.Wrap(tape.OutGrad[float32](c, 0)))
		}
	})
	return end(c)
}
