package device

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/internal/core/array"
)

type callKind uint8

const (
	barrier callKind = iota
	allReduce
	reduceScatter
	allGather
	broadcast
)

// call describes a collective. Members compare theirs before any data moves.
type call struct {
	kind      callKind
	reduction Reduction
	dtype     array.DType
	root      int32
	elements  int64
}

const callBytes = 16

func callOn(kind callKind, flat array.Buffer, reduction Reduction) call {
	return call{kind: kind, reduction: reduction, dtype: flat.DType(), elements: int64(flat.Len())}
}

func (c call) encode(b []byte) {
	b[0], b[1], b[2] = byte(c.kind), byte(c.reduction), byte(c.dtype)
	binary.LittleEndian.PutUint32(b[4:], uint32(c.root))
	binary.LittleEndian.PutUint64(b[8:], uint64(c.elements))
}

func decodeCall(b []byte) call {
	return call{callKind(b[0]), Reduction(b[1]), array.DType(b[2]), int32(binary.LittleEndian.Uint32(b[4:])), int64(binary.LittleEndian.Uint64(b[8:]))}
}

func (c call) String() string {
	values := fmt.Sprintf("%d %v", c.elements, c.dtype)
	reduction := map[Reduction]string{Sum: "sum", Max: "max"}[c.reduction]
	switch c.kind {
	case barrier:
		return "a barrier"
	case allReduce:
		return fmt.Sprintf("an all-reduce (%s) of %s", reduction, values)
	case reduceScatter:
		return fmt.Sprintf("a reduce-scatter (%s) of %s", reduction, values)
	case allGather:
		return "an all-gather into " + values
	case broadcast:
		return fmt.Sprintf("a broadcast of %s from member %d", values, c.root)
	}
	return "an unknown call"
}

// begin waits for all members, and checks that they make the same call. Unless it fails, end must follow.
func (g *Group) begin(ctx context.Context, own call) error {
	if g.busy.Swap(true) {
		return g.fail(errors.New("a Group was used from two goroutines at once; make one for each"))
	}
	err := g.agree(ctx, own)
	if err != nil {
		g.end()
	}
	return err
}

func (g *Group) end() { g.busy.Store(false) }

func (g *Group) agree(ctx context.Context, own call) error {
	slot := func(member int) []byte { return g.calls[member*callBytes:][:callBytes] }
	own.encode(slot(g.index))
	for member := range g.others {
		g.send(member, slot(g.index))
		g.receive(member, slot(member))
	}
	if err := g.exchange(ctx); err != nil {
		return err
	}
	for member := range g.others {
		if other := decodeCall(slot(member)); other != own {
			return g.fail(fmt.Errorf("it began %v, but replica %d began %v; all members of a group must make the same call", own, g.members[member], other))
		}
	}
	return nil
}

// fail ends the job, since the other members would otherwise wait for this one.
func (g *Group) fail(err error) error { return g.replica.endpoint().Fail(err) }
