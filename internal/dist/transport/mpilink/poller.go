package mpilink

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// MPI moves data only while it is being called. The poller spins briefly, and then sleeps for a growing
// share of the time it has waited, so a long wait costs little CPU and a short one little delay.
const (
	spinTime   = 100 * time.Microsecond
	sleepShare = 16
	maxSleep   = time.Millisecond
)

// poller is the state of the thread that calls MPI.
type poller struct {
	*link
	control
	lib    library
	active []*operation
}

// serve runs that thread: it opens the library, polls it, and finalizes it.
func (l *link) serve(launch Launch, open func(Launch) (library, error), opened chan<- error) {
	runtime.LockOSThread()
	lib, err := open(launch)
	if err != nil {
		opened <- err
		return
	}
	l.rank, l.size = lib.world()
	l.maxTag = lib.maxTag()
	p := &poller{link: l, lib: lib}
	if l.size < 2 || launch.Size != 0 && l.size != launch.Size {
		err = fmt.Errorf("started by %s as one of several ranks, but the MPI library sees a job of %d, so it doesn't match the launcher; "+
			"set %s to the launcher's library, or give srun --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH", launch.Launcher, l.size, LibraryVariable)
		opened <- err
	} else {
		opened <- nil
		if err := p.run(); err != nil {
			l.Fail(fmt.Errorf("replica %d: %w", l.rank, err))
			p.broadcastFailure()
		} else if err := lib.finalize(); err != nil {
			l.Fail(err)
		}
	}
	close(l.finished)
	lib.park(p)
}

// run returns when all ranks have left, or the job has failed.
func (p *poller) run() error {
	if err := p.startControl(); err != nil {
		return err
	}
	lastChange := time.Now()
	for !p.canFinalize() {
		handled, err := p.nextEvent()
		if err != nil {
			return err
		}
		moved, err := p.advance()
		if err != nil {
			return err
		}
		if err := p.pollControl(); err != nil {
			return err
		}
		if handled || moved {
			lastChange = time.Now()
		} else if waited := time.Since(lastChange); waited > spinTime {
			p.lib.pause(min(waited/sleepShare, maxSleep))
		}
	}
	close(p.allLeft)
	return nil
}

// nextEvent handles one event. It waits for one only when nothing is in flight.
func (p *poller) nextEvent() (handled bool, err error) {
	leaving := p.leaving
	if p.left[p.rank] {
		leaving = nil
	}
	var busy <-chan struct{}
	if len(p.active)+len(p.outbox) > 0 || p.left[p.rank] {
		busy = p.ready
	}
	select {
	case <-busy:
		return false, nil
	case op := <-p.posts:
		return true, p.post(op)
	case <-p.ticks:
		return false, p.heartbeat()
	case <-leaving:
		return true, p.leave()
	case <-p.job.Done():
		return true, p.Err()
	}
}

func (p *poller) post(op *operation) error {
	p.active = append(p.active, op)
	p.stalled = 0
	for i := range op.requests {
		r := &op.requests[i]
		if len(r.data) > 0 {
			op.pinner.Pin(&r.data[0])
		}
		begin := p.lib.send
		if r.incoming {
			begin = p.lib.receive
		}
		if err := begin(r, op.tag); err != nil {
			return r.explain(err)
		}
	}
	return nil
}

// advance tests each operation's requests in order, as far as they have ended.
func (p *poller) advance() (moved bool, err error) {
	before := len(p.active)
	for i := 0; i < len(p.active); i++ {
		op := p.active[i]
		for ; op.next < len(op.requests); op.next++ {
			r := &op.requests[op.next]
			done, length, err := p.lib.test(r)
			if done && r.incoming && length != len(r.data) {
				err = errTruncated
			}
			if err != nil {
				return false, r.explain(err)
			}
			if !done {
				break
			}
			if r.incoming && r.peer == p.previousRank() {
				p.previousAlive.Store(true) // on a slow network its heartbeats queue behind its data
			}
			moved, p.stalled, op.age = true, 0, 0
		}
		if op.next == len(op.requests) {
			op.pinner.Unpin()
			clear(op.requests)
			p.active = slices.Delete(p.active, i, i+1)
			i--
			op.done <- struct{}{}
		}
	}
	if 0 < len(p.active) && len(p.active) < before {
		runtime.Gosched() // with one CPU, the goroutine just woken could otherwise not run
	}
	return moved, nil
}

func (r *request) explain(err error) error {
	if errors.Is(err, errTruncated) {
		return transport.LengthError(r.peer, r.whole)
	}
	return fmt.Errorf("lost touch with replica %d: %w; check its machine and the network", r.peer, err)
}
