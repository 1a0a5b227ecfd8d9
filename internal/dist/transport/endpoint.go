// Package transport carries tagged point-to-point messages between the replicas of one job. [Local] joins goroutines,
// and package mpilink joins processes.
//
// A job fails as a whole: after any error, on any replica, every exchange returns the first cause.
package transport

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// DefaultTimeout stands in for a timeout of zero.
const DefaultTimeout = time.Minute

// Message is a buffer to send to a peer, or to fill from one.
type Message struct {
	Peer int
	Data []byte
}

// Link is one replica's side of a way to move messages.
type Link interface {
	// Open returns the function behind [Channel.Exchange] for a positive tag.
	Open(tag int) ExchangeFunc
	// Fail ends the job, unless it has failed already.
	Fail(cause error)
	// Err returns why the job failed, or nil.
	Err() error
	// Close leaves the job. After a failure it waits only briefly, for the others to be told.
	Close() error
}

// ExchangeFunc does the work of [Channel.Exchange] on checked arguments.
type ExchangeFunc func(ctx context.Context, sends, receives []Message) error

// Config describes a replica's place in its job.
type Config struct {
	Rank, Size int
	Threads    int // this replica's share of its machine's CPUs
	Timeout    time.Duration
}

// Endpoint is one replica's connection to the others. It is safe for concurrent use.
type Endpoint struct {
	config Config
	link   Link
	tags   atomic.Int64
	sent   atomic.Int64
	closed atomic.Bool
}

// NewEndpoint puts an endpoint on a link.
func NewEndpoint(config Config, link Link) *Endpoint { return &Endpoint{config: config, link: link} }

// Config returns the replica's place in its job.
func (e *Endpoint) Config() Config { return e.config }

// BytesSent counts the bytes of all completed sends.
func (e *Endpoint) BytesSent() int64 { return e.sent.Load() }

// Fail ends the job because of this replica, and returns the job's first failure.
func (e *Endpoint) Fail(cause error) error {
	if cause == nil {
		cause = errors.New("aborted")
	}
	if e.config.Size > 1 {
		cause = fmt.Errorf("replica %d: %w", e.config.Rank, cause)
	}
	e.link.Fail(cause)
	return e.link.Err()
}

// Err returns why the job failed, or nil.
func (e *Endpoint) Err() error { return e.link.Err() }

// Close leaves the job, and returns its failure if there is one so far. No exchange may be in progress.
func (e *Endpoint) Close() error {
	if e.closed.Swap(true) {
		return e.link.Err()
	}
	return e.link.Close()
}

// Channel is a stream of messages with a tag of its own. It serves one goroutine at a time.
type Channel struct {
	endpoint *Endpoint
	exchange ExchangeFunc
}

// NewChannel returns the next channel. The nth channel of each replica talks to the nth of the others.
func (e *Endpoint) NewChannel() *Channel {
	return &Channel{endpoint: e, exchange: e.link.Open(int(e.tags.Add(1)))}
}

// Exchange starts all sends and receives at once, and waits for all. Messages between two replicas arrive in order,
// and each must be exactly as long as the buffer that receives it. A send may wait for its receive.
//
// An error, ctx's included, fails the job, and an MPI library may then still be writing to the receive buffers.
func (c *Channel) Exchange(ctx context.Context, sends, receives []Message) error {
	e := c.endpoint
	if err := e.Err(); err != nil {
		return err
	}
	if e.closed.Load() {
		return fmt.Errorf("replica %d is closed", e.config.Rank)
	}
	err := errors.Join(ctx.Err(), e.checkPeers(sends), e.checkPeers(receives))
	if err == nil && len(sends)+len(receives) > 0 {
		err = c.exchange(ctx, sends, receives)
	}
	if err != nil {
		return e.Fail(err)
	}
	for _, m := range sends {
		e.sent.Add(int64(len(m.Data)))
	}
	return nil
}

func (e *Endpoint) checkPeers(messages []Message) error {
	for _, m := range messages {
		if m.Peer < 0 || m.Peer >= e.config.Size || m.Peer == e.config.Rank {
			return fmt.Errorf("%d is not one of the other replicas, of %d in all", m.Peer, e.config.Size)
		}
	}
	return nil
}

const sameCalls = "every replica must make the same collective calls in the same order"

// LengthError reports a message that did not have its receive buffer's length.
func LengthError(peer, want int) error {
	return fmt.Errorf("the message from replica %d is not the %d bytes expected; %s", peer, want, sameCalls)
}

// LeftError reports a wait for a replica that has finished.
func LeftError(peer int) error {
	return fmt.Errorf("waited for replica %d, which has finished; %s", peer, sameCalls)
}

// DeadlockError reports that all replicas are waiting and none can go on.
func DeadlockError(timeout time.Duration) error {
	return fmt.Errorf("all replicas have waited for each other for %v; %s", timeout, sameCalls)
}
