package sampling

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// textStream turns tokens' bytes into text, holding back what may yet become a stop string or a
// whole character. The text does not depend on how the bytes were cut into tokens.
type textStream struct {
	stops   [][]byte
	pending []byte
}

// add returns the text that is now certain, and whether a stop string ended it.
func (t *textStream) add(piece []byte) (text string, stopped bool) {
	for _, b := range piece {
		t.pending = append(t.pending, b)
		longest := 0
		for _, stop := range t.stops {
			if bytes.HasSuffix(t.pending, stop) {
				longest = max(longest, len(stop))
			}
		}
		if longest > 0 {
			t.pending = t.pending[:len(t.pending)-longest]
			return t.flush(), true
		}
	}
	certain := t.pending[:t.stopStart()]
	end := 0
	for utf8.FullRune(certain[end:]) {
		_, size := utf8.DecodeRune(certain[end:])
		end += size
	}
	return t.take(end), false
}

// stopStart returns the first place from which the pending bytes could grow into a stop string.
func (t *textStream) stopStart() int {
	for i := range t.pending {
		for _, stop := range t.stops {
			if bytes.HasPrefix(stop, t.pending[i:]) {
				return i
			}
		}
	}
	return len(t.pending)
}

func (t *textStream) flush() string { return t.take(len(t.pending)) }

// take removes n bytes. The trip through runes replaces those that are not UTF-8 with U+FFFD.
func (t *textStream) take(n int) string {
	text := string(bytes.Runes(t.pending[:n]))
	t.pending = t.pending[n:]
	return text
}

// Printable spells out the control characters in text, as in \x1b, except newlines and tabs. A model
// can learn to emit a terminal's escape codes, so generated text passes through here to be shown.
// A carriage return could hide what came before it, and is dropped. The codes that reorder a line
// are spelled out too, but not the direction marks and joiners that ordinary text has.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '\r':
		case r != '\n' && r != '\t' && unicode.IsControl(r):
			fmt.Fprintf(&b, `\x%02x`, r)
		case r >= '\u202a' && unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}
