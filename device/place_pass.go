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
// Blocks are fetched on a fixed tour: first to last in forward, and back again
// in backward. A replica that skips a block still joins its gather, so that all
// make the same collectives in the same order.
type pass struct {
	ctx      context.Context
	training bool
	backward bool

	toured   int       // blocks of this direction that have been asked for
	current  *bucket   // the block in use
	resident []*bucket // the blocks that are fetched, or on their way

	closed    int  // buckets whose gradients are on their way, in closing order
	lastClose *job // of the newest borrowed gradient
	prevClose *job // and of the one before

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

// stop returns the block at a place on this direction's tour. The same
// arithmetic turns a block's number into its place.
func (k *keeper) stop(place int) int {
	if k.backward {
		return len(k.blocks()) - 1 - place
	}
	return place
}

// BeginPass implements param.Keeper.
func (k *keeper) BeginPass(ctx context.Context, training bool) error {
	if k.broken != nil {
		return k.broken
	}
	if k.inPass.Swap(true) {
		return errors.New("a placed module serves one pass at a time")
	}
	k.pass = pass{ctx: ctx, training: training}
	k.fetch(k.root())
	k.advance(-1)
	return nil
}

// load fills values with the whole of a bucket's.
func (k *keeper) load(ctx context.Context, b *bucket, values array.Buffer) error {
	s := &b.values
	if err := s.read(values.Range(s.lo, s.hi), s.lo); err != nil || !s.sharded {
		return err
	}
	return k.gatherers.allGather(ctx, values)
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
		_ = b.fetched.job.wait() // A failure stays in the queue.
		k.giveBack(b.fetched.values)
		b.fetched = nil
	}
}

// advance moves the tour to a place: it lets go of other blocks, passes those
// that were skipped, and asks for this one and the next.
func (k *keeper) advance(place int) {
	blocks := k.blocks()
	k.resident = slices.DeleteFunc(k.resident, func(b *bucket) bool {
		if at := k.stop(b.block); b.pins > 0 || at == place || at == place+1 {
			return false
		}
		k.evict(b)
		return true
	})
	for ; k.toured <= place+1 && k.toured < len(blocks); k.toured++ {
		b := blocks[k.stop(k.toured)]
		if k.toured >= place {
			k.fetch(b)
		} else if b.values.sharded && b.fetched == nil {
			ctx := k.ctx
			k.fetches.add(func() error {
				values := k.borrow(b.Len)
				defer k.giveBack(values)
				return k.load(ctx, b, values)
			})
		}
	}
}

// Pin implements param.Keeper.
func (k *keeper) Pin(p *param.Param) (array.Buffer, error) {
	at := k.seats[p]
	b := at.bucket
	if b != k.root() && b != k.current {
		k.current = b
		k.advance(k.stop(b.block))
		k.fetch(b) // in case the tour has already been here
		if k.backward {
			// The others may be waiting to reduce the blocks that we skipped.
			if err := k.closeFinished(); err != nil {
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
	return values.Range(at.lo, at.hi), nil
}

// Unpin implements param.Keeper.
func (k *keeper) Unpin(p *param.Param) { k.seats[p].bucket.pins-- }

// turn ends the forward tour with the last block alone in memory, and starts back from it.
func (k *keeper) turn() {
	if last := len(k.blocks()) - 1; last >= 0 {
		k.advance(last)
		k.fetch(k.blocks()[last])
	}
	k.backward, k.toured, k.current = true, 0, nil
	k.advance(0)
}

// EndPass implements param.Keeper.
func (k *keeper) EndPass(failure error) error {
	if failure == nil {
		k.advance(len(k.blocks()))
		if k.backward {
			failure = k.closeFinished()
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
		failure = k.noteGradients(k.ctx, reduced)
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
