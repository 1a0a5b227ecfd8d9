package device

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// pass is the keeper's state from BeginPass to EndPass.
//
// Blocks are fetched in a fixed order: first to last in forward, and last to first
// in backward. A replica that skips a block still joins its gather, so that all
// make the same collectives in the same order.
type pass struct {
	ctx      context.Context
	training bool
	backward bool

	requested int       // how many blocks of this direction have been fetched or skipped
	current   *bucket   // the block in use
	resident  []*bucket // the blocks that are fetched, or being fetched

	flushed   int  // how many buckets' gradients have been queued for flushing
	lastFlush *job // the flush of the newest gradient in a pool buffer
	prevFlush *job // and of the one before

	keptBytes, stashedBytes int64
	stashes                 []stashWrite
}

// fetch is a bucket's whole values, once its job is done.
type fetch struct {
	values array.Buffer
	job    *job
}

func (k *keeper) root() *bucket     { return k.buckets[0] }
func (k *keeper) blocks() []*bucket { return k.buckets[1:] }

// position returns a block's index in this direction's fetch order.
func (k *keeper) position(b *bucket) int {
	if k.backward {
		return len(k.blocks()) - 1 - b.block
	}
	return b.block
}

// blockAt is the inverse of position.
func (k *keeper) blockAt(position int) *bucket {
	if k.backward {
		return k.blocks()[len(k.blocks())-1-position]
	}
	return k.blocks()[position]
}

// BeginPass implements param.Keeper.
func (k *keeper) BeginPass(ctx context.Context, training bool) error {
	if k.broken != nil {
		return k.broken
	}
	if training {
		if err := k.checkBase(); err != nil {
			return err
		}
	}
	if k.inPass.Swap(true) {
		return errors.New("a placed module serves one pass at a time")
	}
	k.pass = pass{ctx: ctx, training: training}
	k.fetch(k.root())
	k.advance(-1)
	return nil
}

// load reads all of a bucket's values, gathering them if they are sharded.
func (k *keeper) load(ctx context.Context, b *bucket, values array.Buffer) error {
	s := &b.values
	if err := s.read(values.Range(s.lo, s.hi), s.lo); err != nil || !s.sharded {
		return err
	}
	return k.gatherGroup.allGather(ctx, values)
}

func (k *keeper) fetch(b *bucket) {
	if b.fetched != nil || b.values.direct() {
		return
	}
	ctx, values := k.ctx, k.borrow(b.Len)
	b.fetched = &fetch{values, k.fetches.add(func() error { return k.load(ctx, b, values) })}
	if b != k.root() {
		k.resident = append(k.resident, b)
	}
}

func (k *keeper) evict(b *bucket) {
	if b.fetched != nil {
		_ = b.fetched.job.wait() // drain reports a failure.
		k.recycle(b.fetched.values)
		b.fetched = nil
	}
}

// advance fetches the block at a position and the next, and evicts the other unpinned ones.
// It joins the all-gather of each sharded block that was skipped, and discards the result.
func (k *keeper) advance(position int) {
	k.resident = slices.DeleteFunc(k.resident, func(b *bucket) bool {
		if at := k.position(b); b.pins > 0 || at == position || at == position+1 {
			return false
		}
		k.evict(b)
		return true
	})
	for ; k.requested <= position+1 && k.requested < len(k.blocks()); k.requested++ {
		b := k.blockAt(k.requested)
		if k.requested >= position {
			k.fetch(b)
		} else if b.values.sharded && b.fetched == nil {
			ctx := k.ctx
			k.fetches.add(func() error {
				values := k.borrow(b.Len)
				defer k.recycle(values)
				return k.load(ctx, b, values)
			})
		}
	}
}

// Pin implements param.Keeper.
func (k *keeper) Pin(p *param.Param) (array.Buffer, error) {
	if b := k.base[p]; b != nil {
		return k.pinBase(b)
	}
	loc := k.locations[p]
	b := loc.bucket
	if b != k.root() && b != k.current {
		k.current = b
		k.advance(k.position(b))
		k.fetch(b) // in case it was used before and has been evicted
		if k.backward {
			// The others may be waiting to reduce the blocks that we skipped.
			if err := k.flushFinished(); err != nil {
				return array.Buffer{}, err
			}
		}
	}
	values := b.values.memory
	if b.fetched != nil {
		if err := b.fetched.job.wait(); err != nil {
			return array.Buffer{}, err
		}
		values = b.fetched.values
	}
	b.pins++
	return values.Range(loc.lo, loc.hi), nil
}

// Unpin implements param.Keeper.
func (k *keeper) Unpin(p *param.Param) {
	if b := k.base[p]; b != nil {
		k.unpinBase(b)
	} else {
		k.locations[p].bucket.pins--
	}
}

// reverse switches to the backward order, with only the last block in memory.
func (k *keeper) reverse() {
	if last := len(k.blocks()) - 1; last >= 0 {
		k.advance(last)
		k.fetch(k.blocks()[last])
	}
	k.backward, k.requested, k.current = true, 0, nil
	k.advance(0)
}

// EndPass implements param.Keeper.
func (k *keeper) EndPass(failure error) error {
	if failure == nil {
		k.advance(len(k.blocks()))
		if k.backward {
			failure = k.flushFinished()
		}
	}
	return k.finish(failure, k.reducing())
}

// finish waits for a pass's background work and gives back its buffers. It returns the first failure.
func (k *keeper) finish(failure error, reduced bool) error {
	defer k.inPass.Store(false)
	if collective := k.training || k.plan.ShardedValues; failure != nil && collective {
		k.failJob(failure)
	}
	failure = cmp.Or(failure, k.drain())
	if failure == nil && k.training {
		failure = k.markGradients(k.ctx, reduced)
	}
	for _, b := range k.buckets {
		k.evict(b)
		k.releaseWork(b, b.work)
		b.work, b.pins, b.pending = array.Buffer{}, 0, 0
	}
	if failure != nil && k.training {
		k.DiscardGradients()
	}
	k.pass = pass{}
	return failure
}
