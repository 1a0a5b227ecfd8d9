// Package tokenfile reads and writes the token files of llm.c and nanoGPT, and reads NumPy's arrays of ids.
package tokenfile

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/filekind"
)

const (
	// HeaderSize is the size of llm.c's header: 256 words, of which the first three are the magic
	// number, the version and the count of tokens.
	HeaderSize = 1024
	// MaxCount is the most tokens that the header can count.
	MaxCount = math.MaxInt32

	gpt2Magic, gpt2Version   = filekind.TokensMagic, 1
	llamaMagic, llamaVersion = filekind.WideTokensMagic, 7
)

// Layout says where a file's tokens are.
type Layout struct {
	Start int64 // the offset of the first
	Width int   // 2 or 4 bytes each
	Count int64 // -1 without a header

	Tokenizer string // the name that the file records, or ""

	// Stored, if not nil, is the type that the ids have in the file. They are then read through [Layout.Reader].
	Stored *Integer
}

// HasHeader reports whether a file that starts with head is one of llm.c's token files, or an .npy file.
func HasHeader(head []byte) bool {
	kind := filekind.Of(head)
	return kind == filekind.Tokens || kind == filekind.NumPy
}

// Parse returns the layout of a file from its first few kB. Without a header the ids are nanoGPT's
// uint16, or, if the upper half of every four bytes is zero, the int32 of early llm.c.
func Parse(head []byte) (Layout, error) {
	if !HasHeader(head) {
		return parseHeaderless(head)
	}
	if filekind.Of(head) == filekind.NumPy {
		return parseNumPy(head)
	}
	if len(head) < HeaderSize {
		return Layout{}, fmt.Errorf("the token file ends inside its header, after %d bytes; copy or make it again", len(head))
	}
	layout, version := Layout{Start: HeaderSize, Width: 2, Count: int64(word(head, 2))}, int32(gpt2Version)
	if word(head, 0) == llamaMagic {
		layout.Width, version = 4, llamaVersion
	}
	if got := word(head, 1); got != version {
		return Layout{}, fmt.Errorf("token file version %d is not supported, only %d; tokenize the text again", got, version)
	}
	if layout.Count < 0 {
		return Layout{}, fmt.Errorf("the token file's header counts %d tokens; copy or make it again", layout.Count)
	}
	var err error
	layout.Tokenizer, err = parseRecord(head)
	return layout, err
}

// CheckSize returns an error unless the layout fits a file with so many bytes after the header.
func (l Layout) CheckSize(body int64) error {
	width := int64(l.Width)
	if l.Stored != nil {
		width = int64(l.Stored.size)
	}
	if want := l.Count * width; l.Count >= 0 && body != want {
		return fmt.Errorf("the header counts %d tokens, which take %d bytes, but %d follow; copy or make the file again",
			l.Count, want, body)
	}
	if body%width != 0 {
		return fmt.Errorf("%d bytes are not a whole number of %d-byte tokens; copy or make the file again", body, l.Width)
	}
	return nil
}

// Header returns the header of a file of count tokens, at most MaxCount. It records the tokenizer unless that is "".
func Header(count int64, width int, tokenizer string) []byte {
	words := []int32{gpt2Magic, gpt2Version, int32(count)}
	if width == 4 {
		words[0], words[1] = llamaMagic, llamaVersion
	}
	header := Append(nil, words, 4)
	if tokenizer != "" {
		header = appendRecord(header, tokenizer)
	}
	return append(header, make([]byte, HeaderSize-len(header))...)
}

// Width returns the bytes that each id of a vocabulary needs.
func Width(vocab int) int {
	if vocab > math.MaxUint16+1 {
		return 4
	}
	return 2
}

// Append appends ids to dst, in width bytes each.
func Append(dst []byte, ids []int32, width int) []byte {
	dst = slices.Grow(dst, len(ids)*width)
	for _, id := range ids {
		if width == 2 {
			dst = binary.LittleEndian.AppendUint16(dst, uint16(id))
		} else {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(id))
		}
	}
	return dst
}

// Decode fills ids from src, which has width bytes for each.
func Decode(ids []int32, src []byte, width int) {
	for i := range ids {
		if width == 2 {
			ids[i] = int32(binary.LittleEndian.Uint16(src[2*i:]))
		} else {
			ids[i] = word(src, i)
		}
	}
}

// Largest returns the largest whole id in src, read as unsigned.
func Largest(src []byte, width int) (largest uint32) {
	for ; width == 2 && len(src) >= 2; src = src[2:] {
		largest = max(largest, uint32(binary.LittleEndian.Uint16(src)))
	}
	for ; len(src) >= 4; src = src[4:] {
		largest = max(largest, binary.LittleEndian.Uint32(src))
	}
	return largest
}

func word(b []byte, i int) int32 { return int32(binary.LittleEndian.Uint32(b[4*i:])) }
