package autograd

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// Var is a value in a pass. It never changes: operations return new ones.
// Axes count from 0, or from the end if negative.
type Var tape.Var

func (x *Var) inner() *tape.Var { return (*tape.Var)(x) }

// layout returns x's layout, or fails in op's name if x is nil.
func (x *Var) layout(op string) array.Layout {
	if x == nil {
		tape.Fail(op, nil, "an input is nil")
	}
	return x.inner().Layout()
}

// Tape returns the tape that x belongs to.
func (x *Var) Tape() *Tape {
	x.layout("Tape")
	return (*Tape)(x.inner().Tape())
}

// DType returns the element type.
func (x *Var) DType() tensor.DType {
	x.layout("DType")
	return tensor.DType(x.inner().DType())
}

// Shape returns the size of each axis.
func (x *Var) Shape() []int { return slices.Clone(x.layout("Shape").Shape) }

// Dim returns the size of one axis.
func (x *Var) Dim(axis int) int { return x.layout("Dim").Shape[x.axis("Dim", axis)] }

// axis resolves one of x's axes, or fails in op's name.
func (x *Var) axis(op string, axis int) int {
	shape := x.layout(op).Shape
	axis, err := array.Axis(axis, len(shape))
	check(err, op, shape)
	return axis
}

// Tensor returns a copy of x, which outlives the pass.
func (x *Var) Tensor() *tensor.Tensor {
	x.layout("Tensor")
	return (*tensor.Tensor)(x.inner().Snapshot("Tensor"))
}

// String prints x as a tensor.
func (x *Var) String() string {
	if x == nil {
		return "<nil>"
	}
	if !x.inner().Alive() {
		return fmt.Sprintf("%v%v (released)", x.DType(), x.Shape())
	}
	return x.Tensor().String()
}

// Scope runs fn on x as one block of the model, such as a transformer layer.
// When it ends, the values made inside are released, except the result and
// what backward needs; inference then takes the memory of about one block.
// Blocks are also what gets recomputed or spilled, and module, which may be
// nil, names the block in a profile.
//
//	for _, block := range m.Blocks {
//		x = x.Scope(block, block.Forward)
//	}
func (x *Var) Scope(module any, fn func(*Var) *Var) *Var { return x.scope(module, fn, false) }

// Recompute is a [Var.Scope] that trades time for memory: it keeps only x and
// whatever else fn reads from outside, and backward runs fn a second time, with
// the same dropout masks. fn must compute the same thing both times, so it must
// not capture a variable that is assigned again later.
func (x *Var) Recompute(fn func(*Var) *Var) *Var { return x.scope(nil, fn, true) }

func (x *Var) scope(module any, fn func(*Var) *Var, recompute bool) *Var {
	return (*Var)(tape.Scope(module, x.inner(), func(in *tape.Var) *tape.Var { return fn((*Var)(in)).inner() }, recompute))
}
