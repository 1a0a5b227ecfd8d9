package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// float is the constraint of the operations that have gradients.
type float = cpu.Float

// begin starts an operation; see package tape for how to write one.
func begin(name string, inputs ...*Var) *tape.Call {
	inner := make([]*tape.Var, 0, 4)
	for _, v := range inputs {
		inner = append(inner, v.inner())
	}
	return tape.Begin(name, inner...)
}

// end finishes an operation with one output.
func end(c *tape.Call) *Var { return (*Var)(c.End()[0]) }

// run runs an operation on floats that computes through the back end.
func run(name string, forward func(*tape.Call), inputs ...*Var) *Var {
	c := begin(name, inputs...)
	defer c.Close()
	if !c.DType(0).IsFloat() {
		c.Fail("the input is %v, and must be float32 or float64: Convert it", c.DType(0))
	}
	forward(c)
	return end(c)
}

// apply runs an operation with Go loops of its own: the instance that suits its first input.
func apply[A any](name string, args A, single, double func(*tape.Call, A), inputs ...*Var) *Var {
	return run(name, instance(args, single, double), inputs...)
}

func instance[A any](args A, single, double func(*tape.Call, A)) func(*tape.Call) {
	return func(c *tape.Call) {
		if c.DType(0) == array.Float32 {
			single(c, args)
		} else {
			double(c, args)
		}
	}
}

// applyAny is apply for an operation that also takes int32.
func applyAny[A any](name string, args A, single, double, integer func(*tape.Call, A), inputs ...*Var) *Var {
	inputs[0].layout(name)
	if inputs[0].inner().DType() != array.Int32 {
		return apply(name, args, single, double, inputs...)
	}
	c := begin(name, inputs...)
	defer c.Close()
	integer(c, args)
	return end(c)
}

// runExact is run for an operation that takes whole numbers to whole numbers.
// It serves int32 inputs in float64, which holds them exactly.
func runExact(name string, forward func(*tape.Call), inputs ...*Var) *Var {
	if slices.ContainsFunc(inputs, func(v *Var) bool { return v.present(name).DType() != array.Int32 }) {
		return run(name, forward, inputs...)
	}
	widened := make([]*Var, len(inputs))
	for i, v := range inputs {
		widened[i] = v.Convert(tensor.Float64)
	}
	return run(name, forward, widened...).Convert(tensor.Int32)
}

// applyExact is to apply as runExact is to run.
func applyExact[A any](name string, args A, single, double func(*tape.Call, A), inputs ...*Var) *Var {
	return runExact(name, instance(args, single, double), inputs...)
}

// onBackward gives a generic backward to an operation whose forward serves every element type.
func onBackward[A any](c *tape.Call, args A, single, double func(*tape.Call, A)) {
	c.OnBackward(instance(args, single, double))
}

// none is the arguments of an operation that has only inputs.
type none struct{}

func check(err error, op string, shapes ...[]int) {
	if err != nil {
		tape.Fail(op, shapes, "%v", err)
	}
}

// rowsOf splits input i into its last axis and all the others.
func rowsOf(c *tape.Call, i int) (leading []int, rows, cols int) {
	shape := c.Shape(i)
	if len(shape) == 0 {
		c.Fail("input %d needs at least one axis", i)
	}
	last := len(shape) - 1
	return shape[:last:last], array.Size(shape[:last]), shape[last]
}

// gradientRoom is memory for a kernel that writes input i's gradient whether or not it is needed.
func gradientRoom(c *tape.Call, i int) array.Buffer {
	if !c.NeedsGrad(i) {
		return c.Temp(c.DType(0), c.Layout(i).Size())
	}
	return c.InGradBlank(i)
}

// weightsOf returns input i, which has two axes, as the right operand of a product, without copying it.
func weightsOf(c *tape.Call, i int) backend.Matrix {
	v := c.Weights(i)
	return backend.Matrix{Data: v.Rest(), Rows: v.Shape[0], Cols: v.Shape[1], RowStride: v.Strides[0], ColStride: v.Strides[1]}
}
