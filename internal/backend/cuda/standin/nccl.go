package standin

import (
	"bytes"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
)

// patience turns a rank that never comes into an error, where NCCL would hang.
const patience = 2 * time.Minute

// groups holds those that are forming, by id. Their ranks may be on different Machines.
var groups sync.Map

type group struct {
	mu     sync.Mutex
	cards  []*card // by rank
	full   chan struct{}
	rounds map[int]*round // that some rank has yet to queue
}

type communicator struct {
	*group
	rank, calls int
	stream      *stream // of the last collective
	place       int
	aborted     chan struct{}
}

// A collective is what all ranks must agree on.
type collective struct {
	Name    string
	N, Root int
}

// A round is one collective of all ranks.
type round struct {
	collective
	pushes   []func() // each runs a rank's stream up to here
	inputs   [][]byte
	arrivals int
	broken   bool
	queued   chan struct{} // by all
	arrived  chan struct{} // all inputs, or the news that it is broken
}

func await(ready, aborted chan struct{}) {
	select {
	case <-ready:
	case <-aborted:
		require(false, "the communicator was aborted")
	case <-time.After(patience):
		require(false, "another rank never came")
	}
}

func (m *Machine) nccl() *driver.NCCL {
	return &driver.NCCL{
		GetErrorString: m.message,
		GetUniqueID:    func(id *driver.UniqueID) status { return m.call(func() { rand.Read(id.Bytes[:]) }) },
		CommInitRank: func(h *handle, size int32, id driver.UniqueID, rank int32) status {
			return m.onCard(func(c *card) { *h = m.keep(join(c, id, int(rank), int(size))) })
		},
		CommDestroy: func(h handle) status {
			return m.onCard(func(*card) {
				c := find[communicator](m, h)
				require(c.stream == nil || c.stream.done >= c.place, "a collective is pending")
				m.objects.Delete(h)
			})
		},
		CommAbort: func(h handle) status {
			return m.call(func() {
				close(find[communicator](m, h).aborted)
				m.objects.Delete(h)
			})
		},
		ReduceScatter: func(src, dst driver.Pointer, n uint64, dataType, op int32, comm, on handle) status {
			return m.collect(collective{"ReduceScatter", int(n), 0}, src, dst, dataType, op, comm, on)
		},
		AllGather: func(src, dst driver.Pointer, n uint64, dataType int32, comm, on handle) status {
			return m.collect(collective{"AllGather", int(n), 0}, src, dst, dataType, driver.NCCLSum, comm, on)
		},
		Reduce: func(src, dst driver.Pointer, n uint64, dataType, op, root int32, comm, on handle) status {
			return m.collect(collective{"Reduce", int(n), int(root)}, src, dst, dataType, op, comm, on)
		},
		Broadcast: func(src, dst driver.Pointer, n uint64, dataType, root int32, comm, on handle) status {
			return m.collect(collective{"Broadcast", int(n), int(root)}, src, dst, dataType, driver.NCCLSum, comm, on)
		},
	}
}

// unlocked lets others use the card while f waits for them.
func (c *card) unlocked(f func()) {
	c.mu.Unlock()
	defer c.mu.Lock()
	f()
}

func (g *group) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func join(c *card, id driver.UniqueID, rank, size int) *communicator {
	found, _ := groups.LoadOrStore(id, &group{cards: make([]*card, size), full: make(chan struct{}), rounds: map[int]*round{}})
	g := found.(*group)
	g.locked(func() {
		require(size == len(g.cards) && rank >= 0 && rank < size && g.cards[rank] == nil, "rank %d of %d doesn't fit the others", rank, size)
		if g.cards[rank] = c; !slices.Contains(g.cards, nil) {
			groups.Delete(id)
			close(g.full)
		}
	})
	c.unlocked(func() { await(g.full, nil) })
	for i, other := range g.cards {
		require(slices.Index(g.cards, other) == i, "two ranks have the same GPU")
	}
	return &communicator{group: g, rank: rank, aborted: make(chan struct{})}
}

func (m *Machine) collect(what collective, src, dst driver.Pointer, dataType, op int32, comm, on handle) status {
	return m.onStream(on, func(s *stream) {
		c := find[communicator](m, comm)
		require(c.cards[c.rank] == s.card, "the communicator is not of the current context")
		require(dataType == driver.NCCLFloat32 && op == driver.NCCLSum && what.Root >= 0 && what.Root < len(c.cards), "an unknown type, sum or root")
		size, own := 4*what.N, driver.Pointer(4*what.N*c.rank)
		switch what.Name {
		case "ReduceScatter":
			require(dst == src+own, "ReduceScatter is not in place")
			size *= len(c.cards)
		case "AllGather":
			require(src == dst+own, "AllGather is not in place")
		}
		var r *round
		place := s.queue(what.Name, func() {
			c.exchange(s, r, append([]byte{}, s.peek(src, size)...))
			r.deliver(s.card, c.rank, dst)
		})
		c.stream, c.place = s, place
		r = c.post(what, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.runTo(place)
			c.locked(func() { r.abandonUnless(r.inputs[c.rank] != nil) })
		})
	})
}

// post enters this rank's next collective.
func (c *communicator) post(what collective, push func()) (r *round) {
	c.locked(func() {
		if r = c.rounds[c.calls]; r == nil {
			r = &round{collective: what, inputs: make([][]byte, len(c.cards)), queued: make(chan struct{}), arrived: make(chan struct{})}
			c.rounds[c.calls] = r
		}
		r.abandonUnless(r.collective == what)
		if r.pushes = append(r.pushes, push); len(r.pushes) == len(c.cards) {
			delete(c.rounds, c.calls)
			close(r.queued)
		}
		c.calls++
	})
	return r
}

func (r *round) abandonUnless(ok bool) {
	if !ok && !r.broken {
		r.broken = true
		close(r.arrived)
	}
}

// exchange gives this rank's input, and waits for the others'. Real streams run by themselves,
// so the first rank here pushes all streams on: their hosts may be waiting for something else.
func (c *communicator) exchange(s *stream, r *round, input []byte) {
	s.unlocked(func() {
		await(r.queued, c.aborted)
		c.locked(func() {
			if r.arrivals++; r.arrivals == 1 {
				for _, push := range r.pushes {
					go push()
				}
			}
			if r.inputs[c.rank] = input; r.arrivals == len(c.cards) && !r.broken {
				close(r.arrived)
			}
		})
		await(r.arrived, c.aborted)
	})
	c.locked(func() { require(!r.broken, "the ranks' calls differ from %+v, or one has failed", r.collective) })
}

func (r *round) deliver(c *card, rank int, dst driver.Pointer) {
	sum := func(first int) {
		out := c.write(dst, 4*r.N)
		for i := range r.N {
			var total float32
			for _, input := range r.inputs {
				total += floatAt(input, first+i)
			}
			putFloat(out, i, total)
		}
	}
	switch {
	case r.Name == "ReduceScatter":
		sum(rank * r.N)
	case r.Name == "Reduce" && rank == r.Root:
		sum(0)
	case r.Name == "AllGather":
		copy(c.write(dst, 4*r.N*len(r.inputs)), bytes.Join(r.inputs, nil))
	case r.Name == "Broadcast":
		copy(c.write(dst, 4*r.N), r.inputs[r.Root])
	}
}
