package device

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// The collectives here work in place on a flat buffer of any length, which is cut into one piece for each member.
// Members send to each other directly. That moves as few bytes as a ring does, and lets a piece's owner add in
// member order.

const (
	stagingBytes  = 2 << 20  // what a member receives in one round of a reduction, so that it adds from the cache
	minPartBytes  = 32 << 10 // but in a large group, messages stay long enough to be worth sending
	copyPartBytes = 8 << 20  // a message that needs no staging; heartbeats and other groups get a turn after each
)

// piece returns a member's part of flat: ceil(n/Size) elements, or what is left.
func (g *Group) piece(flat array.Buffer, member int) array.Buffer {
	return shardOf(flat, member, g.Size())
}

// allReduce leaves the result in all of flat.
func (g *Group) allReduce(ctx context.Context, flat array.Buffer, reduction Reduction) error {
	if err := g.begin(ctx, callOn(allReduce, flat, reduction)); err != nil {
		return err
	}
	defer g.end()
	if err := g.reducePieces(ctx, flat, reduction); err != nil {
		return err
	}
	return g.gatherPieces(ctx, flat)
}

// reduceScatter leaves the result in this member's piece of flat, and the rest as it was.
func (g *Group) reduceScatter(ctx context.Context, flat array.Buffer, reduction Reduction) error {
	if err := g.begin(ctx, callOn(reduceScatter, flat, reduction)); err != nil {
		return err
	}
	defer g.end()
	return g.reducePieces(ctx, flat, reduction)
}

// allGather fills the rest of flat, given this member's piece.
func (g *Group) allGather(ctx context.Context, flat array.Buffer) error {
	if err := g.begin(ctx, callOn(allGather, flat, 0)); err != nil {
		return err
	}
	defer g.end()
	return g.gatherPieces(ctx, flat)
}

// broadcast copies root's flat to the others'. Root scatters one part to each, and they all-gather those, so that no
// member sends more than the buffer's size.
func (g *Group) broadcast(ctx context.Context, flat array.Buffer, root int) error {
	if root < 0 || root >= g.Size() {
		return g.fail(fmt.Errorf("a broadcast's root must be a member from 0 to %d, not %d", g.Size()-1, root))
	}
	own := callOn(broadcast, flat, 0)
	own.root = int32(root)
	if err := g.begin(ctx, own); err != nil {
		return err
	}
	defer g.end()
	receivers, step := g.Size()-1, copyPartBytes/flat.DType().Size()
	for at := 0; receivers > 0 && at < shardSize(flat.Len(), receivers); at += step {
		part := func(member int) []byte {
			return window(shardOf(flat, (member-root+receivers)%g.Size(), receivers), at, step).Bytes()
		}
		for member := range g.others {
			if g.index == root {
				g.send(member, part(member))
			} else if member == root {
				g.receive(root, part(g.index))
			}
		}
		if err := g.exchange(ctx); err != nil {
			return err
		}
		for member := range g.others {
			if g.index != root && member != root {
				g.send(member, part(g.index))
				g.receive(member, part(member))
			}
		}
		if err := g.exchange(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) gatherPieces(ctx context.Context, flat array.Buffer) error {
	if flat.OnDevice() {
		return g.overLink(backend.Link.AllGather, flat)
	}
	step := copyPartBytes / flat.DType().Size()
	for at := 0; at < shardSize(flat.Len(), g.Size()); at += step {
		for member := range g.others {
			g.send(member, window(g.piece(flat, g.index), at, step).Bytes())
			g.receive(member, window(g.piece(flat, member), at, step).Bytes())
		}
		if err := g.exchange(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) reducePieces(ctx context.Context, flat array.Buffer, reduction Reduction) error {
	if err := reduction.check(); err != nil {
		return g.fail(err)
	}
	if flat.OnDevice() { // which is always a sum
		return g.overLink(backend.Link.ReduceScatter, flat)
	}
	peers, dtype, size := g.Size()-1, flat.DType(), shardSize(flat.Len(), g.Size())
	if peers == 0 {
		return nil
	}
	step := min(size, max(stagingBytes/peers, minPartBytes)/dtype.Size())
	if g.staging[dtype].Len() < peers*step {
		g.staging[dtype] = array.Alloc(dtype, peers*step)
	}
	for at := 0; at < size; at += step {
		own := window(g.piece(flat, g.index), at, step)
		part := func(member int) array.Buffer {
			if member == g.index {
				return own
			}
			return window(g.staging[dtype], (member-g.index+peers)%g.Size()*step, own.Len())
		}
		for member := range g.others {
			g.send(member, window(g.piece(flat, member), at, step).Bytes())
			g.receive(member, part(member).Bytes())
		}
		if err := g.exchange(ctx); err != nil {
			return err
		}
		// The running total lives in member 0's part until it reaches this member's.
		total := part(0)
		for member := 1; member < g.Size(); member++ {
			into := total
			if member == g.index {
				into = own
			}
			reduction.combine(into, total, part(member))
			total = into
		}
	}
	return nil
}

// others yields the other members, starting after this one so that they don't all send to member 0 first.
func (g *Group) others(yield func(member int) bool) {
	for i := 1; i < g.Size() && yield((g.index+i)%g.Size()); i++ {
	}
}

// send and receive queue a message for the next exchange. Both sides skip an empty one.
func (g *Group) send(member int, data []byte) {
	if len(data) > 0 {
		g.sends = append(g.sends, transport.Message{Peer: g.members[member], Data: data})
	}
}

func (g *Group) receive(member int, data []byte) {
	if len(data) > 0 {
		g.receives = append(g.receives, transport.Message{Peer: g.members[member], Data: data})
	}
}

func (g *Group) exchange(ctx context.Context) error {
	err := g.channel.Exchange(ctx, g.sends, g.receives)
	clear(g.sends)
	clear(g.receives)
	g.sends, g.receives = g.sends[:0], g.receives[:0]
	return err
}

// sumKernels is the kernel set that adds. Every set gives the same sums, so a bad GRADUS_KERNEL is left for NewRuntime to report.
var sumKernels = sync.OnceValue(func() *simd.Set {
	set, err := simd.Select(os.Getenv("GRADUS_KERNEL"))
	if err != nil {
		set, _ = simd.Select(simd.Portable)
	}
	return set
})

// combine sets z to the reduction of x and y.
func (r Reduction) combine(z, x, y array.Buffer) {
	switch dtype := z.DType(); {
	case dtype == array.Float32 && r == Sum:
		sumKernels().Add(array.Elements[float32](z), array.Elements[float32](x), array.Elements[float32](y))
	case dtype == array.Float32:
		combineEach[float32](r, z, x, y)
	case dtype == array.Float64:
		combineEach[float64](r, z, x, y)
	default:
		combineEach[int32](r, z, x, y)
	}
}

func combineEach[T array.Element](r Reduction, z, x, y array.Buffer) {
	out, left, right := array.Elements[T](z), array.Elements[T](x), array.Elements[T](y)
	for i := range out {
		if r == Sum {
			out[i] = left[i] + right[i]
		} else {
			out[i] = max(left[i], right[i])
		}
	}
}
