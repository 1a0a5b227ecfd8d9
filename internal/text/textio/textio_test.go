package textio

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestEverySpellingGivesTheCleanText(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	}
	proptest.Check(t, func(t *rapid.T) {
		clean := strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "\n", "\rx", "é", "語", "😀", "\ufffd", "a\ufeff"}), 1, 30).Draw(t, "text"), "")
		saved := strings.ReplaceAll(clean, "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline"))
		for _, e := range encodings {
			raw, _ := e.NewEncoder().Bytes([]byte(saved))
			detected, _ := UTF8.OrMarked(raw)
			for _, source := range []io.Reader{bytes.NewReader(raw), iotest.OneByteReader(bytes.NewReader(raw))} {
				if got, err := io.ReadAll(NewReader(source, detected, false)); err != nil || string(got) != clean {
					t.Fatalf("%v: got %q, %v", e, got, err)
				}
			}
		}
	})
}

func TestInvalidBytesAreLocated(t *testing.T) {
	for _, c := range []struct {
		encoding, raw string
		offset        int64
	}{
		{"utf8", "caf\xe9 au lait", 3},
		{"utf-8", strings.Repeat("é", 20_000) + "\xe8\xaa", 40_000},
		{"utf-8", "\xed\xa0\x80", 0},
		{"utf-16le", "a\x00\x00\xd8b\x00", 2},
		{"utf-16le", "\xfd\xffa\x00\xfd\xff\x00\xdcb\x00", 6}, // after two U+FFFD that are meant
		{"utf-16be", "\x00a\x00", 2},
		{"shift-jis", "a\x82\xa0\x82\x20", 3},
		{"cp1253", "\xe1\xe2\xaa", 2},
	} {
		e, err := Lookup(c.encoding)
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.ReadAll(NewReader(strings.NewReader(c.raw), e, false))
		if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Offset != c.offset {
			t.Errorf("%s %.20q: %v, want offset %d", c.encoding, c.raw, err, c.offset)
		}
	}
}

func FuzzReader(f *testing.F) {
	names := []string{"shift_jis", "windows-1252", "gb18030", "big5", "euc-kr", "euc-jp", "iso-2022-jp", "utf-16be"}
	for i := range names {
		f.Add([]byte("a\r\n\xe8\xaa\x9e\r"), uint8(i))
	}
	f.Add([]byte("\xff\xfea\x00=\xd8\x00\xde"), uint8(0))
	f.Add([]byte("\xff\xfe\x00\x00a\x00\x00\x00"), uint8(0))
	f.Add([]byte("a\x1b$B8l\x1b(B\r\n"), uint8(6))
	f.Fuzz(func(t *testing.T, raw []byte, name uint8) {
		detected, _ := UTF8.OrMarked(raw)
		named, _ := Lookup(names[int(name)%len(names)])
		for _, e := range []Encoding{detected, named} {
			whole, err := io.ReadAll(NewReader(bytes.NewReader(raw), e, false))
			slow, slowErr := io.ReadAll(NewReader(iotest.OneByteReader(bytes.NewReader(raw)), e, false))
			if !utf8.Valid(whole) || (err == nil) != (slowErr == nil) || !bytes.Equal(whole, slow) {
				t.Errorf("%s: %q, %v at once; %q, %v by the byte", e.Name, whole, err, slow, slowErr)
			}
			want := strings.ReplaceAll(strings.TrimPrefix(string(raw), ByteOrderMark), "\r\n", "\n")
			if e.Name == "utf-8" && ((err == nil) != utf8.Valid(raw) || err == nil && string(whole) != want) {
				t.Errorf("%q gave %q, %v", raw, whole, err)
			}
		}
	})
}

func FuzzWithoutNaN(f *testing.F) {
	f.Add(`{"text":"NaN \"Infinity","a":[1,-1]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if json.Valid([]byte(text)) && string(withoutNaN([]byte(text))) != text {
			t.Errorf("valid JSON became %s", withoutNaN([]byte(text)))
		}
	})
}
