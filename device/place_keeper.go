package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
)

// keeper is the param.Keeper behind a Placement.
//
// Disk and network work runs beside the computation, on two queues. Each has
// groups of its own, and every replica fills it in the same order. Both are
// empty outside passes and updates.
type keeper struct {
	plan    *placeplan.Plan
	engine  *cpu.Engine
	buckets []*bucket // the root, then the blocks
	seats   map[*param.Param]seat

	replica   *Replica
	replicas  int
	shard     int    // this replica's place in its shard group
	gatherers *Group // the shard group, for fetches
	reducers  *Group // the shard group, for stores
	copies    *Group // those that hold the same shard in other groups
	everyone  *Group

	fetches, stores queue
	file            spillFile
	fileSize        int64 // of the shelves; a pass's activations follow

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

	values, gradient shelf
	state            [placeplan.States]shelf
	// At stage 1 a reduction leaves only lo to hi of the whole gradient right.
	scattered bool

	// During a pass:
	fetched *fetch
	pins    int
	work    array.Buffer // the whole gradient, while backward adds to it
	written []bool       // which parameters have numbers in work
	pending int          // parameters whose gradients are not done
}

// seat is where a parameter lies in its bucket.
type seat struct {
	bucket *bucket
	index  int
	lo, hi int
}

// share returns the elements of b that a member of the shard group holds.
func (k *keeper) share(b *bucket, member int) (lo, hi int) {
	size := shardSize(b.Len, k.plan.Shards)
	return min(member*size, b.Len), min((member+1)*size, b.Len)
}

func (k *keeper) borrow(n int) array.Buffer { return array.Borrow(k.engine.Pool(), array.Float32, n) }
func (k *keeper) giveBack(b array.Buffer)   { b.Return(k.engine.Pool()) }

// failJob tells the other replicas, which would otherwise wait for this one.
func (k *keeper) failJob(cause error) {
	if k.replicas > 1 {
		_ = k.replica.endpoint().Fail(cause)
	}
}

func (k *keeper) drain() error {
	return cmp.Or(k.stores.drain(), k.fetches.drain())
}

func (b *bucket) shelfOf(slot param.Slot) *shelf {
	switch slot {
	case param.Values:
		return &b.values
	case param.Gradient:
		return &b.gradient
	}
	return &b.state[slot-param.State(0)]
}

// chunks calls visit for runs of lo to hi on a shelf: its own memory, or else a borrowed buffer.
func (k *keeper) chunks(s *shelf, lo, hi int, visit func(at int, piece array.Buffer) error) error {
	if lo >= hi {
		return nil
	}
	if s.file == nil {
		return visit(lo, s.view(lo, hi))
	}
	return k.staged(lo, hi, visit)
}

func (k *keeper) staged(lo, hi int, visit func(at int, piece array.Buffer) error) error {
	staging := k.borrow(placeplan.Chunk)
	defer k.giveBack(staging)
	for at := lo; at < hi; at += placeplan.Chunk {
		if err := visit(at, staging.Range(0, min(placeplan.Chunk, hi-at))); err != nil {
			return err
		}
	}
	return nil
}

// Fill implements param.Keeper.
func (k *keeper) Fill(p *param.Param, slot param.Slot, write param.Visitor) error {
	if k.broken != nil {
		return k.broken
	}
	at := k.seats[p]
	s := at.bucket.shelfOf(slot)
	return k.chunks(s, max(at.lo, s.lo), min(at.hi, s.hi), func(lo int, piece array.Buffer) error {
		if err := write(lo-at.lo, piece); err != nil {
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
	at := k.seats[p]
	b, s := at.bucket, at.bucket.shelfOf(slot)
	if !s.sharded && (slot != param.Gradient || !b.scattered) {
		return k.chunks(s, at.lo, at.hi, func(lo int, piece array.Buffer) error {
			if err := s.read(piece, lo); err != nil {
				return err
			}
			return read(lo-at.lo, piece)
		})
	}
	if k.inPass.Load() {
		return errors.New("a sharded parameter can't be copied out during a pass: Use it, and copy that value")
	}
	// The others go on sending, so a reader that fails must still take it all.
	var readErr error
	for member := range k.plan.Shards {
		lo, hi := k.share(b, member)
		err := k.staged(max(lo, at.lo), min(hi, at.hi), func(lo int, piece array.Buffer) error {
			if member == k.shard {
				if err := s.read(piece, lo); err != nil {
					return err
				}
			}
			if err := k.gatherers.broadcast(context.Background(), piece, member); err != nil {
				return err
			}
			if readErr == nil {
				readErr = read(lo-at.lo, piece)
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
	if p.States() > placeplan.States {
		return fmt.Errorf("a placed parameter has room for %d arrays of optimizer state, not %d", placeplan.States, p.States())
	}
	for i := range placeplan.States {
		if !k.seats[p].bucket.state[i].used.Load() {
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
