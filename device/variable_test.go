package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/dist/transport/transporttest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

func counting(from, n int) []int32 {
	values := make([]int32, n)
	for i := range values {
		values[i] = int32(from + i)
	}
	return values
}

// reads returns an error unless v reads as want on the last replica, and as nil on the others.
func reads(what string, v *Variable, want []int32, shape ...int) error {
	reader := v.replica.Count() - 1
	got, err := v.Read(context.Background(), reader)
	if v.replica.Index() == reader {
		return same(what, got, err, want, shape...)
	}
	if got != nil {
		return errors.New("only the reader must get a value")
	}
	return err
}

// variableCase is one variable's life: made, read, changed on every replica, read, written and read.
type variableCase struct {
	grouping  Grouping
	shape     []int
	retrieval Retrieval
	dir       string // remote unless empty

	shards, shardSize int // sharded unless 0
	shardsGiven       int
}

// value returns the value that a replica sees, given the host's rows and what each holder has added to its part.
func (c variableCase) value(host []int32, replica int, added func(holder int) int32) []int32 {
	n := array.Size(c.shape)
	row := slices.Clone(host[c.grouping.assignment[replica]*n:][:n])
	first, stride := c.firstHolder(replica)
	for i := range row {
		if c.shards > 0 {
			row[i] += added(first + i/c.shardSize*stride)
		} else {
			row[i] += added(replica)
		}
	}
	return row
}

// firstHolder returns who holds shard 0 of a replica's copy, and how far apart the other holders are.
func (c variableCase) firstHolder(replica int) (first, stride int) {
	constant, _, _ := c.grouping.Const()
	stride = must(constant.Stride())
	return replica - replica/stride%constant.Size()%max(c.shards, 1)*stride, stride
}

func (c variableCase) hostShape() []int {
	if c.grouping.Groups() == 1 {
		return c.shape
	}
	return append([]int{c.grouping.Groups()}, c.shape...)
}

func (c variableCase) reads(what string, v *Variable, host []int32, added func(int) int32) error {
	var want []int32
	shape := c.hostShape()
	if c.retrieval == AllReplicas {
		shape = append([]int{c.grouping.Replicas()}, c.shape...)
	}
	if v.replica.Index() == c.grouping.Replicas()-1 {
		for replica, group := range c.grouping.assignment {
			if c.retrieval == AllReplicas || slices.Index(c.grouping.assignment, group) == replica {
				want = append(want, c.value(host, replica, added)...)
			}
		}
	}
	return reads(what, v, want, shape...)
}

func (c variableCase) run(t interface{ Fatalf(string, ...any) }) {
	hostShape, unchanged := c.hostShape(), func(int) int32 { return 0 }
	first, second := counting(1, array.Size(hostShape)), counting(-500, array.Size(hostShape))
	firstTensor, secondTensor := tensor.New(first, hostShape...), tensor.New(second, hostShape...)
	onReplicas(t, c.grouping.Replicas(), func(r *Replica) (err error) {
		held, heldShape := c.value(first, r.Index(), unchanged), c.shape
		if c.shards > 0 {
			holder, stride := c.firstHolder(r.Index())
			held = append(held, make([]int32, c.shards*c.shardSize-len(held))...)
			held, heldShape = held[(r.Index()-holder)/stride*c.shardSize:][:c.shardSize], []int{c.shardSize}
		}
		options := VariableOptions{Grouping: c.grouping, Retrieval: c.retrieval}
		if c.dir != "" {
			options.Buffer, options.Offset = must(NewRemoteBuffer(tensor.Int32, heldShape, RemoteOptions{Entries: 2, SpillDir: c.dir})), 1
			defer options.Buffer.Close()
		}
		var v, local *Variable
		if c.shards > 0 {
			v, local, err = NewShardedVariable(r, firstTensor, c.shardsGiven, options)
		} else {
			v, err = NewVariable(r, firstTensor, options)
			local = v
		}
		if err != nil {
			return err
		}
		if !slices.Equal(v.Shape(), c.shape) || !slices.Equal(v.HostShape(), hostShape) || v.DType() != tensor.Int32 {
			return fmt.Errorf("%+v: got shapes %v and %v", c, v.Shape(), v.HostShape())
		}
		got, err := local.Load()
		failures := []error{same("held", got, err, held, heldShape...), c.reads("made", v, first, unchanged)}

		for i := range held {
			held[i] += int32(1000 * r.Index())
		}
		if changed := tensor.New(held, heldShape...); c.dir != "" && r.Index()%2 == 0 {
			err = options.Buffer.Store(1, changed)
		} else {
			err = local.Store(changed)
		}
		failures = append(failures, err,
			refused(v.Write(tensor.Scalar[int32](1)), "host value is int32 of shape"),
			refused(v.Write(tensor.Scalar[float32](1).Expand(hostShape...)), "not float32"),
			c.reads("changed", v, first, func(holder int) int32 { return int32(1000 * holder) }),
			v.Write(secondTensor),
			c.reads("written", v, second, unchanged))
		if err := errors.Join(failures...); err != nil {
			return fmt.Errorf("%+v: %w", c, err)
		}
		return nil
	})
}

// runAllKinds runs c in both modes as each of the four kinds.
func (c variableCase) runAllKinds(t *testing.T) {
	for _, c.shards = range []int{c.shards, 0} {
		for _, c.dir = range []string{"", t.TempDir()} {
			for _, c.retrieval = range []Retrieval{OnePerGroup, AllReplicas} {
				c.run(t)
			}
		}
	}
}

func TestAllKindsOfVariable(t *testing.T) {
	for _, row := range []struct {
		replicas, stride, size int
		hostShape              []int
		shardSize, padding     int
	}{
		{2, 1, 2, []int{5, 3, 7, 7}, 368, 1},
		{4, 2, 2, []int{2, 5, 3, 7, 7}, 368, 1},
		{4, 1, 2, []int{2, 5, 3, 7, 7}, 368, 1},
		{16, 2, 8, []int{2, 5, 3, 7, 7}, 92, 1},
		{256, 64, 4, []int{64, 5, 3, 7, 7}, 184, 1},
		{256, 0, 0, []int{5, 3, 7, 7}, 3, 33},
	} {
		c := variableCase{
			grouping: must(NewGrouping(row.replicas, row.stride, row.size)), shape: []int{5, 3, 7, 7},
			shards: (735 + row.padding) / row.shardSize, shardSize: row.shardSize,
		}
		if !slices.Equal(c.hostShape(), row.hostShape) {
			t.Fatalf("%v has host shape %v, want %v", c.grouping, c.hostShape(), row.hostShape)
		}
		c.runAllKinds(t)
	}
}

func TestSharedVariables(t *testing.T) {
	for _, replicas := range transporttest.Sizes(1, 4) {
		for _, grouping := range groupingsOf(replicas) {
			constant, _, _ := grouping.Const()
			variableCase{grouping: grouping, shape: []int{7, 5}, shards: constant.Size(), shardSize: 34/constant.Size() + 1}.runAllKinds(t)
		}
	}
}

func TestVariablesOverAnyGroupingAndShardCount(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		c := variableCase{
			grouping: anyGrouping(t), shape: rapid.SliceOfN(rapid.IntRange(0, 4), 1, 3).Draw(t, "shape"),
			retrieval: rapid.SampledFrom([]Retrieval{"", OnePerGroup, AllReplicas}).Draw(t, "retrieval"),
		}
		constant, _, _ := c.grouping.Const()
		c.shards = gcd(constant.Size(), rapid.IntRange(0, 6).Draw(t, "shards"))
		c.shardsGiven, c.shardSize = c.shards, (array.Size(c.shape)+c.shards-1)/c.shards
		c.run(t)
	})
}

func TestVariablesOverGroupingsThatAreNotConst(t *testing.T) {
	for _, row := range constTable {
		grouping := assigned(row.assignment)
		shape, data := []int{grouping.Groups(), 3, 2}, counting(0, grouping.Groups()*6)
		rows := slices.Collect(slices.Chunk(data, 6))
		slices.Reverse(rows)
		reversed := slices.Concat(rows...)
		onReplicas(t, grouping.Replicas(), func(r *Replica) error {
			v := must(NewVariable(r, tensor.New(data, shape...), VariableOptions{Grouping: grouping}))
			if !slices.Equal(v.Shape(), []int{3, 2}) {
				return fmt.Errorf("the shape is %v", v.Shape())
			}
			return errors.Join(reads("made", v, data, shape...), v.Write(tensor.New(reversed, shape...)), reads("written", v, reversed, shape...))
		})
	}
}

func TestScalarVariableAndItsShard(t *testing.T) {
	onReplicas(t, 2, func(r *Replica) error {
		v, shard, err := NewShardedVariable(r, tensor.Scalar[int32](7), 0, VariableOptions{})
		if err != nil {
			return err
		}
		_, errLoad := v.Load()
		return errors.Join(reads("whole", v, []int32{7}), reads("shards", shard, []int32{7, 0}, 2, 1),
			refused(errLoad, "only a shard"), refused(v.Store(tensor.Scalar[int32](1)), "only a shard"),
			refused(shard.Store(tensor.Scalar[int32](1)), "shape [1]"))
	})
}

func TestVariableRefusals(t *testing.T) {
	dir, host := t.TempDir(), tensor.Zeros(tensor.Int32, 3, 2)
	onReplicas(t, 4, func(r *Replica) error {
		buffer := must(NewRemoteBuffer(tensor.Int32, []int{2}, RemoteOptions{Entries: 2, SpillDir: dir}))
		defer buffer.Close()
		plain := func(host *tensor.Tensor, options VariableOptions) error {
			_, err := NewVariable(r, host, options)
			return err
		}
		sharded := func(host *tensor.Tensor, shards int, options VariableOptions) error {
			_, _, err := NewShardedVariable(r, host, shards, options)
			return err
		}
		return errors.Join(
			refused(plain(nil, VariableOptions{}), "nil"),
			refused(plain(host, VariableOptions{Retrieval: "first"}), `"first"`, "one_per_group or all_replicas"),
			refused(plain(host, VariableOptions{Grouping: assigned("0101")}), "2 groups", "[3 2]"),
			refused(plain(host, VariableOptions{Grouping: assigned("01")}), "the job has 4"),
			refused(plain(host, VariableOptions{Offset: 1}), "no remote buffer"),
			refused(plain(host, VariableOptions{Buffer: buffer}), "shape [2], not int32 of shape [3 2]"),
			refused(sharded(host, 3, VariableOptions{}), "divisor"),
			refused(sharded(host, -1, VariableOptions{}), "divisor"),
			refused(sharded(host, 2, VariableOptions{Buffer: buffer}), "shape [2], not int32 of shape [3]"),
			refused(sharded(host.Reshape(6), 4, VariableOptions{Buffer: buffer, Offset: 2}), "offset 2"),
			sharded(host, 4, VariableOptions{Buffer: buffer}),
			sharded(host, 4, VariableOptions{Buffer: buffer, Offset: 1}),
			refused(sharded(host.Reshape(2, 3), 4, VariableOptions{Buffer: buffer, Offset: 1}), "have shape [3 2], not [2 3]"))
	})
}
