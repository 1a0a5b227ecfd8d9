package device

import (
	"context"
	"errors"
	"hash/crc32"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// compareValues fails if replicas that hold the same elements were given other values, as by a seed for each.
// They would average the gradients of different models. It runs once, on the first elements of each parameter.
func (k *keeper) compareValues(ctx context.Context) error {
	if k.compared {
		return nil
	}
	group := k.worldGroup
	if k.plan.ShardedValues {
		group = k.sameShardGroup
	}
	const sampled = 64
	sample, sum := array.Wrap(make([]float32, sampled)), crc32.NewIEEE()
	for _, b := range k.buckets {
		for i, p := range b.Params {
			lo, hi := max(b.Offsets[i], b.values.lo), min(b.Offsets[i]+p.Len(), b.values.hi)
			if lo >= hi {
				continue
			}
			piece := sample.Range(0, min(hi-lo, sampled))
			if err := b.values.read(piece, lo); err != nil {
				return err
			}
			sum.Write(piece.Bytes())
		}
	}
	for _, p := range k.plan.Buffers {
		if values, err := p.Read(param.Values); err == nil { // One that has no values yet is reported where it is used.
			sum.Write(values.Range(0, min(p.Len(), sampled)).Bytes())
		}
	}
	own := int32(sum.Sum32())
	extremes := []int32{own, ^own} // The complement lets one Max find the minimum too.
	if err := group.allReduce(ctx, array.Wrap(extremes), Max); err != nil {
		return err
	}
	if extremes[0] != ^extremes[1] {
		return errors.New("the replicas' weights differ: give nn.Init the same seed on all of them, or load the same file")
	}
	k.compared = true
	return nil
}
