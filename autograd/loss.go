package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/core/tape"
)

// MeanSquaredError returns the mean of (x − targets)². The shapes must be equal.
func (x *Var) MeanSquaredError(targets *Var) *Var {
	sameShape("MeanSquaredError", x, targets)
	difference := x.Sub(targets)
	return difference.Mul(difference).Mean()
}

// BinaryCrossEntropyWithLogits returns the mean cross-entropy of the logits x against
// targets from 0 to 1 of the same shape.
func (x *Var) BinaryCrossEntropyWithLogits(targets *Var) *Var {
	sameShape("BinaryCrossEntropyWithLogits", x, targets)
	return x.Softplus().Sub(x.Mul(targets)).Mean()
}

// sameShape refuses to broadcast: [n 1] against [n] would give a loss that is wrong without a sign.
func sameShape(op string, x, targets *Var) {
	a, b := x.layout(op).Shape, targets.layout(op).Shape
	if !slices.Equal(a, b) || x.DType() != targets.DType() {
		tape.Fail(op, [][]int{a, b}, "the targets must have the input's shape, and its type %v", x.DType())
	}
}
