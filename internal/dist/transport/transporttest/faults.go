package transporttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// Fault is a job of at least three replicas in which replica 1 misbehaves.
type Fault struct {
	Name string
	Want string // a phrase in the job's failure, or "" if the job must succeed
	Run  func(*transport.Endpoint) error
}

// Check returns an error unless the job's failure is the one wanted.
func (f Fault) Check(failure error) error {
	if (failure == nil) != (f.Want == "") || failure != nil && !strings.Contains(failure.Error(), f.Want) {
		return fmt.Errorf("%s: the job ended with %q, want %q", f.Name, fmt.Sprint(failure), f.Want)
	}
	return nil
}

// Faults returns what every transport must handle alike.
func Faults() []Fault {
	const length = 1 << 18
	fault := func(name, want string, misbehave func(*transport.Endpoint) error) Fault {
		return Fault{name, want, func(e *transport.Endpoint) error {
			if e.Config().Rank == 1 {
				return misbehave(e)
			}
			return AllToAll(context.Background(), e, length)
		}}
	}
	return []Fault{
		fault("fails", "replica 1: can't read the data", func(*transport.Endpoint) error { return errors.New("can't read the data") }),
		fault("leaves", "replica 1, which has finished", func(*transport.Endpoint) error { return nil }),
		fault("shorter", "bytes expected", func(e *transport.Endpoint) error { return AllToAll(context.Background(), e, length-1) }),
		fault("longer", "bytes expected", func(e *transport.Endpoint) error { return AllToAll(context.Background(), e, 2*length) }),
		fault("deadlocks", "waited for each other", func(e *transport.Endpoint) error {
			e.NewChannel()
			return AllToAll(context.Background(), e, length)
		}),
		fault("cancels", "replica 1: context deadline exceeded", func(e *transport.Endpoint) error {
			ctx, cancel := context.WithTimeout(context.Background(), e.Config().Timeout/10)
			defer cancel()
			e.NewChannel()
			return AllToAll(ctx, e, length)
		}),
		fault("busy", "", func(e *transport.Endpoint) error {
			time.Sleep(2 * e.Config().Timeout)
			return AllToAll(context.Background(), e, length)
		}),
		{"lingers", "", func(e *transport.Endpoint) error {
			if e.Config().Rank == 1 {
				time.Sleep(2 * e.Config().Timeout)
			}
			return nil
		}},
	}
}

// AllToAll exchanges a message of that length with every other replica, on a new channel.
func AllToAll(ctx context.Context, e *transport.Endpoint, length int) error {
	var sends, receives []transport.Message
	for peer := range e.Config().Size {
		if peer != e.Config().Rank {
			sends = append(sends, transport.Message{Peer: peer, Data: make([]byte, length)})
			receives = append(receives, transport.Message{Peer: peer, Data: make([]byte, length)})
		}
	}
	return e.NewChannel().Exchange(ctx, sends, receives)
}
