package device

import (
	"context"
	"errors"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// reducing reports whether this pass combines the replicas' gradients.
func (k *keeper) reducing() bool { return k.replicas > 1 && (!k.hold || k.plan.ShardedGradient) }

func (b *bucket) hasGradient() bool { return slices.ContainsFunc(b.Params, (*param.Param).HasGrad) }
func (b *bucket) trainable() bool   { return slices.ContainsFunc(b.Params, (*param.Param).Trainable) }

// BeginBackward implements param.Keeper.
func (k *keeper) BeginBackward(expected []*param.Param) error {
	k.reverse()
	for _, b := range k.buckets {
		if b.scattered && b.hasGradient() {
			ctx := k.ctx
			// Backward adds to the whole gradient, so gather the other shards first.
			if err := k.stores.add(func() error {
				return k.modifyWhole(&b.gradient, func(all array.Buffer) error { return k.reduceGroup.allGather(ctx, all) })
			}).wait(); err != nil {
				return err
			}
		}
		b.scattered = false
		for i, p := range b.Params {
			b.written[i] = p.HasGrad() && !b.gradient.sharded
		}
	}
	for _, p := range expected {
		k.locations[p].bucket.pending++
	}
	return k.flushFinished()
}

// openGradient makes a bucket's whole gradient ready to be added to.
func (k *keeper) openGradient(b *bucket) error {
	switch {
	case b.work.DType() != 0:
		return nil
	case b.gradient.direct():
		b.work = b.gradient.memory
		return nil
	}
	// To bound memory, at most one gradient is being flushed while another is computed.
	if err := k.prevFlush.wait(); err != nil {
		return err
	}
	b.work = k.borrow(b.Len)
	if slices.Contains(b.written, true) {
		return b.gradient.read(b.work, 0)
	}
	return nil
}

// Gradient implements param.Keeper.
func (k *keeper) Gradient(p *param.Param) (gradient array.Buffer, add bool, err error) {
	loc := k.locations[p]
	b := loc.bucket
	if err := k.openGradient(b); err != nil {
		return array.Buffer{}, false, err
	}
	add, b.written[loc.index] = b.written[loc.index], true
	return b.work.Range(loc.lo, loc.hi), add, nil
}

// GradientDone implements param.Keeper.
func (k *keeper) GradientDone(p *param.Param) error {
	k.locations[p].bucket.pending--
	return k.flushFinished()
}

// flushFinished flushes the buckets that are done, in an order that is the
// same on every replica: the last block first, and the root last.
func (k *keeper) flushFinished() error {
	for ; k.flushed < len(k.buckets); k.flushed++ {
		b := k.buckets[len(k.buckets)-1-k.flushed]
		// The other replicas gather a block before they reduce it, so this one must join that gather first.
		if b.pending > 0 || b.values.sharded && b != k.root() && k.position(b) >= k.requested {
			break
		}
		if err := k.flushGradient(k.ctx, b, k.reducing()); err != nil {
			return err
		}
	}
	return nil
}

// flushGradient reduces a bucket's gradient if asked, and writes it to its storage, in the background.
func (k *keeper) flushGradient(ctx context.Context, b *bucket, reduce bool) error {
	reduce = reduce && b.trainable()
	if !reduce && b.work.DType() == 0 {
		return nil
	}
	if err := k.openGradient(b); err != nil {
		return err
	}
	work := b.work
	b.work, b.scattered = array.Buffer{}, reduce && k.plan.Shards > 1 && !b.gradient.sharded
	if b.gradient.direct() && !reduce {
		return nil
	}
	flush := k.stores.addWithCleanup(func() error {
		if reduce {
			if err := k.reduce(ctx, b, work); err != nil {
				return err
			}
		}
		if b.gradient.sharded {
			return k.addToShard(b, work)
		}
		return b.gradient.write(work, 0)
	}, func() { k.releaseWork(b, work) })
	if !b.gradient.direct() {
		k.prevFlush, k.lastFlush = k.lastFlush, flush
	}
	return nil
}

func (k *keeper) releaseWork(b *bucket, work array.Buffer) {
	if work.DType() != 0 && !b.gradient.direct() {
		k.recycle(work)
	}
}

// reduce leaves the replicas' mean in this replica's share of work.
func (k *keeper) reduce(ctx context.Context, b *bucket, work array.Buffer) error {
	for i, p := range b.Params {
		lo, hi := b.Offsets[i], b.Len
		if i+1 < len(b.Offsets) {
			hi = b.Offsets[i+1]
		}
		if b.written[i] {
			lo += p.Len() // only the padding
		}
		k.math.Fill(work.Range(lo, hi), 0)
	}
	if err := k.reduceGroup.reduceScatter(ctx, work, Sum); err != nil {
		return err
	}
	own := work.Range(b.lo, b.hi)
	if err := k.sameShardGroup.allReduce(ctx, own, Sum); err != nil {
		return err
	}
	k.math.Scale(own, own, 1/float64(k.replicas), false)
	return nil
}

// addToShard adds this replica's share of work to what earlier passes left.
func (k *keeper) addToShard(b *bucket, work array.Buffer) error {
	for _, p := range b.Params {
		loc := k.locations[p]
		err := chunks(k.on, &b.gradient, max(loc.lo, b.lo), min(loc.hi, b.hi), func(lo int, piece array.Buffer) error {
			if p.HasGrad() {
				if err := b.gradient.read(piece, lo); err != nil {
					return err
				}
			}
			k.math.Scale(piece, work.Range(lo, lo+piece.Len()), 1, p.HasGrad())
			return b.gradient.write(piece, lo)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// markGradients marks the parameters that have a gradient here or, after a reduction, on any replica.
func (k *keeper) markGradients(ctx context.Context, reduced bool) error {
	flags := make([]int32, 0, len(k.locations))
	for _, b := range k.buckets {
		for i, p := range b.Params {
			var flag int32
			if b.written[i] || p.HasGrad() {
				flag = 1
			}
			flags = append(flags, flag)
		}
	}
	k.unreduced = k.replicas > 1 && !reduced
	if reduced {
		err := k.shareBuffers(ctx)
		if err == nil {
			err = k.compareValues(ctx)
		}
		if err != nil {
			k.failJob(err)
			return err
		}
		if err := k.worldGroup.allReduce(ctx, array.Wrap(flags), Max); err != nil {
			return err
		}
	}
	for _, b := range k.buckets {
		for _, p := range b.Params {
			p.SetHasGrad(flags[0] == 1)
			flags = flags[1:]
		}
	}
	return nil
}

// Settle implements param.Keeper. It has work only if the last pass was held.
func (k *keeper) Settle() error {
	if k.broken != nil || !k.unreduced {
		return k.broken
	}
	if k.inPass.Swap(true) {
		return errors.New("gradients that are held back can't be read or stepped with during a pass")
	}
	k.pass = pass{ctx: context.Background(), training: true}
	var err error
	for _, b := range slices.Backward(k.buckets) {
		for i, p := range b.Params {
			b.written[i] = p.HasGrad()
		}
		err = k.flushGradient(k.ctx, b, true)
		if err != nil {
			break
		}
	}
	return k.finish(err, true)
}

// DiscardGradients implements param.Keeper.
func (k *keeper) DiscardGradients() {
	k.unreduced = false
	for p := range k.locations {
		p.SetHasGrad(false)
	}
}
