package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/gradus-ml/gradus/internal/bpe"
	"github.com/gradus-ml/gradus/internal/tokenfile"
)

const (
	// jobBytes is how much text one goroutine tokenizes at a time.
	jobBytes = 64 << 10
	// maxWord limits a run of text in which GPT-2's tokenizer allows no cut. Merging it takes
	// about 20 bytes of memory a byte.
	maxWord = 16 << 20
)

// An encoder tokenizes documents in parallel and emits their ids in order, two bytes each.
// It holds a few jobs at a time. Its methods are for one goroutine.
type encoder struct {
	options  *Options
	emit     func(raw []byte) error
	jobBytes int

	text    []byte  // the end of the present document, not yet in a piece
	started bool    // part of the present document is in a piece
	pieces  []piece // the next job
	size    int     // of pieces

	jobs    []job // under way, oldest first
	flying  int   // the size of jobs
	running chan struct{}
}

// A piece is text whose ids do not depend on what is around it.
type piece struct {
	text  string
	first bool // of its document
}

type job struct {
	size int
	ids  chan []byte
}

func newEncoder(options *Options, emit func([]byte) error) *encoder {
	return &encoder{options: options, emit: emit, jobBytes: jobBytes, running: make(chan struct{}, options.Threads)}
}

// document tokenizes all of r as one document. An empty one gives no ids.
func (e *encoder) document(r io.Reader) error {
	e.started = false
	for want := e.jobBytes; ; {
		buffer := bytes.NewBuffer(e.text)
		_, err := io.CopyN(buffer, r, int64(want-len(e.text)))
		if e.text = buffer.Bytes(); errors.Is(err, io.EOF) {
			return e.take(len(e.text))
		} else if err != nil {
			return err
		}
		const lookahead = 64 // covers what lastCut leaves undecided
		if cut := e.lastCut(); cut > 0 {
			if err := e.take(cut); err != nil {
				return err
			}
			want = len(e.text) + e.jobBytes
		} else if want = min(2*want, maxWord+lookahead); want <= len(e.text) {
			return fmt.Errorf("the text has a run of over %d MiB of only letters, digits, symbols or spaces; break it up or remove it",
				maxWord>>20)
		}
	}
}

// lastCut returns a late place in e.text where a piece may end, whatever follows, or 0.
func (e *encoder) lastCut() int {
	cut := max(0, len(e.text)-len(bpe.Marker)) // so a marker that spans the cut is whole
	if e.options.Tokenizer.VocabSize() == bpe.Size {
		cut = bpe.LastCut(e.text[:cut])
	}
	if cut > 0 && !e.options.LiteralEndOfText {
		from := max(0, cut-len(bpe.Marker)+1)
		if i := bytes.Index(e.text[from:], []byte(bpe.Marker)); i >= 0 && from+i < cut {
			return from + i + len(bpe.Marker)
		}
	}
	return cut
}

// take moves the first n bytes of e.text into the next job.
func (e *encoder) take(n int) error {
	if n == 0 {
		return nil
	}
	e.pieces, e.size = append(e.pieces, piece{string(e.text[:n]), !e.started}), e.size+n
	e.text, e.started = e.text[:copy(e.text, e.text[n:])], true
	if e.size < e.jobBytes/2 {
		return nil
	}
	e.start()
	// Jobs of very long words go one at a time, for the memory they take.
	for len(e.jobs) > 2*e.options.Threads || e.flying > 4*e.options.Threads*jobBytes+maxWord/4 {
		if err := e.emitOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) start() {
	pieces, j := e.pieces, job{e.size, make(chan []byte, 1)}
	e.jobs, e.flying, e.pieces, e.size = append(e.jobs, j), e.flying+e.size, nil, 0
	t, encode := e.options.Tokenizer, e.options.Tokenizer.Encode
	if e.options.LiteralEndOfText {
		encode = t.EncodeLiteral
	}
	go func() {
		e.running <- struct{}{}
		defer func() { <-e.running }()
		var raw []byte
		for _, p := range pieces {
			if p.first && !e.options.NoSeparators {
				raw = tokenfile.Append(raw, []int32{t.EndOfText()}, 2)
			}
			raw = tokenfile.Append(raw, encode(p.text), 2)
		}
		j.ids <- raw
	}()
}

func (e *encoder) emitOldest() error {
	j := e.jobs[0]
	e.jobs, e.flying = e.jobs[1:], e.flying-j.size
	return e.emit(<-j.ids)
}

// flush emits the ids of all documents so far.
func (e *encoder) flush() error {
	if len(e.pieces) > 0 {
		e.start()
	}
	for len(e.jobs) > 0 {
		if err := e.emitOldest(); err != nil {
			return err
		}
	}
	return nil
}
