package device

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
)

// batch is parts of one bucket that an optimizer sees together.
type batch struct {
	bucket *bucket
	parts  []param.Part
	ranges [][2]int // of each part, in the bucket
	size   int
	last   bool // of its bucket

	staging []array.Buffer
	loaded  *job
}

// batches cuts this replica's share of the parameters, into chunks where the disk is involved.
func (k *keeper) batches(params []*param.Param, updating bool) []*batch {
	chosen := make(map[*param.Param]bool, len(params))
	for _, p := range params {
		chosen[p] = true
	}
	var all []*batch
	for _, b := range k.buckets {
		limit, involved := b.Len, false
		if b.GradientOnDisk || updating && (b.ValuesOnDisk || b.StateOnDisk) {
			limit = placeplan.Chunk
		}
		current := &batch{bucket: b}
		for _, p := range b.Params {
			involved = involved || chosen[p]
			loc := k.locations[p]
			for lo, hi := max(loc.lo, b.lo), min(loc.hi, b.hi); chosen[p] && lo < hi; lo += limit {
				n := min(limit, hi-lo)
				if current.size+n > limit {
					all, current = append(all, current), &batch{bucket: b}
				}
				current.parts, current.ranges = append(current.parts, param.Part{Param: p}), append(current.ranges, [2]int{lo, lo + n})
				current.size += n
			}
		}
		current.last = true
		if involved {
			all = append(all, current)
		}
	}
	return all
}

// prepare points the parts at their memory, and starts reading what is on disk.
func (k *keeper) prepare(t *batch, updating bool) {
	var reads []func() error
	attach := func(slot param.Slot, set func(part *param.Part, buffer array.Buffer)) {
		s := t.bucket.storageOf(slot)
		var rest array.Buffer
		if s.file != nil {
			rest = k.borrow(placeplan.Chunk)
			t.staging = append(t.staging, rest)
		}
		for i, r := range t.ranges {
			if s.file == nil {
				set(&t.parts[i], s.view(r[0], r[1]))
				continue
			}
			buffer := rest.Range(0, r[1]-r[0])
			rest = rest.Range(buffer.Len(), rest.Len())
			set(&t.parts[i], buffer)
			reads = append(reads, func() error { return s.read(buffer, r[0]) })
		}
	}
	attach(param.Gradient, func(part *param.Part, buffer array.Buffer) { part.Gradient = buffer })
	if updating && len(t.parts) > 0 {
		attach(param.Values, func(part *param.Part, buffer array.Buffer) { part.Values = buffer })
		for i := range t.parts[0].Param.States() {
			attach(param.State(i), func(part *param.Part, buffer array.Buffer) { part.State = append(part.State, buffer) })
		}
	}
	for _, read := range reads {
		t.loaded = k.fetches.add(read)
	}
}

// store writes an updated batch back, and after a bucket's last batch all-gathers its new values.
func (k *keeper) store(t *batch) error {
	b := t.bucket
	for i, part := range t.parts {
		if err := b.values.write(part.Values, t.ranges[i][0]); err != nil {
			return err
		}
		for s, state := range part.State {
			if err := b.state[s].write(state, t.ranges[i][0]); err != nil {
				return err
			}
		}
	}
	if !t.last || k.plan.Shards == 1 || b.values.sharded {
		return nil
	}
	return k.modifyWhole(&b.values, func(all array.Buffer) error { return k.reduceGroup.allGather(context.Background(), all) })
}

// forEachBatch calls visit on each batch, while the next is read and the one before is written.
func (k *keeper) forEachBatch(params []*param.Param, updating bool, visit func([]param.Part)) error {
	if k.broken != nil {
		return k.broken
	}
	batches := k.batches(params, updating)
	var stored *job
	for i, t := range batches {
		if i == 0 {
			k.prepare(t, updating)
		}
		if i+1 < len(batches) {
			k.prepare(batches[i+1], updating)
		}
		if t.loaded.wait() != nil {
			break
		}
		visit(t.parts)
		if len(t.staging) > 0 && stored.wait() != nil {
			break
		}
		stored = k.stores.addWithCleanup(func() error {
			if updating {
				return k.store(t)
			}
			return nil
		}, func() { k.releaseStaging(t) })
	}
	err := k.drain()
	for _, t := range batches { // After a failure, some still hold staging buffers.
		k.releaseStaging(t)
	}
	return err
}

func (k *keeper) releaseStaging(t *batch) {
	for _, buffer := range t.staging {
		k.recycle(buffer)
	}
	t.staging = nil
}

// Gradients implements param.Keeper.
func (k *keeper) Gradients(params []*param.Param, visit func([]param.Part)) error {
	return k.forEachBatch(params, false, visit)
}

// Update implements param.Keeper.
func (k *keeper) Update(params []*param.Param, visit func([]param.Part)) error {
	err := k.forEachBatch(params, true, visit)
	if err != nil && k.broken == nil {
		k.broken = fmt.Errorf("an update failed halfway, so the model can be neither used nor saved: %w", err)
	}
	return err
}

// Total implements param.Keeper.
func (k *keeper) Total(x float64) (float64, error) {
	total := []float64{x}
	if k.plan.Shards == 1 {
		return x, nil
	}
	err := k.gatherGroup.allReduce(context.Background(), array.Wrap(total), Sum)
	return total[0], err
}
