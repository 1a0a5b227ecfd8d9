// Package textio reads text as people save it, and gives clean UTF-8. It replaces nothing silently.
package textio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

const byteOrderMark = "\ufeff"

// InvalidError reports bytes that are no character of the encoding.
type InvalidError struct {
	Encoding string
	Offset   int64 // in the undecoded input
}

func (e *InvalidError) Error() string {
	return fmt.Sprintf("invalid %s at byte %d", e.Encoding, e.Offset)
}

// Reader gives its input as UTF-8, without a leading byte-order mark and with LF for CRLF.
type Reader struct {
	// LoneCR makes a CR without an LF end a line too.
	LoneCR bool

	source   io.Reader
	encoding string
	decode   decoder
	raw      []byte // read, but not yet decoded
	offset   int64  // of raw in the input
	text     []byte // decoded, but not yet given
	buffer   []byte
	heldCR   bool // the last piece ended in a CR, which an LF may follow
	err      error
}

// NewReader returns a Reader of source, which is in the given encoding.
func NewReader(source io.Reader, e Encoding) *Reader {
	return &Reader{source: source, encoding: e.Name, decode: e.newDecoder(), raw: make([]byte, 0, 16<<10)}
}

// Read gives all the text before an invalid character, and then an *InvalidError.
func (r *Reader) Read(p []byte) (int, error) {
	for len(r.text) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(p, r.text)
	r.text = r.text[n:]
	return n, nil
}

func (r *Reader) fill() {
	var n int
	n, r.err = r.source.Read(r.raw[len(r.raw):cap(r.raw)])
	r.raw = r.raw[:len(r.raw)+n]

	r.buffer = r.buffer[:0]
	if r.heldCR {
		r.buffer = append(r.buffer, '\r')
	}
	text, used, valid := r.decode(r.buffer, r.raw)
	r.buffer = text
	if r.offset == 0 {
		text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	}
	r.offset += int64(used)
	r.raw = r.raw[:copy(r.raw, r.raw[used:])]
	if !valid || (errors.Is(r.err, io.EOF) && len(r.raw) > 0) {
		r.err = &InvalidError{r.encoding, r.offset}
	}

	if r.heldCR = false; r.err == nil {
		text, r.heldCR = bytes.CutSuffix(text, []byte("\r"))
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		if r.LoneCR {
			text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
		}
	}
	r.text = text
}

// Decode returns a whole small file as a [Reader] gives it. It is UTF-8 unless [Detect] finds otherwise.
func Decode(file []byte) ([]byte, error) {
	e, _ := Detect(file)
	r := NewReader(bytes.NewReader(file), e)
	r.LoneCR = EndsLinesWithCR(Preview(file, e))
	return io.ReadAll(r)
}

// Preview decodes the start of a file. Where that fails it returns head itself, so that the caller
// can still tell damaged text from a binary file.
func Preview(head []byte, e Encoding) []byte {
	text, used, valid := e.newDecoder()(nil, head)
	if !valid && (!e.Alias || used < 64 || e.Name == "iso-2022-jp") {
		text = head
	}
	return bytes.TrimPrefix(text, []byte(byteOrderMark))
}

// EndsLinesWithCR reports whether a [Preview] has several lines, all ended as on the classic Mac.
func EndsLinesWithCR(preview []byte) bool {
	return bytes.Count(preview, []byte("\r")) > 1 && !bytes.Contains(preview, []byte("\n"))
}

// IsBinary reports whether a [Preview] is not of text: it has a NUL, or many other control codes.
func IsBinary(preview []byte) bool {
	controls := 0
	for _, b := range preview {
		switch {
		case b == 0:
			return true
		case b >= '\a' && b <= '\r', b == 0x1a, b == 0x1b: // white space, and what logs and DOS leave in text
		case b < ' ':
			controls++
		}
	}
	return controls > 1+len(preview)/50 || bytes.HasPrefix(preview, []byte("%PDF-"))
}
