package mpilink

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/dist/transport"
)

// Beside the data, ranks send each other control messages: a kind, a 32-bit number, and perhaps a text. Heartbeats go
// round a ring, so their cost per rank doesn't grow with the job; the rank that misses them tells the others.
const (
	kindHeartbeat = iota // to the next rank; the number counts stalled ranks in a row, ending with the sender
	kindFailure          // to all; the text is the cause
	kindGoodbye          // to all; the number is the sender, which will exchange no more
	kindLast             // to the next rank, after all goodbyes; no heartbeat follows

	controlHeaderSize = 5
	maxControlSize    = 1024
)

// failureSendTime bounds the time spent telling the others of a failure.
const failureSendTime = time.Second

type control struct {
	ready  chan struct{} // always closed
	inbox  request
	outbox []*controlMessage
	pinner runtime.Pinner

	left            []bool // by rank
	ticksSinceLeft  []int  // ticks since each rank left
	goodbyes        int
	sentLast        bool
	gotLast         bool
	gotFailure      bool
	stalled         int // ticks of waiting in which nothing moved
	previousStalled int
}

type controlMessage struct {
	request
	pinner runtime.Pinner
}

func (p *poller) startControl() error {
	p.ready = make(chan struct{})
	close(p.ready)
	p.left, p.ticksSinceLeft = make([]bool, p.size), make([]int, p.size)
	p.inbox = request{peer: anyPeer, data: make([]byte, maxControlSize), incoming: true}
	p.pinner.Pin(&p.inbox.data[0])
	return p.lib.receive(&p.inbox, controlTag)
}

func (p *poller) sendControl(peer int, kind byte, number int, text string) error {
	data := append(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(number)), text...)
	n := &controlMessage{request: request{peer: peer, data: data[:min(len(data), maxControlSize)]}}
	n.pinner.Pin(&data[0])
	if err := p.lib.send(&n.request, controlTag); err != nil {
		n.pinner.Unpin()
		return n.explain(err)
	}
	p.outbox = append(p.outbox, n)
	return nil
}

func (p *poller) broadcastControl(kind byte, text string) (err error) {
	for peer := range p.size {
		if peer != p.rank {
			err = errors.Join(err, p.sendControl(peer, kind, p.rank, text))
		}
	}
	return err
}

// heartbeat sends a heartbeat, and detects a deadlock or a wait for a rank that has left.
func (p *poller) heartbeat() error {
	for peer, left := range p.left {
		if left {
			p.ticksSinceLeft[peer]++
		}
	}
	for _, op := range p.active {
		op.age++
		// What a rank sent before its goodbye may arrive after it.
		if peer := op.requests[op.next].peer; min(op.age, p.ticksSinceLeft[peer]) >= p.timeoutTicks()/2 {
			return transport.LeftError(peer)
		}
	}
	if len(p.active) > 0 || p.left[p.rank] {
		p.stalled++
	}
	stalledRanks := 0
	if p.stalled >= p.timeoutTicks() {
		stalledRanks = p.previousStalled + 1
	}
	// Twice round the ring: every rank was stalled at two visits, so all were at once.
	if stalledRanks > 2*p.size && len(p.active) > 0 {
		return transport.DeadlockError(p.options.Timeout)
	}
	if p.sentLast {
		return nil
	}
	return p.sendControl(p.nextRank(), kindHeartbeat, stalledRanks, "")
}

func (p *poller) leave() error {
	p.left[p.rank] = true
	p.goodbyes++
	return p.broadcastControl(kindGoodbye, "")
}

func (p *poller) expectsControl() bool { return !p.gotLast || p.goodbyes < p.size }

// canFinalize reports that no message to or from this rank is left, as MPI_Finalize requires.
func (p *poller) canFinalize() bool { return p.sentLast && !p.expectsControl() && len(p.outbox) == 0 }

func (p *poller) pollControl() error {
	for p.expectsControl() {
		done, length, err := p.lib.test(&p.inbox)
		if err != nil {
			return err
		}
		if !done {
			break
		}
		if err := p.read(p.inbox.data[:length]); err != nil {
			return err
		}
		if p.expectsControl() {
			if err := p.lib.receive(&p.inbox, controlTag); err != nil {
				return err
			}
		}
	}
	if p.gotLast {
		p.previousAlive.Store(true) // the previous rank sends no more heartbeats
	}
	if p.goodbyes == p.size && !p.sentLast {
		p.sentLast = true
		if err := p.sendControl(p.nextRank(), kindLast, 0, ""); err != nil {
			return err
		}
	}
	return p.flush()
}

func (p *poller) read(data []byte) error {
	if len(data) >= controlHeaderSize {
		switch number := binary.LittleEndian.Uint32(data[1:]); {
		case data[0] == kindHeartbeat:
			p.previousStalled = int(number)
			p.previousAlive.Store(true)
			return nil
		case data[0] == kindFailure:
			p.gotFailure = true
			p.Fail(errors.New(strings.ToValidUTF8(string(data[controlHeaderSize:]), "")))
			return p.Err()
		case data[0] == kindGoodbye && number < uint32(p.size):
			p.left[number] = true
			p.goodbyes++
			return nil
		case data[0] == kindLast:
			p.gotLast = true
			return nil
		}
	}
	return fmt.Errorf("got an unknown control message of %d bytes; run the same program on every rank", len(data))
}

// flush drops the control messages that were sent or have failed.
func (p *poller) flush() (firstErr error) {
	pending := p.outbox[:0]
	for _, n := range p.outbox {
		done, _, err := p.lib.test(&n.request)
		if !done && err == nil {
			pending = append(pending, n)
			continue
		}
		n.pinner.Unpin()
		if err != nil && firstErr == nil {
			firstErr = n.explain(err)
		}
	}
	p.outbox = pending
	return firstErr
}

// broadcastFailure tells the others why the job failed. A rank that this doesn't reach finds out when the heartbeats stop.
func (p *poller) broadcastFailure() {
	if p.gotFailure {
		return
	}
	_ = p.broadcastControl(kindFailure, p.Err().Error())
	for waited := time.Duration(0); len(p.outbox) > 0 && waited < failureSendTime; waited += maxSleep {
		_ = p.flush()
		p.lib.pause(maxSleep)
	}
}
