package tape

import (
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/param"
)

// blend is a change to a buffer that waits for the end of its pass.
type blend struct {
	buffer       *param.Param
	keep, weight float64
	values       []float64
}

// Blend sets a buffer to keep·buffer + weight·values, once this training pass has succeeded.
// It does nothing to a frozen one, or when a function is run again by backward.
func (c *Call) Blend(buffer *param.Param, keep, weight float64, values []float64) {
	if buffer.Version() == 0 {
		Stop(param.ErrNoValues)
	}
	if t := c.tape; t.training && !t.reversing && !t.options.KeepBuffers && !buffer.Frozen() {
		t.blends = append(t.blends, blend{buffer, keep, weight, slices.Clone(values)})
	}
}

// blendBuffers applies the pass's changes in order, and returns how to take them back.
// As with gradients, one value that is not finite drops them all: it would stay in a running average for good.
func (t *Tape) blendBuffers() (undo []func(), err error) {
	for _, b := range t.blends {
		if slices.ContainsFunc(b.values, func(value float64) bool { return !(math.Abs(b.weight*value) <= math.MaxFloat32) }) {
			return nil, nil
		}
	}
	for _, b := range t.blends {
		undo = append(undo, b.buffer.Mark())
		err := b.buffer.Revise(func(values []float64) {
			for i, value := range b.values {
				values[i] = float64(b.keep*values[i]) + float64(b.weight*value) // never fused, on any processor
			}
		})
		if err != nil {
			return undo, err
		}
	}
	return undo, nil
}
