package cuda

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// NewLinkID implements backend.Linker.
func (g *gpu) NewLinkID() ([]byte, error) {
	defer g.writing()()
	return g.device.NewCommunicatorID()
}

// Link implements backend.Linker, with NCCL.
func (g *gpu) Link(id []byte, member, members int) (backend.Link, error) {
	defer g.writing()()
	communicator, err := g.device.NewCommunicator(id, member, members)
	if g.check(err); err != nil {
		return nil, g.failure
	}
	return &link{g, communicator, member, members}, nil
}

// A link's collectives are on the one stream, so they don't overlap with arithmetic.
type link struct {
	*gpu
	communicator    *driver.Communicator
	member, members int
}

// inPieces runs whole if the members' pieces are equal, as NCCL needs, and otherwise single for each.
func (l *link) inPieces(flat buffer, whole func(all, own driver.Pointer, n int) error, single func(piece driver.Pointer, n, root int) error) error {
	defer l.writing(flat)()
	size := ceilDiv(flat.Len(), l.members)
	switch {
	case l.failure != nil || size == 0:
	case size*l.members == flat.Len():
		l.check(whole(l.pointer(flat), l.pointer(flat.From(l.member*size)), size))
	default:
		for root := 0; root*size < flat.Len() && l.failure == nil; root++ {
			l.check(single(l.pointer(flat.From(root*size)), min(size, flat.Len()-root*size), root))
		}
	}
	return l.failure
}

func (l *link) ReduceScatter(flat buffer) error {
	return l.inPieces(flat, l.communicator.ReduceScatter, l.communicator.Reduce)
}

func (l *link) AllGather(flat buffer) error {
	return l.inPieces(flat, l.communicator.AllGather, l.communicator.Broadcast)
}

// Abort does without the lock, which a wait may be holding.
func (l *link) Abort(cause error) {
	l.aborted.CompareAndSwap(nil, &cause)
	l.communicator.Abort()
}

func (l *link) Close() error {
	defer l.writing()()
	if l.aborted.Load() != nil {
		return nil
	}
	return l.communicator.Close()
}
