package autograd

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// Var is a value in a pass. It never changes: operations return new ones.
// Axes count from 0, or from the end if negative.
type Var opaqueVar

// opaqueVar keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueVar = tape.Var

func (x *Var) inner() *tape.Var { return (*tape.Var)(x) }

// present returns x, or fails in op's name if it is nil.
func (x *Var) present(op string) *tape.Var {
	if x == nil || x.inner().Tape() == nil {
		tape.Fail(op, nil, "an input is nil")
	}
	return x.inner()
}

// layout returns x's layout, or fails in op's name if x is nil or released.
func (x *Var) layout(op string) array.Layout {
	x.present(op).MustBeAlive(op)
	return x.inner().Layout()
}

// Tape returns the tape that x belongs to.
func (x *Var) Tape() *Tape { return (*Tape)(x.present("Tape").Tape()) }

// DType returns the element type.
func (x *Var) DType() tensor.DType { return tensor.DType(x.present("DType").DType()) }

// Shape returns the size of each axis.
func (x *Var) Shape() []int { return slices.Clone(x.present("Shape").Layout().Shape) }

// Dim returns the size of one axis.
func (x *Var) Dim(axis int) int { return x.present("Dim").Layout().Shape[x.axis("Dim", axis)] }

// axis resolves one of x's axes, or fails in op's name.
func (x *Var) axis(op string, axis int) int {
	shape := x.present(op).Layout().Shape
	axis, err := array.Axis(axis, len(shape))
	check(err, op, shape)
	return axis
}

// Tensor returns a copy of x, which outlives the pass.
func (x *Var) Tensor() *tensor.Tensor {
	return (*tensor.Tensor)(x.present("Tensor").Snapshot("Tensor"))
}

// String prints x as a tensor.
func (x *Var) String() string {
	if x == nil || x.inner().Tape() == nil {
		return "<nil>"
	}
	if !x.inner().Alive() {
		return fmt.Sprintf("%v%v (released)", x.DType(), x.Shape())
	}
	return x.Tensor().String()
}

// Scope runs fn on x as one block of the model, such as a transformer layer.
// When it ends, the values made inside are released, except the result and
// what backward needs; inference then takes the memory of about one block,
// beside the blocks' results. Blocks are also what gets recomputed or spilled,
// and module, which may be nil, names the block in a profile.
//
//	for _, block := range m.Blocks {
//		x = x.Scope(block, block.Forward)
//	}
//
// With [TapeOptions].Recompute, fn runs twice, under the rule of [Var.Recompute].
// A block with a second result, such as an auxiliary loss, returns both joined by [Concat].
func (x *Var) Scope(module any, fn func(*Var) *Var) *Var { return x.scope(module, fn, false) }

// Recompute is a [Var.Scope] that trades time for memory: it keeps only x and
// whatever else fn reads from outside, and backward runs fn a second time, with
// the same dropout masks. fn must compute the same thing both times, so it must
// not capture a variable that is assigned again later. Backward fails if it notices.
func (x *Var) Recompute(fn func(*Var) *Var) *Var { return x.scope(nil, fn, true) }

func (x *Var) scope(module any, fn func(*Var) *Var, recompute bool) *Var {
	if fn == nil {
		tape.Fail("Scope", nil, "the function is nil")
	}
	return (*Var)(tape.Scope(module, x.inner(), func(in *tape.Var) *tape.Var { return fn((*Var)(in)).inner() }, recompute))
}
