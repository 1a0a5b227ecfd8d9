package textio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"
)

// A decoder appends src to dst as UTF-8. It stops before half a character, and, with valid false,
// before an invalid one.
type decoder func(dst, src []byte) (out []byte, used int, valid bool)

// Encoding is a character encoding.
type Encoding struct {
	Name string
	// Alias is true if its text may pass for UTF-8 with another meaning.
	Alias      bool
	newDecoder func() decoder
}

// UTF8 is the encoding of text that has no sign of another.
func UTF8() Encoding {
	return Encoding{Name: "utf-8", newDecoder: func() decoder { return decodeUTF8 }}
}

// Lookup returns the encoding that a name stands for on the web, such as windows-1252 or shift_jis.
func Lookup(name string) (Encoding, error) {
	for _, spelling := range []string{name, strings.ReplaceAll(name, "-", ""), strings.ReplaceAll(name, "_", "-")} {
		found, err := htmlindex.Get(spelling)
		if err != nil || found == encoding.Replacement {
			continue
		}
		switch canonical, _ := htmlindex.Name(found); canonical {
		case "utf-8":
			return UTF8(), nil
		case "utf-16le":
			return wide(canonical, 2, binary.LittleEndian), nil
		case "utf-16be":
			return wide(canonical, 2, binary.BigEndian), nil
		default:
			return Encoding{canonical, canonical == "iso-2022-jp", func() decoder { return legacy(found.NewDecoder()) }}, nil
		}
	}
	return Encoding{}, fmt.Errorf("unknown encoding %q: use a name such as windows-1252, iso-8859-2, shift_jis, gbk or utf-16le", name)
}

// Detect returns the encoding shown by the start of a file: by a byte-order mark, or by the zero
// bytes of UTF-16 that is mostly ASCII.
func Detect(head []byte) (e Encoding, found bool) {
	switch {
	case bytes.HasPrefix(head, []byte(byteOrderMark)):
		return UTF8(), true
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")):
		return wide("utf-32le", 4, binary.LittleEndian), true
	case bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")):
		return wide("utf-32be", 4, binary.BigEndian), true
	case bytes.HasPrefix(head, []byte("\xff\xfe")), mostlyASCII16(head, binary.LittleEndian):
		return wide("utf-16le", 2, binary.LittleEndian), true
	case bytes.HasPrefix(head, []byte("\xfe\xff")), mostlyASCII16(head, binary.BigEndian):
		return wide("utf-16be", 2, binary.BigEndian), true
	}
	return UTF8(), false
}

func mostlyASCII16(head []byte, order binary.ByteOrder) bool {
	ascii := 0
	for i := 0; i+1 < len(head); i += 2 {
		if order.Uint16(head[i:]) < utf8.RuneSelf {
			ascii++
		}
	}
	return len(head)%2 == 0 && ascii > len(head)/4
}

func decodeUTF8(dst, src []byte) ([]byte, int, bool) {
	// All but the last character is checked in one quick call.
	used := max(0, len(src)-1)
	for used > 0 && len(src)-used < utf8.UTFMax && !utf8.RuneStart(src[used]) {
		used--
	}
	if !utf8.Valid(src[:used]) {
		used = 0
	}
	for utf8.FullRune(src[used:]) {
		r, size := utf8.DecodeRune(src[used:])
		if r == utf8.RuneError && size == 1 {
			return append(dst, src[:used]...), used, false
		}
		used += size
	}
	return append(dst, src[:used]...), used, true
}

// wide is UTF-16 or UTF-32. The decoders of x/text can't tell a damaged character from U+FFFD.
func wide(name string, unit int, order binary.ByteOrder) Encoding {
	decode := func(dst, src []byte) ([]byte, int, bool) {
		used := 0
		for len(src)-used >= unit {
			r, size := rune(order.Uint16(src[used:])), unit
			if unit == 4 {
				r = rune(order.Uint32(src[used:]))
			} else if utf16.IsSurrogate(r) {
				if size = 4; len(src)-used < size {
					break
				}
				if r = utf16.DecodeRune(r, rune(order.Uint16(src[used+2:]))); r == utf8.RuneError {
					return dst, used, false
				}
			}
			if !utf8.ValidRune(r) {
				return dst, used, false
			}
			dst, used = utf8.AppendRune(dst, r), used+size
		}
		return dst, used, true
	}
	return Encoding{name, true, func() decoder { return decode }}
}

// legacy makes a decoder strict: it takes the U+FFFD that x/text writes as the mark of an invalid byte.
func legacy(t transform.Transformer) decoder {
	return func(dst, src []byte) ([]byte, int, bool) {
		room := 4 * len(src)
		dst = slices.Grow(dst, room)
		out := dst[len(dst) : len(dst)+room]
		n, used, err := t.Transform(out, src, false)
		if bad := bytes.IndexRune(out[:n], utf8.RuneError); bad >= 0 {
			t.Reset()
			n, used, _ = t.Transform(out[:bad], src, false) // stops, for lack of room, at the invalid byte
			return dst[:len(dst)+n], used, false
		}
		return dst[:len(dst)+n], used, err == nil || errors.Is(err, transform.ErrShortSrc)
	}
}
