package textio

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Encoding is a character encoding.
type Encoding struct {
	Name  string
	codec encoding.Encoding
}

// The encodings that a byte-order mark can show.
var (
	UTF8    = Encoding{"utf-8", unicode.UTF8}
	UTF16LE = Encoding{"utf-16le", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	UTF16BE = Encoding{"utf-16be", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	utf32LE = Encoding{"utf-32le", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}
	utf32BE = Encoding{"utf-32be", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}
)

var marks = []struct {
	mark     string
	encoding Encoding
}{{ByteOrderMark, UTF8}, {"\xff\xfe\x00\x00", utf32LE}, {"\x00\x00\xfe\xff", utf32BE}, {"\xff\xfe", UTF16LE}, {"\xfe\xff", UTF16BE}}

// Lookup returns the encoding that a name stands for on the web, such as windows-1252 or shift_jis.
func Lookup(name string) (Encoding, error) {
	for _, spelling := range []string{name, strings.ReplaceAll(name, "-", ""), strings.ReplaceAll(name, "_", "-")} {
		codec, err := htmlindex.Get(spelling)
		if err == nil && codec != encoding.Replacement {
			canonical, err := htmlindex.Name(codec)
			return Encoding{canonical, codec}, err
		}
	}
	return Encoding{}, fmt.Errorf("unknown encoding %q: use a name such as windows-1252, iso-8859-2, shift_jis, gbk or utf-16le", name)
}

// OrMarked returns the encoding that a byte-order mark at the start of head shows, or else e.
// unicode.BOMOverride would take UTF-32's mark for UTF-16's, and validate nothing after any mark.
func (e Encoding) OrMarked(head []byte) (found Encoding, marked bool) {
	for _, m := range marks {
		if bytes.HasPrefix(head, []byte(m.mark)) {
			return m.encoding, true
		}
	}
	return e, false
}

// InvalidError reports bytes that are no character of the encoding.
type InvalidError struct {
	Encoding string
	Offset   int64 // in the undecoded input
}

func (e *InvalidError) Error() string {
	return fmt.Sprintf("invalid %s at byte %d", e.Encoding, e.Offset)
}

// A strictDecoder gives an *InvalidError where x/text's decoders would write U+FFFD.
type strictDecoder struct {
	transform.Transformer
	encoding Encoding
	offset   int64
}

func newStrictDecoder(e Encoding) *strictDecoder {
	if e.Name == UTF8.Name {
		return &strictDecoder{Transformer: encoding.UTF8Validator, encoding: e}
	}
	return &strictDecoder{Transformer: e.codec.NewDecoder(), encoding: e}
}

func (d *strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	invalid := errors.Is(err, encoding.ErrInvalidUTF8)
	if d.encoding.Name != UTF8.Name && bytes.ContainsRune(dst[:nDst], utf8.RuneError) {
		goodDst, goodSrc, found := d.firstReplaced(dst[:nDst], src)
		if found {
			nDst, nSrc, invalid = goodDst, goodSrc, true
		}
	}
	d.offset += int64(nSrc)
	if invalid {
		err = &InvalidError{d.encoding.Name, d.offset}
	}
	return nDst, nSrc, err
}

// firstReplaced finds the first U+FFFD in text that stands for invalid bytes, not for a U+FFFD in src.
func (d *strictDecoder) firstReplaced(text, src []byte) (nText, nSrc int, found bool) {
	const replacement = string(utf8.RuneError)
	encoded, _ := d.encoding.codec.NewEncoder().Bytes([]byte(replacement)) // nil if it has no such character
	decoder := d.encoding.codec.NewDecoder()
	for {
		n := bytes.Index(text[nText:], []byte(replacement))
		if n < 0 {
			return 0, 0, false
		}
		_, used, _ := decoder.Transform(make([]byte, n), src[nSrc:], false) // stops there for lack of room
		nText, nSrc = nText+n, nSrc+used
		if encoded == nil || !bytes.HasPrefix(src[nSrc:], encoded) {
			return nText, nSrc, true
		}
		nText, nSrc = nText+len(replacement), nSrc+len(encoded)
	}
}
