package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/text/bpe"
)

const (
	// jobBytes is how much text one goroutine tokenizes at a time.
	jobBytes = 64 << 10
	// maxWord limits a run of text in which GPT-2's tokenizer allows no cut. Merging it takes
	// about 20 bytes of memory a byte.
	maxWord = 16 << 20
	// maxEnding is the length of a marker that ends a document, with the white space after it.
	maxEnding = len(bpe.Marker) + 8
)

// An encoder tokenizes documents in parallel and emits their ids in order, two bytes each.
// It holds a few jobs at a time. Its methods are for one goroutine.
type encoder struct {
	options    *Options
	emit       func(raw []byte) error
	jobBytes   int
	source     *Source // of the current document
	singleText bool    // it is the only one, so there is nothing to separate

	// A marker that ends a document waits here. The next document's separator replaces it.
	ending         piece
	endingsDropped bool

	text    []byte  // the end of the present document, not yet in a piece
	started bool    // part of the present document is in a piece
	pieces  []piece // the next job
	size    int     // of pieces

	jobs         []job // under way, oldest first
	pendingBytes int   // the total size of jobs
	running      chan struct{}
}

// A piece is text whose ids do not depend on what is around it.
type piece struct {
	text      string
	separated bool // an end-of-text id goes before it
	source    *Source
	size      int // of its ids, in bytes, once its job has ended
}

type job struct {
	size   int
	pieces []piece
	ids    chan []byte
}

func newEncoder(options *Options, emit func([]byte) error) *encoder {
	return &encoder{options: options, emit: emit, jobBytes: jobBytes, source: &Source{}, running: make(chan struct{}, options.Threads)}
}

// document tokenizes all of r as one document. An empty one gives no ids.
func (e *encoder) document(r io.Reader) error {
	e.started = false
	for want := e.jobBytes; ; {
		buffer := bytes.NewBuffer(e.text)
		_, err := io.CopyN(buffer, r, int64(want-len(e.text)))
		e.text = buffer.Bytes()
		if errors.Is(err, io.EOF) {
			return e.finish()
		} else if err != nil {
			return err
		}
		const lookahead = 64 // more than lastCut holds back
		if cut := e.lastCut(); cut > 0 {
			if err := e.take(cut); err != nil {
				return err
			}
			want = len(e.text) + e.jobBytes
			continue
		}
		want = min(2*want, maxWord+lookahead)
		if want <= len(e.text) {
			return fmt.Errorf("the text has a run of over %d MiB of only letters, digits, symbols or spaces; break it up or remove it",
				maxWord>>20)
		}
	}
}

// marksDocuments reports whether a marker in the text may stand for a separator.
func (e *encoder) marksDocuments() bool {
	return !e.options.LiteralEndOfText && !e.options.NoSeparators && e.options.Format != Text
}

// finish takes the rest of the present document.
func (e *encoder) finish() error {
	tail := e.text[max(0, len(e.text)-maxEnding):]
	trimmed := bytes.TrimRight(tail, " \t\r\n")
	if !e.marksDocuments() || e.singleText || !bytes.HasSuffix(trimmed, []byte(bpe.Marker)) {
		return e.take(len(e.text))
	}
	ending := piece{text: string(tail[len(trimmed)-len(bpe.Marker):]), source: e.source}
	e.text = e.text[:len(e.text)-len(ending.text)]
	err := e.take(len(e.text))
	if e.started {
		e.ending = ending
	} else {
		e.source.OwnSeparators++ // the marker was all of it
	}
	return err
}

// dropEnding forgets the marker that ended the last document, if one did.
func (e *encoder) dropEnding() {
	if e.ending.text != "" {
		e.ending.source.OwnSeparators++
		e.ending, e.endingsDropped = piece{}, true
	}
}

// lastCut returns a late place in e.text where a piece may end, whatever follows, or 0.
func (e *encoder) lastCut() int {
	cut := max(0, len(e.text)-len(bpe.Marker)-maxEnding) // so a marker that spans the cut is whole, and finish sees the ending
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
	p := piece{text: string(e.text[:n]), separated: !e.started && !e.options.NoSeparators, source: e.source}
	if !e.started {
		e.source.Documents++
		e.dropEnding()
		if e.marksDocuments() && !e.singleText && strings.HasPrefix(p.text, bpe.Marker) {
			p.separated = false
			e.source.OwnSeparators++
		}
	}
	e.pieces, e.size = append(e.pieces, p), e.size+n
	e.text, e.started = e.text[:copy(e.text, e.text[n:])], true
	if e.size < e.jobBytes/2 {
		return nil
	}
	e.start()
	// Jobs of very long words go one at a time, for the memory they take.
	for len(e.jobs) > 2*e.options.Threads || e.pendingBytes > 4*e.options.Threads*jobBytes+maxWord/4 {
		if err := e.emitOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) start() {
	j := job{e.size, e.pieces, make(chan []byte, 1)}
	e.jobs, e.pendingBytes, e.pieces, e.size = append(e.jobs, j), e.pendingBytes+e.size, nil, 0
	t, encode := e.options.Tokenizer, e.options.Tokenizer.Encode
	if e.options.LiteralEndOfText {
		encode = t.EncodeLiteral
	}
	go func() {
		e.running <- struct{}{}
		defer func() { <-e.running }()
		var raw []byte
		for i, p := range j.pieces {
			before := len(raw)
			if p.separated {
				raw = tokenfile.Append(raw, []int32{t.EndOfText()}, 2)
			}
			raw = tokenfile.Append(raw, encode(p.text), 2)
			j.pieces[i].size = len(raw) - before
		}
		j.ids <- raw
	}()
}

func (e *encoder) emitOldest() error {
	j := e.jobs[0]
	e.jobs[0] = job{} // or the array would keep its text
	e.jobs, e.pendingBytes = e.jobs[1:], e.pendingBytes-j.size
	raw := <-j.ids
	rest := raw
	for _, p := range j.pieces {
		p.source.Tokens += int64(p.size / 2)
		p.source.LargestID = max(p.source.LargestID, int64(tokenfile.Largest(rest[:p.size], 2)))
		rest = rest[p.size:]
	}
	return e.emit(raw)
}

// flush emits the ids of all documents so far.
func (e *encoder) flush() error {
	// No separator follows the last text file, so its end marker stays, unless earlier ones were dropped.
	if e.endingsDropped || e.ending.text != "" && e.ending.source.Format != Text {
		e.dropEnding()
	} else if e.ending.text != "" {
		e.pieces, e.ending = append(e.pieces, e.ending), piece{}
	}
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
