package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

const (
	// jobBytes is how much text one goroutine tokenizes at a time.
	jobBytes = 64 << 10
	// maxWord limits a run of text in which the tokenizer allows no cut. Merging it takes
	// about 20 bytes of memory a byte.
	maxWord = 16 << 20
	// endingSpace is how much white space may follow a marker that ends a document.
	endingSpace = 8
)

// An encoder tokenizes documents in parallel and emits their ids in order.
// It holds a few jobs at a time. Its methods are for one goroutine.
type encoder struct {
	options    *Options
	tokenizer  *tokens.Tokenizer
	width      int // of an id, in bytes
	emit       func(raw []byte) error
	visit      func(text string) // if set, it gets the pieces, and nothing is tokenized
	jobBytes   int
	source     *Source // of the current document
	singleText bool    // it is the only one, so there is nothing to separate

	// Each document opens with the separator and then with start, such as BOS. Their markers are how a text spells them, or "".
	separator, start    []int32
	marker, startMarker string
	documents           int64 // so far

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
	opening   []int32 // the ids that go before it
	continued bool    // it does not start its document
	source    *Source
	size      int // of its ids, in bytes, once its job has ended
}

type job struct {
	size   int
	pieces []piece
	ids    chan []byte
}

func newEncoder(options *Options, emit func([]byte) error) *encoder {
	t := (*tokens.Tokenizer)(options.Tokenizer)
	e := &encoder{
		options: options, tokenizer: t, width: tokenfile.Width(t.VocabSize()), emit: emit, jobBytes: jobBytes,
		source: &Source{}, running: make(chan struct{}, options.Threads),
	}
	if options.NoSeparators {
		return e
	}
	e.start = t.StartIDs()
	if end := t.EndOfText(); end != tokens.None {
		e.separator, e.marker = []int32{end}, t.Marker(end)
	}
	if len(e.start) > 0 && e.start[0] == t.EndOfText() {
		e.start = e.start[1:]
	} else if len(e.start) == 1 {
		e.startMarker = t.Marker(e.start[0])
	}
	return e
}

// maxEnding is the length of a marker that ends a document, with the white space after it.
func (e *encoder) maxEnding() int { return len(e.marker) + endingSpace }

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
		lookahead := 2*e.maxEnding() + 32 // more than lastCut holds back
		if cut := e.lastCut(); cut > 0 {
			if err := e.take(cut); err != nil {
				return err
			}
			want = len(e.text) + e.jobBytes
			continue
		}
		want = min(2*want, maxWord+lookahead)
		if want <= len(e.text) {
			return fmt.Errorf("the text has a run of over %d MiB, such as of only letters or spaces, that the tokenizer can't divide; break it up or remove it",
				maxWord>>20)
		}
	}
}

// marksDocuments reports whether a marker in the text may stand for a separator.
func (e *encoder) marksDocuments() bool {
	return e.marker != "" && !e.options.LiteralEndOfText && e.options.Format != Text
}

// finish takes the rest of the present document.
func (e *encoder) finish() error {
	tail := e.text[max(0, len(e.text)-e.maxEnding()):]
	trimmed := bytes.TrimRight(tail, " \t\r\n")
	if !e.marksDocuments() || e.singleText || !bytes.HasSuffix(trimmed, []byte(e.marker)) {
		return e.take(len(e.text))
	}
	ending := piece{text: string(tail[len(trimmed)-len(e.marker):]), source: e.source}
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
	limit := len(e.text) - e.maxEnding() - 2*utf8.UTFMax // so finish sees the ending, and the characters after the cut are not of it
	return e.tokenizer.LastCut(e.text, limit, e.options.LiteralEndOfText)
}

// open returns the ids that go before a document, and its text without the markers that they stand for.
func (e *encoder) open(text string) ([]int32, string) {
	separator, start := e.separator, e.start
	if e.documents == 0 && len(start) > 0 {
		separator = nil // such a model never saw anything before its first BOS
	}
	rest := text
	if e.marksDocuments() && !e.singleText && strings.HasPrefix(text, e.marker) {
		e.source.OwnSeparators++
		if len(start) == 0 {
			return nil, text
		}
		rest = text[len(e.marker):]
	}
	if e.startMarker != "" && !e.options.LiteralEndOfText && strings.HasPrefix(rest, e.startMarker) {
		start = nil
	}
	return slices.Concat(separator, start), rest
}

// take moves the first n bytes of e.text into the next job.
func (e *encoder) take(n int) error {
	if n == 0 {
		return nil
	}
	p := piece{text: string(e.text[:n]), continued: e.started, source: e.source}
	if !e.started {
		e.source.Documents++
		e.dropEnding()
		p.opening, p.text = e.open(p.text)
		e.documents++
	}
	e.text, e.started = e.text[:copy(e.text, e.text[n:])], true
	if e.visit != nil {
		e.visit(p.text)
		return nil
	}
	e.pieces, e.size = append(e.pieces, p), e.size+n
	if e.size < e.jobBytes/2 {
		return nil
	}
	e.launch()
	// Jobs of very long words go one at a time, for the memory they take.
	for len(e.jobs) > 2*e.options.Threads || e.pendingBytes > 4*e.options.Threads*jobBytes+maxWord/4 {
		if err := e.emitOldest(); err != nil {
			return err
		}
	}
	return nil
}

var idBuffers = sync.Pool{New: func() any { return new([]int32) }}

func (e *encoder) launch() {
	j := job{e.size, e.pieces, make(chan []byte, 1)}
	e.jobs, e.pendingBytes, e.pieces, e.size = append(e.jobs, j), e.pendingBytes+e.size, nil, 0
	go func() {
		e.running <- struct{}{}
		defer func() { <-e.running }()
		buffer := idBuffers.Get().(*[]int32)
		ids := (*buffer)[:0]
		for i, p := range j.pieces {
			before := len(ids)
			ids = e.tokenizer.Append(append(ids, p.opening...), p.text, tokens.Options{Literal: e.options.LiteralEndOfText, Continued: p.continued})
			j.pieces[i].size = (len(ids) - before) * e.width
		}
		j.ids <- tokenfile.Append(nil, ids, e.width)
		if j.size <= 2*jobBytes {
			*buffer = ids
			idBuffers.Put(buffer)
		}
	}()
}

func (e *encoder) emitOldest() error {
	j := e.jobs[0]
	e.jobs[0] = job{} // or the array would keep its text
	e.jobs, e.pendingBytes = e.jobs[1:], e.pendingBytes-j.size
	raw := <-j.ids
	rest := raw
	for _, p := range j.pieces {
		p.source.Tokens += int64(p.size / e.width)
		p.source.LargestID = max(p.source.LargestID, int64(tokenfile.Largest(rest[:p.size], e.width)))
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
		e.launch()
	}
	for len(e.jobs) > 0 {
		if err := e.emitOldest(); err != nil {
			return err
		}
	}
	return nil
}
