package device

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/tensor"
)

// Reduction says how the members' elements are combined.
type Reduction uint8

const (
	// Sum adds in member order, so every member gets the same bits, on either transport. Int32 sums wrap around.
	Sum Reduction = iota + 1
	// Max takes the largest, or NaN if any is NaN.
	Max
)

// Group runs collectives among the replicas in one group of a grouping. Its members are numbered from 0, in the order
// of their replicas. All must call the same collective, with tensors of the same type and size.
//
// A Group serves one goroutine at a time. Different Groups, even of the same replicas, may be used at once.
type Group struct {
	replica      *Replica
	members      []int // their replicas
	index        int
	channel      *transport.Channel
	link         backend.Link // for buffers on a device
	stopWatching func()
	busy         atomic.Bool

	// Kept between collectives, so that they allocate nothing.
	sends, receives []transport.Message
	calls           []byte                          // what each member says it is doing
	staging         [array.Float64 + 1]array.Buffer // the others' parts of a reduction, by element type
}

// Group returns this replica's group of a grouping. It sends nothing, but every replica of the job must make its
// groups and variables in the same order.
func (r *Replica) Group(grouping Grouping) (*Group, error) {
	if err := grouping.checkFor(r); err != nil {
		return nil, err
	}
	members, index := grouping.groupOf(r.Index())
	return &Group{
		replica: r, members: members, index: index, channel: r.endpoint().NewChannel(),
		calls: make([]byte, len(members)*callBytes),
	}, nil
}

// Index returns this replica's number within the group.
func (g *Group) Index() int { return g.index }

// Size returns the number of members.
func (g *Group) Size() int { return len(g.members) }

// AllReduce combines the members' tensors element by element, and returns the result to all.
func (g *Group) AllReduce(ctx context.Context, t *tensor.Tensor, reduction Reduction) (*tensor.Tensor, error) {
	flat := (*array.Array)(t).Clone().Flat()
	if err := g.allReduce(ctx, flat, reduction); err != nil {
		return nil, err
	}
	return tensorOf(flat, t.Shape()...), nil
}

// ReduceScatter combines like AllReduce, but returns only this member's shard: the result's elements in row-major
// order, padded with zeros to a multiple of Size, and cut equally.
func (g *Group) ReduceScatter(ctx context.Context, t *tensor.Tensor, reduction Reduction) (*tensor.Tensor, error) {
	flat := (*array.Array)(t).Clone().Flat()
	if err := g.reduceScatter(ctx, flat, reduction); err != nil {
		return nil, err
	}
	shard := paddedShard(flat, g.index, g.Size())
	return tensorOf(shard, shard.Len()), nil
}

// AllGather returns the members' tensors, stacked along a new first axis.
func (g *Group) AllGather(ctx context.Context, t *tensor.Tensor) (*tensor.Tensor, error) {
	own := (*array.Array)(t).Flat()
	flat := array.Alloc(own.DType(), g.Size()*own.Len())
	array.Convert(g.piece(flat, g.index), own)
	if err := g.allGather(ctx, flat); err != nil {
		return nil, err
	}
	return tensorOf(flat, append([]int{g.Size()}, t.Shape()...)...), nil
}

// Broadcast returns member root's tensor to all. The others' tensors give only the type and shape.
func (g *Group) Broadcast(ctx context.Context, t *tensor.Tensor, root int) (*tensor.Tensor, error) {
	flat := (*array.Array)(t).Clone().Flat()
	if err := g.broadcast(ctx, flat, root); err != nil {
		return nil, err
	}
	return tensorOf(flat, t.Shape()...), nil
}

// Barrier returns when every member has called it.
func (g *Group) Barrier(ctx context.Context) error {
	if err := g.begin(ctx, call{kind: barrier}); err != nil {
		return err
	}
	g.end()
	return nil
}

func (r Reduction) check() error {
	if r != Sum && r != Max {
		return fmt.Errorf("unknown reduction %d: use device.Sum or device.Max", r)
	}
	return nil
}

func tensorOf(flat array.Buffer, shape ...int) *tensor.Tensor {
	return (*tensor.Tensor)(array.New(flat, array.RowMajor(shape...)))
}

func shardSize(elements, shards int) int { return (elements + shards - 1) / shards }

// shardOf returns shard i of flat without its padding, so the last may be short or empty.
func shardOf(flat array.Buffer, i, shards int) array.Buffer {
	size := shardSize(flat.Len(), shards)
	return window(flat, i*size, size)
}

// paddedShard returns a copy of shard i of flat.
func paddedShard(flat array.Buffer, i, shards int) array.Buffer {
	shard := array.Alloc(flat.DType(), shardSize(flat.Len(), shards))
	copy(shard.Bytes(), shardOf(flat, i, shards).Bytes())
	return shard
}

// window returns the n elements from start, clipped to b's length.
func window(b array.Buffer, start, n int) array.Buffer {
	start = min(start, b.Len())
	return b.Range(start, start+min(n, b.Len()-start))
}
