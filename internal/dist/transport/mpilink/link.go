package mpilink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// Options configures Start.
type Options struct {
	Timeout time.Duration // how long a rank may be silent
	Warn    func(string)
	MaxPart int // the longest MPI message in bytes; 0 means 1 GiB, as MPI's counts have 32 bits
}

// minStartTimeout allows for launchers, which can be slow to bring up a large job.
const minStartTimeout = time.Minute

// started mirrors state that MPI keeps for the whole process: it can be initialized only once.
var started atomic.Bool

// Start loads MPI and joins the job that launch describes.
func Start(ctx context.Context, launch Launch, options Options) (*transport.Endpoint, error) {
	if started.Swap(true) {
		return nil, errors.New("MPI can be started only once in a process")
	}
	return start(ctx, launch, options, openLibrary)
}

func start(ctx context.Context, launch Launch, options Options, open func(Launch) (library, error)) (*transport.Endpoint, error) {
	limit := max(options.Timeout, minStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("the MPI job did not come together within %v; check that every rank starts and can reach the others", limit))
	defer cancel()

	l := newLink(options)
	opened := make(chan error, 1)
	go l.serve(launch, open, opened)
	select {
	case err := <-opened:
		if err != nil {
			return nil, err
		}
	case <-ctx.Done():
		l.Fail(context.Cause(ctx))
		return nil, l.Err()
	}

	config := transport.Config{Rank: l.rank, Size: l.size, Timeout: options.Timeout}
	bindings, err := gatherBindings(ctx, l.Open(handshakeTag), config, currentBinding())
	if err != nil {
		l.Fail(cmp.Or(context.Cause(ctx), err))
		return nil, l.Close()
	}
	go l.watch()
	config.Threads = min(cpuShare(bindings, l.rank), runtime.GOMAXPROCS(0))
	if warning := idleWarning(bindings, l.rank, os.Getenv); warning != "" && options.Warn != nil {
		options.Warn(warning)
	}
	return transport.NewEndpoint(config, userLink{l}), nil
}

const (
	controlTag   = 0
	handshakeTag = 1 // the highest tag that the link itself uses
)

// userLink offsets an endpoint's tags, so that they don't collide with the link's own.
type userLink struct{ *link }

func (u userLink) Open(tag int) transport.ExchangeFunc { return u.link.Open(tag + handshakeTag) }

// link hands exchanges to the one thread that may call MPI, so that a wait can end while that thread is stuck.
type link struct {
	options    Options
	rank, size int
	maxTag     int
	job        context.Context
	fail       context.CancelCauseFunc

	posts         chan *operation
	ticks         chan struct{}
	leaving       chan struct{} // closed by Close
	allLeft       chan struct{} // closed when all ranks have left, and only MPI_Finalize remains
	finished      chan struct{} // closed when the thread makes no more calls
	previousAlive atomic.Bool   // the previous rank was heard from since the last tick
}

func newLink(options Options) *link {
	options.MaxPart = cmp.Or(options.MaxPart, 1<<30)
	l := &link{
		options:  options,
		posts:    make(chan *operation, 64),
		ticks:    make(chan struct{}, 1),
		leaving:  make(chan struct{}),
		allLeft:  make(chan struct{}),
		finished: make(chan struct{}),
	}
	l.job, l.fail = context.WithCancelCause(context.Background())
	return l
}

func (l *link) Fail(cause error) { l.fail(cause) }
func (l *link) Err() error       { return context.Cause(l.job) }

// operation is one exchange. A channel reuses its own.
type operation struct {
	tag      int
	requests []request
	next     int // those before it have ended
	age      int // in ticks
	pinner   runtime.Pinner
	done     chan struct{}
}

func (l *link) Open(tag int) transport.ExchangeFunc {
	// A library that doesn't check its arguments would cut the tag short, and mix two channels' messages.
	if tag > l.maxTag {
		return func(context.Context, []transport.Message, []transport.Message) error {
			return fmt.Errorf("the job has made more groups and variables than the %d that this MPI library has tags for (MPI_TAG_UB); "+
				"make each once and use it again", l.maxTag-handshakeTag)
		}
	}
	op := &operation{tag: tag, done: make(chan struct{}, 1)}
	return func(ctx context.Context, sends, receives []transport.Message) error {
		op.requests, op.next, op.age = op.requests[:0], 0, 0
		op.add(receives, true, l.options.MaxPart)
		op.add(sends, false, l.options.MaxPart)
		for posts := l.posts; ; posts = nil {
			select {
			case posts <- op:
			case <-op.done:
				return nil
			case <-l.job.Done():
				return l.Err()
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// add cuts messages into parts. The last is always short, if need be empty, so that a mismatch of lengths is always detected.
func (op *operation) add(messages []transport.Message, incoming bool, maxPart int) {
	for _, m := range messages {
		for at := 0; at <= len(m.Data); at += maxPart {
			part := m.Data[at:][:min(maxPart, len(m.Data)-at)]
			op.requests = append(op.requests, request{peer: m.Peer, data: part, incoming: incoming, whole: len(m.Data)})
		}
	}
}

// Close waits, while their heartbeats last, until all ranks have closed, and then finalizes MPI.
func (l *link) Close() error {
	close(l.leaving)
	limit := l.options.Timeout
	select {
	case <-l.allLeft:
		limit = max(limit, minStartTimeout)
	case <-l.job.Done():
		limit = 2 * failureSendTime
	}
	select {
	case <-l.finished:
	case <-time.After(limit):
		l.Fail(fmt.Errorf("MPI did not shut down within %v; a rank was paused or lost at the very end", limit))
	}
	return l.Err()
}

// tick is the time between heartbeats.
func (l *link) tick() time.Duration { return max(min(l.options.Timeout/10, time.Second), 1) }

// timeoutTicks is the timeout in ticks. Counting ticks, unlike reading a clock, lets a job be suspended as a whole.
func (l *link) timeoutTicks() int { return int(l.options.Timeout / l.tick()) }

func (l *link) previousRank() int { return (l.rank + l.size - 1) % l.size }
func (l *link) nextRank() int     { return (l.rank + 1) % l.size }

// watch drives the heartbeats, and fails the job when those of the previous rank stop.
func (l *link) watch() {
	ticker := time.NewTicker(l.tick())
	defer ticker.Stop()
	// A heartbeat may be seen a tick after it came, and counted a tick after that.
	for silent := 0; silent < l.timeoutTicks()-2; silent++ {
		select {
		case <-ticker.C:
		case <-l.allLeft:
			return
		case <-l.job.Done():
			return
		}
		if l.previousAlive.Swap(false) {
			silent = -1
		}
		select {
		case l.ticks <- struct{}{}:
		default:
		}
	}
	l.Fail(fmt.Errorf("replica %d is not answering replica %d (timeout %v): it was killed, paused or cut off; "+
		"check its machine, or raise the timeout", l.previousRank(), l.rank, l.options.Timeout))
}
