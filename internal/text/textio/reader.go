// Package textio reads text as people save it, and gives clean UTF-8. It replaces no invalid bytes.
package textio

import (
	"bytes"
	"io"

	"golang.org/x/text/transform"
)

const (
	// ByteOrderMark is the character that may start a file to show its encoding.
	ByteOrderMark = "\ufeff"
	// HeadSize is how much of a file's start is looked at before it is read.
	HeadSize = 8 << 10
)

// NewReader returns source as UTF-8, without a leading byte-order mark and with LF for CRLF. With
// loneCR, a CR by itself ends a line too. The reader gives all the text before an invalid
// character, and then an *InvalidError.
func NewReader(source io.Reader, e Encoding, loneCR bool) io.Reader {
	return transform.NewReader(transform.NewReader(source, newStrictDecoder(e)), &cleaner{loneCR: loneCR})
}

// EndsLinesWithCR reports whether a [Preview] has several lines, all ended as on the classic Mac.
func EndsLinesWithCR(preview []byte) bool {
	return bytes.Count(preview, []byte("\r")) > 1 && !bytes.Contains(preview, []byte("\n"))
}

// A cleaner drops the byte-order mark from UTF-8, and normalizes its line ends.
type cleaner struct {
	transform.NopResetter
	loneCR, started bool
}

func (c *cleaner) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if !c.started && bytes.HasPrefix(src, []byte(ByteOrderMark)) { // the decoder gives whole characters
		nSrc = len(ByteOrderMark)
	}
	c.started = c.started || len(src) > 0
	for nSrc < len(src) {
		line, after, isCR := bytes.Cut(src[nSrc:], []byte("\r"))
		n := copy(dst[nDst:], line)
		nDst, nSrc = nDst+n, nSrc+n
		switch {
		case n < len(line), isCR && nDst == len(dst):
			return nDst, nSrc, transform.ErrShortDst
		case !isCR:
		case len(after) == 0 && !atEOF:
			return nDst, nSrc, transform.ErrShortSrc
		case bytes.HasPrefix(after, []byte("\n")):
			nSrc++
		case c.loneCR:
			dst[nDst], nDst, nSrc = '\n', nDst+1, nSrc+1
		default:
			dst[nDst], nDst, nSrc = '\r', nDst+1, nSrc+1
		}
	}
	return nDst, nSrc, nil
}

// Decode returns a whole small file as [NewReader] gives it. It is UTF-8 unless its mark shows otherwise.
func Decode(file []byte) ([]byte, error) {
	e, _ := UTF8.OrMarked(file)
	return io.ReadAll(NewReader(bytes.NewReader(file), e, EndsLinesWithCR(Preview(file[:min(len(file), HeadSize)], e))))
}

// Preview decodes the start of a file, only to be looked at: it may have U+FFFD for invalid bytes.
func Preview(head []byte, e Encoding) []byte {
	text, _ := e.codec.NewDecoder().Bytes(head)
	return bytes.TrimPrefix(text, []byte(ByteOrderMark))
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
