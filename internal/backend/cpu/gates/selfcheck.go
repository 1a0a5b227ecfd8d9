package gates

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// selfCheck runs steps that use every kernel of k beside the portable ones.
func selfCheck(k kernels[float32]) error {
	portable, err := simd.Select(simd.Portable)
	if err != nil {
		return err
	}
	const width = 53 // a pair of the widest vectors, a single one and a part
	for _, config := range []Config{{width, true, Sigmoid, Tanh}, {width, false, Sigmoid, Tanh}, {width, true, HardSigmoid, HardSigmoid}} {
		got := probe(newCell(config, &portable.Loops, k))
		for i, want := range probe(newCell(config, &portable.Loops, portableKernels[float32]())) {
			if !(math.Abs(float64(got[i]-want)) <= 1e-4*(1+math.Abs(float64(want)))) {
				return fmt.Errorf("a step gave %v for %v", got[i], want)
			}
		}
	}
	return nil
}

// probe returns all the results of one step, forward and backward, on fixed values.
func probe[T simd.Float](c Cell[T]) []T {
	n := c.Width
	values := make([]T, (Slots+4)*n)
	for i := range values {
		values[i] = T(i*i%47-23) / 8
	}
	row, rest := values[:Slots*n], values[Slots*n:]
	h, carry, m, next := rest[:n], rest[n:2*n], rest[2*n:3*n], rest[3*n:]
	c = c.WithScratch(make([]T, ScratchSlots*n))
	if !c.ResetAfter {
		c.Reset(row, h)
	}
	c.Blend(next, row, h, 0.75)
	dKeep := c.BlendGrad(carry, row, h, 0.75)
	if !c.ResetAfter {
		c.ResetGrad(carry, row, m, h)
	}
	return slices.Concat(values, []T{dKeep})
}
