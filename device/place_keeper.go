package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
)

// keeper is the param.Keeper behind a Placement.
//
// Disk and network work overlaps with the computation, on two queues. Each has
// groups of its own, and every replica fills it in the same order. Both are
// empty outside passes and updates.
type keeper struct {
	plan      *placeplan.Plan
	engine    *cpu.Engine
	on        backend.Backend // where the buckets are, unless they are spilled
	math      backend.Math    // for the queues, so on the CPU it takes no threads from the pass
	buckets   []*bucket       // the root, then the blocks
	locations map[*param.Param]location
	base      map[*param.Param]*spilledBase

	sharedRevisions []uint64 // of the plan's buffers, when the replicas last shared them

	replica        *Replica
	replicas       int
	shard          int    // this replica's place in its shard group
	gatherGroup    *Group // the shard group, for fetches
	reduceGroup    *Group // the shard group, for stores
	sameShardGroup *Group // the replicas that hold the same shard in other groups
	worldGroup     *Group

	fetches, stores queue
	file            spillFile
	fileSize        int64 // of the buckets' storage; a pass's activations follow

	compared  bool // the replicas are known to have started from the same values
	hold      bool
	unreduced bool  // gradients have local parts that the others haven't seen
	broken    error // why the state can no longer be trusted

	inPass atomic.Bool
	pass
}

// bucket is a planned bucket with this replica's parts of it.
type bucket struct {
	*placeplan.Bucket
	block  int // -1 for the root
	lo, hi int // the elements that this replica updates

	values, gradient storage
	state            [placeplan.States]storage
	// At stage 1 a reduction leaves only elements lo to hi of the gradient valid.
	scattered bool

	// During a pass:
	fetched *fetch
	pins    int
	work    array.Buffer // the whole gradient, while backward adds to it
	written []bool       // which parameters have a gradient in work
	pending int          // parameters whose gradients are not done
}

// location is where a parameter lies in its bucket.
type location struct {
	bucket *bucket
	index  int
	lo, hi int
}

// shardRange returns the elements of b that a member of the shard group holds.
func (k *keeper) shardRange(b *bucket, member int) (lo, hi int) {
	size := shardSize(b.Len, k.plan.Shards)
	return min(member*size, b.Len), min((member+1)*size, b.Len)
}

func (k *keeper) borrow(n int) array.Buffer { return k.on.Borrow(array.Float32, n) }
func (k *keeper) recycle(b array.Buffer)    { k.on.Return(b) }

// failJob tells the other replicas, which would otherwise wait for this one.
func (k *keeper) failJob(cause error) {
	if k.replicas > 1 {
		_ = k.replica.endpoint().Fail(cause)
	}
}

func (k *keeper) drain() error {
	return cmp.Or(k.stores.drain(), k.fetches.drain())
}

func (b *bucket) storageOf(slot param.Slot) *storage {
	switch slot {
	case param.Values:
		return &b.values
	case param.Gradient:
		return &b.gradient
	}
	return &b.state[slot-param.State(0)]
}

// chunks calls visit on the elements lo to hi, in that back end's memory: in place if they are there, or through a staging buffer.
func chunks(on backend.Backend, s *storage, lo, hi int, visit func(at int, piece array.Buffer) error) error {
	if lo >= hi {
		return nil
	}
	if s.file == nil && on.Holds(s.memory) {
		return visit(lo, s.view(lo, hi))
	}
	return staged(on, lo, hi, visit)
}

func staged(on backend.Backend, lo, hi int, visit func(at int, piece array.Buffer) error) error {
	staging := on.Borrow(array.Float32, placeplan.Chunk)
	defer on.Return(staging)
	for at := lo; at < hi; at += placeplan.Chunk {
		if err := visit(at, staging.Range(0, min(placeplan.Chunk, hi-at))); err != nil {
			return err
		}
	}
	return nil
}

// find returns where a slot is. A spilled base has only values, and no bucket.
func (k *keeper) find(p *param.Param, slot param.Slot) (*storage, location) {
	if b := k.base[p]; b != nil {
		return &b.storage, location{hi: b.hi}
	}
	return k.locations[p].bucket.storageOf(slot), k.locations[p]
}

// Fill implements param.Keeper.
func (k *keeper) Fill(p *param.Param, slot param.Slot, write param.Visitor) error {
	if k.broken != nil {
		return k.broken
	}
	s, loc := k.find(p, slot)
	return chunks(k.engine, s, max(loc.lo, s.lo), min(loc.hi, s.hi), func(lo int, piece array.Buffer) error {
		if err := write(lo-loc.lo, piece); err != nil {
			return err
		}
		return s.write(piece, lo)
	})
}

// Scan implements param.Keeper.
func (k *keeper) Scan(p *param.Param, slot param.Slot, read param.Visitor) error {
	if k.broken != nil {
		return k.broken
	}
	s, loc := k.find(p, slot)
	b := loc.bucket
	if !s.sharded && (slot != param.Gradient || !b.scattered) {
		return chunks(k.engine, s, loc.lo, loc.hi, func(lo int, piece array.Buffer) error {
			if err := s.read(piece, lo); err != nil {
				return err
			}
			return read(lo-loc.lo, piece)
		})
	}
	if k.inPass.Load() {
		return errors.New("a sharded parameter can't be copied out during a pass: Use it, and copy that value")
	}
	// The other replicas keep sending, so all shards are received even after read has failed.
	var readErr error
	for member := range k.plan.Shards {
		lo, hi := k.shardRange(b, member)
		err := staged(k.engine, max(lo, loc.lo), min(hi, loc.hi), func(lo int, piece array.Buffer) error {
			if member == k.shard {
				if err := s.read(piece, lo); err != nil {
					return err
				}
			}
			if err := k.gatherGroup.broadcast(context.Background(), piece, member); err != nil {
				return err
			}
			if readErr == nil {
				readErr = read(lo-loc.lo, piece)
			}
			return nil
		})
		if err != nil {
			k.failJob(err)
			return err
		}
	}
	return readErr
}

// ResetState implements param.Keeper.
func (k *keeper) ResetState(p *param.Param) error {
	if k.broken != nil {
		return k.broken
	}
	if k.base[p] != nil {
		return k.checkBase()
	}
	if p.States() > placeplan.States {
		return fmt.Errorf("a placed parameter has room for %d arrays of optimizer state, not %d", placeplan.States, p.States())
	}
	for i := range placeplan.States {
		if !k.locations[p].bucket.state[i].used.Load() {
			continue // It reads as zeros, and touching it would only make it resident.
		}
		if err := k.Fill(p, param.State(i), func(_ int, piece array.Buffer) error {
			clear(piece.Bytes())
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
