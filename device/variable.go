package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/transport"
	"github.com/gradus-ml/gradus/tensor"
)

// Retrieval says whose values [Variable.Read] returns.
type Retrieval string

const (
	// OnePerGroup reads each group's lowest replica, and gives the host shape.
	OnePerGroup Retrieval = "one_per_group"
	// AllReplicas reads every replica, and gives their values stacked along a new first axis.
	AllReplicas Retrieval = "all_replicas"
)

// VariableOptions configures a [Variable]. The zero value gives all replicas the same value, in memory.
type VariableOptions struct {
	// Grouping says which replicas start with the same value. If it is not set, all do.
	Grouping Grouping
	// Retrieval is OnePerGroup if empty.
	Retrieval Retrieval
	// Buffer, if set, holds this replica's value or shard at entry Offset, in place of memory.
	Buffer *RemoteBuffer
	Offset int
}

// Variable is a tensor that each replica holds, whole or in part, and may change.
//
// It has two views. Load and Store concern this replica's value. Read and Write concern the host value, which
// has one row for each group: its shape is [groups, Shape...], or just Shape when there is one group.
type Variable struct {
	replica   *Replica
	channel   *transport.Channel
	dtype     tensor.DType
	shape     []int
	grouping  Grouping
	retrieval Retrieval
	local     *localValue

	shards   int      // 0 unless sharded
	constant Grouping // whose groups the shards are cut within
}

// localValue is one replica's value or shard.
type localValue struct {
	buffer *RemoteBuffer
	offset int
	value  atomic.Pointer[tensor.Tensor] // without a buffer
}

func (h *localValue) load() (*tensor.Tensor, error) {
	if h.buffer != nil {
		return h.buffer.Load(h.offset)
	}
	return h.value.Load(), nil
}

func (h *localValue) store(t *tensor.Tensor) error {
	if h.buffer != nil {
		return h.buffer.Store(h.offset, t)
	}
	h.value.Store(t)
	return nil
}

// NewVariable returns a variable of which every replica holds its group's row of host. A buffer's entries must have
// the shape of a row. All replicas must make their variables and groups in the same order.
func NewVariable(r *Replica, host *tensor.Tensor, options VariableOptions) (*Variable, error) {
	v, err := describeVariable(r, host, options)
	if err == nil {
		err = v.Write(host)
	}
	if err != nil {
		return nil, err
	}
	return v, nil
}

// NewShardedVariable is like [NewVariable], but a replica holds only one shard of its row. The row's n elements, in
// row-major order, are padded with zeros to a multiple of shards, and cut equally. Member i of each group of
// [Grouping.Const] holds shard i%shards, so shards must divide the size of those groups; 0 means that size.
// A buffer's entries must have the shape [ceil(n/shards)].
//
// The second result is the shard, a variable of that shape with each replica in a group of its own.
// What is stored there shows when the first is read.
func NewShardedVariable(r *Replica, host *tensor.Tensor, shards int, options VariableOptions) (whole, shard *Variable, err error) {
	v, err := describeVariable(r, host, options)
	if err != nil {
		return nil, nil, err
	}
	v.constant, _, _ = v.grouping.Const()
	if shards == 0 {
		shards = v.constant.Size()
	}
	if shards < 0 || v.constant.Size()%shards != 0 {
		return nil, nil, fmt.Errorf("the shard count %d must be a positive divisor of the const grouping's group size, %d", shards, v.constant.Size())
	}
	v.shards = shards
	own := v.partOf(host)
	if options.Buffer != nil {
		err = options.Buffer.storeSharded(options.Offset, own, v.shape)
	} else {
		err = v.local.store(own)
	}
	if err != nil {
		return nil, nil, err
	}
	return v, &Variable{
		replica: r, channel: r.endpoint().NewChannel(), dtype: v.dtype, shape: own.Shape(),
		grouping: strided(r.Count(), 1, 1), retrieval: v.retrieval, local: v.local,
	}, nil
}

func describeVariable(r *Replica, host *tensor.Tensor, options VariableOptions) (*Variable, error) {
	if host == nil {
		return nil, errNilTensor
	}
	v := &Variable{
		replica: r, channel: r.endpoint().NewChannel(), dtype: host.DType(), shape: host.Shape(),
		grouping: options.Grouping, retrieval: options.Retrieval, local: &localValue{buffer: options.Buffer, offset: options.Offset},
	}
	if v.grouping.Replicas() == 0 {
		v.grouping = r.All()
	}
	if err := v.grouping.checkFor(r); err != nil {
		return nil, err
	}
	if v.retrieval != "" && v.retrieval != OnePerGroup && v.retrieval != AllReplicas {
		return nil, fmt.Errorf("unknown retrieval mode %q: use %s or %s", v.retrieval, OnePerGroup, AllReplicas)
	}
	if options.Buffer == nil && options.Offset != 0 {
		return nil, fmt.Errorf("the variable has offset %d but no remote buffer", options.Offset)
	}
	if groups := v.grouping.Groups(); groups > 1 {
		if len(v.shape) == 0 || v.shape[0] != groups {
			return nil, fmt.Errorf("a host value for %d groups needs one row for each, but has shape %v", groups, v.shape)
		}
		v.shape = v.shape[1:]
	}
	return v, nil
}

// DType returns the element type.
func (v *Variable) DType() tensor.DType { return v.dtype }

// Shape returns the shape of one replica's whole value.
func (v *Variable) Shape() []int { return slices.Clone(v.shape) }

// HostShape returns the shape that Write takes.
func (v *Variable) HostShape() []int {
	if v.grouping.Groups() == 1 {
		return v.Shape()
	}
	return append([]int{v.grouping.Groups()}, v.shape...)
}

var errSharded = errors.New("a replica holds only a shard of a sharded variable; load and store that shard, or use Read and Write")

// Load returns this replica's value. For a sharded variable, call it on the shard.
func (v *Variable) Load() (*tensor.Tensor, error) {
	if v.shards > 0 {
		return nil, errSharded
	}
	return v.local.load()
}

// Store replaces this replica's value. For a sharded variable, call it on the shard.
func (v *Variable) Store(t *tensor.Tensor) error {
	if v.shards > 0 {
		return errSharded
	}
	if err := checkTensor("the variable", t, v.dtype, v.shape); err != nil {
		return err
	}
	return v.local.store(t)
}

// Write gives this replica its part of a host value. It sends nothing, so every replica calls it with the same value.
// A wrong shape or type is an error that changes nothing.
func (v *Variable) Write(host *tensor.Tensor) error {
	if err := checkTensor("the variable's host value", host, v.dtype, v.HostShape()); err != nil {
		return err
	}
	return v.local.store(v.partOf(host))
}

// partOf copies out what this replica holds of a host value, so that the rest can be freed.
func (v *Variable) partOf(host *tensor.Tensor) *tensor.Tensor {
	row := shardOf((*array.Array)(host).Flat(), v.grouping.assignment[v.replica.Index()], v.grouping.Groups())
	if v.shards == 0 {
		return tensorOf(paddedShard(row, 0, 1), v.shape...)
	}
	_, position := v.constant.groupOf(v.replica.Index())
	shard := paddedShard(row, position%v.shards, v.shards)
	return tensorOf(shard, shard.Len())
}

// Read collects the values that the retrieval mode asks for on the replica numbered reader, and returns nil on the
// others. All must call it, with the same reader, from one goroutine at a time. The result is a copy that reflects all
// that each replica stored before its call.
func (v *Variable) Read(ctx context.Context, reader int) (*tensor.Tensor, error) {
	rows, shape := v.rowsToRead()
	// A shard may serve several rows, and is sent once.
	parts := make([]array.Buffer, v.replica.Count())
	needed := make([]bool, len(parts))
	for _, holders := range rows {
		for _, holder := range holders {
			needed[holder] = true
		}
	}
	if err := v.collect(ctx, reader, needed, parts); err != nil {
		return nil, v.replica.endpoint().Fail(err)
	}
	if v.replica.Index() != reader {
		return nil, nil
	}
	flat := array.Alloc(array.DType(v.dtype), array.Size(shape))
	for i, holders := range rows {
		for j, holder := range holders {
			copy(shardOf(shardOf(flat, i, len(rows)), j, len(holders)).Bytes(), parts[holder].Bytes())
		}
	}
	return tensorOf(flat, shape...), nil
}

// rowsToRead returns, for each row of a read, the replicas that hold its shards in order.
func (v *Variable) rowsToRead() (rows [][]int, shape []int) {
	if v.retrieval == AllReplicas {
		for replica := range v.replica.Count() {
			rows = append(rows, v.shardHolders(replica))
		}
		return rows, append([]int{len(rows)}, v.shape...)
	}
	for _, members := range v.grouping.members {
		rows = append(rows, v.shardHolders(members[0]))
	}
	return rows, v.HostShape()
}

// shardHolders returns the replicas, the given one among them, whose shards make up one full copy.
func (v *Variable) shardHolders(replica int) []int {
	if v.shards == 0 {
		return []int{replica}
	}
	members, position := v.constant.groupOf(replica)
	return members[position-position%v.shards:][:v.shards]
}

// collect fills the reader's parts with what the needed replicas hold.
func (v *Variable) collect(ctx context.Context, reader int, needed []bool, parts []array.Buffer) error {
	self := v.replica.Index()
	if reader < 0 || reader >= len(parts) {
		return fmt.Errorf("a variable's reader must be a replica from 0 to %d, not %d", len(parts)-1, reader)
	}
	var sends, receives []transport.Message
	for holder := range parts {
		switch {
		case !needed[holder]:
		case holder == self:
			own, err := v.local.load()
			if err != nil {
				return err
			}
			parts[self] = (*array.Array)(own).Flat()
			if self != reader {
				sends = append(sends, transport.Message{Peer: reader, Data: parts[self].Bytes()})
			}
		case self == reader:
			parts[holder] = array.Alloc(array.DType(v.dtype), shardSize(array.Size(v.shape), max(v.shards, 1)))
			receives = append(receives, transport.Message{Peer: holder, Data: parts[holder].Bytes()})
		}
	}
	return v.channel.Exchange(ctx, sends, receives)
}
