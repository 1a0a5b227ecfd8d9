package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// Replica is one member of a job, and its connection to the others. [Run] and mpi.Start make them.
type Replica opaqueReplica

// opaqueReplica keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueReplica = transport.Endpoint

func (r *Replica) endpoint() *transport.Endpoint { return (*transport.Endpoint)(r) }

// Index returns this replica's number, from 0.
func (r *Replica) Index() int { return r.endpoint().Config().Rank }

// Count returns the number of replicas in the job.
func (r *Replica) Count() int { return r.endpoint().Config().Size }

// Threads returns this replica's share of its machine's CPUs, at least 1: the threads that its runtime should have.
func (r *Replica) Threads() int { return r.endpoint().Config().Threads }

// Timeout returns the job's timeout.
func (r *Replica) Timeout() time.Duration { return r.endpoint().Config().Timeout }

// BytesSent returns the bytes that this replica has sent to others so far.
func (r *Replica) BytesSent() int64 { return r.endpoint().BytesSent() }

// All returns the grouping that has every replica in one group.
func (r *Replica) All() Grouping { return strided(r.Count(), 1, r.Count()) }

// Close leaves the job, and returns the job's failure, if any. Under MPI it waits for the others to close too.
// No collective may be in progress. [Run] closes its replicas itself, and closing again is harmless.
func (r *Replica) Close() error { return r.endpoint().Close() }

// Abort fails the job and closes the replica: the others' collectives return cause. It waits for no one, and takes two
// seconds at most. Under MPI the process should then exit with a status that is not zero, so that the launcher ends
// any rank that can't respond.
func (r *Replica) Abort(cause error) {
	_ = r.endpoint().Fail(cause)
	_ = r.Close()
}

// RunOptions configures [Run].
type RunOptions struct {
	// Timeout is how long all replicas may wait for each other before that counts as a deadlock; 0 means a minute.
	// A replica that is busy never trips it.
	Timeout time.Duration
}

// Run calls fn on each of n replicas, which are goroutines, and waits for all. When one returns an error, the
// context of the others is cancelled and their collectives fail. Run returns the first error, with its replica's number.
func Run(ctx context.Context, n int, options RunOptions, fn func(ctx context.Context, r *Replica) error) error {
	if err := checkCount(n); err != nil {
		return err
	}
	if options.Timeout < 0 {
		return fmt.Errorf("the timeout can't be negative, but is %v", options.Timeout)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	endpoints := transport.Local(n, cmp.Or(options.Timeout, transport.DefaultTimeout))
	var group sync.WaitGroup
	for _, e := range endpoints {
		group.Go(func() {
			err := errors.New("its goroutine ended without returning")
			defer func() {
				if err != nil {
					cancel(e.Fail(err))
				}
				_ = e.Close()
			}()
			err = fn(ctx, (*Replica)(e))
		})
	}
	group.Wait()
	return endpoints[0].Err()
}
