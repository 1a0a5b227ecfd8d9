package transport

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// Local returns the endpoints of a job of n goroutines. A receiver copies straight from the sender's buffer.
// Goroutines can't be paused or killed one by one, so the timeout only bounds a deadlock.
func Local(n int, timeout time.Duration) []*Endpoint {
	h := &hub{timeout: timeout, members: make([]member, n)}
	h.job, h.fail = context.WithCancelCause(context.Background())
	endpoints := make([]*Endpoint, n)
	for rank := range endpoints {
		config := Config{Rank: rank, Size: n, Threads: max(1, runtime.GOMAXPROCS(0)/n), Timeout: timeout}
		endpoints[rank] = NewEndpoint(config, localLink{h, rank})
	}
	return endpoints
}

type hub struct {
	timeout time.Duration
	job     context.Context
	fail    context.CancelCauseFunc

	mu        sync.Mutex // guards the rest, and the counts in every localChannel
	members   []member
	delivered uint64 // messages delivered
}

type member struct {
	inbox   []pendingSend   // sent to this member and not yet taken, oldest first
	blocked []*localChannel // its exchanges that can't go on
	left    bool
}

type pendingSend struct {
	from *localChannel
	data []byte
}

type localLink struct {
	*hub
	rank int
}

func (l localLink) Fail(cause error) { l.fail(cause) }
func (l localLink) Err() error       { return context.Cause(l.job) }

func (l localLink) Open(tag int) ExchangeFunc {
	c := &localChannel{localLink: l, tag: tag, woken: make(chan struct{}, 1)}
	return c.exchange
}

func (l localLink) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members[l.rank].left = true
	for i := range l.members {
		l.members[i].wake(func(*localChannel) bool { return true })
	}
	return l.Err()
}

func (m *member) wake(match func(*localChannel) bool) {
	m.blocked = slices.DeleteFunc(m.blocked, func(c *localChannel) bool {
		if !match(c) {
			return false
		}
		select {
		case c.woken <- struct{}{}:
		default:
		}
		return true
	})
}

type localChannel struct {
	localLink
	tag        int
	woken      chan struct{}
	timer      *time.Timer
	unreceived int // sends still in an inbox
	copying    int // sends that a receiver is reading now
}

func (c *localChannel) is(other *localChannel) bool      { return other == c }
func (c *localChannel) sameTag(other *localChannel) bool { return other.tag == c.tag }

func (c *localChannel) exchange(ctx context.Context, sends, receives []Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreceived = len(sends)
	for _, m := range sends {
		to := &c.members[m.Peer]
		to.inbox = append(to.inbox, pendingSend{c, m.Data})
		to.wake(c.sameTag)
	}
	var err error
	for i := 0; i < len(receives) && err == nil; i++ {
		err = c.receive(ctx, receives[i])
	}
	for err == nil && c.unreceived+c.copying > 0 {
		err = c.checkReceivers(sends)
		if err == nil {
			err = c.wait(ctx)
		}
	}
	if err != nil {
		c.cancelSends(sends)
	}
	return err
}

func (c *localChannel) receive(ctx context.Context, m Message) error {
	self := &c.members[c.rank]
	for {
		i := slices.IndexFunc(self.inbox, func(p pendingSend) bool { return p.from.rank == m.Peer && p.from.tag == c.tag })
		if i >= 0 {
			return c.take(i, m)
		}
		if c.members[m.Peer].left {
			return LeftError(m.Peer)
		}
		if err := c.wait(ctx); err != nil {
			return err
		}
	}
}

// take copies entry i of the inbox, without the lock so that replicas copy in parallel.
func (c *localChannel) take(i int, m Message) error {
	self := &c.members[c.rank]
	p := self.inbox[i]
	if len(p.data) != len(m.Data) {
		return LengthError(m.Peer, len(m.Data))
	}
	self.inbox = slices.Delete(self.inbox, i, i+1)
	p.from.unreceived--
	p.from.copying++
	c.mu.Unlock()
	copy(m.Data, p.data)
	c.mu.Lock()
	p.from.copying--
	c.delivered++
	if p.from.unreceived+p.from.copying == 0 {
		c.members[m.Peer].wake(p.from.is)
	}
	return nil
}

func (c *localChannel) owns(p pendingSend) bool { return p.from == c }

func (c *localChannel) checkReceivers(sends []Message) error {
	for _, m := range sends {
		if to := &c.members[m.Peer]; to.left && slices.ContainsFunc(to.inbox, c.owns) {
			return LeftError(m.Peer)
		}
	}
	return nil
}

// cancelSends withdraws the sends, and waits until no receiver is reading their buffers.
func (c *localChannel) cancelSends(sends []Message) {
	for _, m := range sends {
		to := &c.members[m.Peer]
		to.inbox = slices.DeleteFunc(to.inbox, c.owns)
	}
	for c.copying > 0 {
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
}

// wait drops the lock until something may have changed.
func (c *localChannel) wait(ctx context.Context) error {
	self, delivered := &c.members[c.rank], c.delivered
	self.blocked = append(self.blocked, c)
	c.mu.Unlock()
	if c.timer == nil {
		c.timer = time.NewTimer(c.timeout)
	}
	c.timer.Reset(c.timeout)
	var err error
	expired := false
	select {
	case <-c.woken:
	case <-c.timer.C:
		expired = true
	case <-c.job.Done():
		err = c.Err()
	case <-ctx.Done():
		err = ctx.Err()
	}
	c.timer.Stop()
	c.mu.Lock()
	if expired && delivered == c.delivered && !slices.ContainsFunc(c.members, member.running) {
		err = DeadlockError(c.timeout)
	}
	self.blocked = slices.DeleteFunc(self.blocked, c.is)
	return err
}

func (m member) running() bool { return !m.left && len(m.blocked) == 0 }
