package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// float is the constraint of the operations that have gradients.
type float = kernel.Float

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

// apply runs the instance of a generic operation that suits its first input.
func apply[A any](name string, args A, single, double func(*tape.Call, A), inputs ...*Var) *Var {
	c := begin(name, inputs...)
	defer c.Close()
	switch c.DType(0) {
	case array.Float32:
		single(c, args)
	case array.Float64:
		double(c, args)
	default:
		c.Fail("the input is %v, and must be float32 or float64: Convert it", c.DType(0))
	}
	return end(c)
}

// applyAny is apply for an operation that also takes int32.
func applyAny[A any](name string, args A, single, double, integer func(*tape.Call, A), inputs ...*Var) *Var {
	if inputs[0].layout(name); inputs[0].inner().DType() != array.Int32 {
		return apply(name, args, single, double, inputs...)
	}
	c := begin(name, inputs...)
	defer c.Close()
	integer(c, args)
	return end(c)
}

// applyExact is apply for an operation that takes whole numbers to whole numbers.
// It serves int32 inputs in float64, which holds them exactly.
func applyExact[A any](name string, args A, single, double func(*tape.Call, A), inputs ...*Var) *Var {
	if slices.ContainsFunc(inputs, func(v *Var) bool { return v.present(name).DType() != array.Int32 }) {
		return apply(name, args, single, double, inputs...)
	}
	widened := make([]*Var, len(inputs))
	for i, v := range inputs {
		widened[i] = v.Convert(tensor.Float64)
	}
	return apply(name, args, single, double, widened...).Convert(tensor.Int32)
}

// onBackward gives a generic backward to an operation whose forward serves every element type.
func onBackward[A any](c *tape.Call, args A, single, double func(*tape.Call, A)) {
	c.OnBackward(func(c *tape.Call) {
		if c.DType(0) == array.Float32 {
			single(c, args)
		} else {
			double(c, args)
		}
	})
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

// matrixOf returns input i, which has two axes, without copying it.
func matrixOf[T float](c *tape.Call, i int) kernel.Matrix[T] {
	data, l := tape.Strided[T](c, i)
	return kernel.Matrix[T]{
		Data: data[l.Offset:], Rows: l.Shape[0], Cols: l.Shape[1], RowStride: l.Strides[0], ColStride: l.Strides[1],
	}
}
