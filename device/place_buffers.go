package device

import (
	"context"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// shareBuffers makes the buffers that passes have changed on any replica the same on all:
// their mean, or for a count the largest. The others, which may be large, are not sent.
func (k *keeper) shareBuffers(ctx context.Context) error {
	buffers := k.plan.Buffers
	if len(buffers) == 0 {
		return nil
	}
	changed := make([]int32, len(buffers))
	for i, p := range buffers {
		if p.Revisions() != k.sharedRevisions[i] {
			changed[i] = 1
		}
	}
	if err := k.worldGroup.allReduce(ctx, array.Wrap(changed), Max); err != nil {
		return err
	}
	var floats, counts []*param.Param
	for i, p := range buffers {
		switch {
		case changed[i] == 0:
		case p.DType().IsFloat():
			floats = append(floats, p)
		default:
			counts = append(counts, p)
		}
	}
	if err := k.combineBuffers(ctx, floats, Sum, float64(k.replicas)); err != nil {
		return err
	}
	if err := k.combineBuffers(ctx, counts, Max, 1); err != nil {
		return err
	}
	for i, p := range buffers {
		k.sharedRevisions[i] = p.Revisions()
	}
	return nil
}

// combineBuffers reduces in float64, in which the mean of equal float32 values is exact.
func (k *keeper) combineBuffers(ctx context.Context, buffers []*param.Param, reduction Reduction, divisor float64) error {
	if len(buffers) == 0 {
		return nil
	}
	var all []float64
	for _, p := range buffers {
		values, err := p.Read(param.Values)
		if err != nil {
			return err
		}
		all = slices.Grow(all, p.Len())[:len(all)+p.Len()]
		array.Convert(array.Wrap(all[len(all)-p.Len():]), values)
	}
	if err := k.worldGroup.allReduce(ctx, array.Wrap(all), reduction); err != nil {
		return err
	}
	for _, p := range buffers {
		err := p.Revise(func(values []float64) {
			for i := range values {
				values[i] = all[i] / divisor
			}
		})
		if err != nil {
			return err
		}
		all = all[p.Len():]
	}
	return nil
}
