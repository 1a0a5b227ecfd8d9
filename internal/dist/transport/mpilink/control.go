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

// Beside the data, ranks send each other notes: a kind, a 32-bit number, and perhaps a text. Heartbeats go round a
// ring, so their cost per rank doesn't grow with the job; the rank that misses them tells all.
const (
	noteHeartbeat = iota // to the following rank; the number counts stalled ranks in a row, ending with the sender
	noteFailure          // to all; the text is the cause
	noteGoodbye          // to all; the number is the sender, which will exchange no more
	noteLast             // to the following rank, after all goodbyes; no heartbeat follows

	noteHead = 5
	maxNote  = 1024
)

// noticeTime bounds the effort to tell the others of a failure.
const noticeTime = time.Second

type control struct {
	ready  chan struct{} // always closed
	inbox  request
	outbox []*note
	pinner runtime.Pinner

	left            []bool // by rank
	leftFor         []int  // ticks since then
	goodbyes        int
	sentLast        bool
	gotLast         bool
	toldOfFailure   bool
	stalled         int // ticks of waiting in which nothing moved
	previousStalled int
}

type note struct {
	request
	pinner runtime.Pinner
}

func (p *poller) startControl() error {
	p.ready = make(chan struct{})
	close(p.ready)
	p.left, p.leftFor = make([]bool, p.size), make([]int, p.size)
	p.inbox = request{peer: anyPeer, data: make([]byte, maxNote), incoming: true}
	p.pinner.Pin(&p.inbox.data[0])
	return p.lib.receive(&p.inbox, controlTag)
}

func (p *poller) tell(peer int, kind byte, number int, text string) error {
	data := append(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(number)), text...)
	n := &note{request: request{peer: peer, data: data[:min(len(data), maxNote)]}}
	n.pinner.Pin(&data[0])
	if err := p.lib.send(&n.request, controlTag); err != nil {
		n.pinner.Unpin()
		return n.explain(err)
	}
	p.outbox = append(p.outbox, n)
	return nil
}

func (p *poller) tellAll(kind byte, text string) (err error) {
	for peer := range p.size {
		if peer != p.rank {
			err = errors.Join(err, p.tell(peer, kind, p.rank, text))
		}
	}
	return err
}

// beat sends a heartbeat, and looks for waits that can't end although every rank is alive.
func (p *poller) beat() error {
	for peer, left := range p.left {
		if left {
			p.leftFor[peer]++
		}
	}
	for _, op := range p.active {
		op.age++
		// What a rank sent before its goodbye may arrive after it.
		if peer := op.requests[op.next].peer; min(op.age, p.leftFor[peer]) >= p.patience()/2 {
			return transport.LeftError(peer)
		}
	}
	if len(p.active) > 0 || p.left[p.rank] {
		p.stalled++
	}
	inRow := 0
	if p.stalled >= p.patience() {
		inRow = p.previousStalled + 1
	}
	// Twice round the ring: every rank was stalled at two visits, so all were at once.
	if inRow > 2*p.size && len(p.active) > 0 {
		return transport.DeadlockError(p.options.Timeout)
	}
	if p.sentLast {
		return nil
	}
	return p.tell(p.following(), noteHeartbeat, inRow, "")
}

func (p *poller) leave() error {
	p.left[p.rank] = true
	p.goodbyes++
	return p.tellAll(noteGoodbye, "")
}

func (p *poller) expectsNotes() bool { return !p.gotLast || p.goodbyes < p.size }

// allParted reports that no message to or from this rank is left, as MPI_Finalize requires.
func (p *poller) allParted() bool { return p.sentLast && !p.expectsNotes() && len(p.outbox) == 0 }

func (p *poller) pollControl() error {
	for p.expectsNotes() {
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
		if p.expectsNotes() {
			if err := p.lib.receive(&p.inbox, controlTag); err != nil {
				return err
			}
		}
	}
	if p.gotLast {
		p.heard.Store(true) // the previous rank owes no more heartbeats
	}
	if p.goodbyes == p.size && !p.sentLast {
		p.sentLast = true
		if err := p.tell(p.following(), noteLast, 0, ""); err != nil {
			return err
		}
	}
	return p.flush()
}

func (p *poller) read(data []byte) error {
	if len(data) >= noteHead {
		switch number := binary.LittleEndian.Uint32(data[1:]); {
		case data[0] == noteHeartbeat:
			p.previousStalled = int(number)
			p.heard.Store(true)
			return nil
		case data[0] == noteFailure:
			p.toldOfFailure = true
			p.Fail(errors.New(strings.ToValidUTF8(string(data[noteHead:]), "")))
			return p.Err()
		case data[0] == noteGoodbye && number < uint32(p.size):
			p.left[number] = true
			p.goodbyes++
			return nil
		case data[0] == noteLast:
			p.gotLast = true
			return nil
		}
	}
	return fmt.Errorf("got an unknown control message of %d bytes; run the same program on every rank", len(data))
}

// flush drops the notes that have gone out, and those that never will.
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

// spreadFailure tells the others why the job failed. Any that it misses will miss this rank's heartbeats.
func (p *poller) spreadFailure() {
	if p.toldOfFailure {
		return
	}
	_ = p.tellAll(noteFailure, p.Err().Error())
	for waited := time.Duration(0); len(p.outbox) > 0 && waited < noticeTime; waited += maxSleep {
		_ = p.flush()
		p.lib.pause(maxSleep)
	}
}
