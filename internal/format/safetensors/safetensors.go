// Package safetensors reads and writes the safetensors format as a stream: a
// header that lists the tensors, then their values one after another.
package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/gradus-ml/gradus/internal/format/numio"
)

// Limits on what is read and written. The header of GPT-2 XL is about 60 kB.
const (
	MaxHeaderSize = 32 << 20 // bytes
	MaxEntries    = 1 << 18
	MaxRank       = 32
	maxMetadata   = 1 << 16 // keys
	maxEntrySize  = 4 << 10 // bytes of JSON for one tensor, which also bounds nesting
	maxDataSize   = 1 << 50 // bytes; far from overflowing an int64
)

const metadataKey = "__metadata__"

var errMetadataSize = fmt.Errorf("the metadata has more than the limit of %d keys", maxMetadata)

// Entry describes one tensor.
type Entry struct {
	Name, DType string
	Shape       []int
	Begin, End  int64 // the tensor's bytes, counted from Header.DataStart
}

// Len is the number of values in the tensor.
func (e Entry) Len() int64 {
	n := int64(1)
	for _, size := range e.Shape {
		n *= int64(size)
	}
	return n
}

// Header is all of a file but the values.
type Header struct {
	Entries   []Entry // in file order, without gaps
	Metadata  map[string]string
	DataStart int64 // where the first tensor starts in the file
}

// Section returns a reader of one tensor's bytes in file.
func (h *Header) Section(file io.ReaderAt, e Entry) *io.SectionReader {
	return io.NewSectionReader(file, h.DataStart+e.Begin, e.End-e.Begin)
}

// description is an entry as the JSON has it.
type description struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// WriteHeader writes the header for entries, whose values the caller then
// writes in the same order. Their Begin and End are ignored.
func WriteHeader(w io.Writer, entries []Entry, metadata map[string]string) error {
	var members [][]byte
	add := func(name string, value any) {
		// Strings, integers and maps of strings always encode.
		key, _ := json.Marshal(name)
		text, _ := json.Marshal(value)
		members = append(members, fmt.Appendf(nil, "%s:%s", key, text))
	}
	if len(metadata) > maxMetadata {
		return errMetadataSize
	}
	if len(metadata) > 0 {
		add(metadataKey, metadata)
	}
	taken := map[string]bool{metadataKey: true}
	offset := int64(0)
	for _, e := range entries {
		size, err := byteSize(e)
		if err != nil {
			return err
		}
		if taken[e.Name] {
			return fmt.Errorf("the tensor name %.80q is used twice", e.Name)
		}
		taken[e.Name] = true
		add(e.Name, description{e.DType, append([]int{}, e.Shape...), []int64{offset, offset + size}})
		offset += size
	}
	text := fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
	for len(text)%8 != 0 { // readers that map the file want aligned values
		text = append(text, ' ')
	}
	if len(text) > MaxHeaderSize || len(entries) > MaxEntries {
		return fmt.Errorf("a header of %d tensors in %d bytes is over the limit of %d in %d",
			len(entries), len(text), MaxEntries, MaxHeaderSize)
	}
	_, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...))
	return err
}

// ReadValues fills dst from values stored in one of package numio's encodings.
// A tensor may be read in several pieces.
func ReadValues[T numio.Value](r io.Reader, dtype string, dst []T) error {
	return numio.Decode(r, numio.Encoding(dtype), dst)
}

// WriteValues writes src as dtype. A tensor may be written in several pieces.
func WriteValues[T numio.Value](w io.Writer, dtype string, src []T) error {
	return numio.Encode(w, numio.Encoding(dtype), src)
}

// elementBits also knows types that we cannot convert, so that such tensors can be skipped.
func elementBits(dtype string) int64 {
	switch dtype {
	case "F4":
		return 4
	case "F6_E2M3", "F6_E3M2":
		return 6
	case "F8_E8M0", "F8_E5M2FNUZ", "F8_E4M3FNUZ":
		return 8
	case "C64":
		return 64
	}
	return 8 * numio.Encoding(dtype).Size()
}

// byteSize checks an entry's type and shape, and returns the size they imply.
func byteSize(e Entry) (int64, error) {
	bits := elementBits(e.DType)
	if bits == 0 {
		return 0, fmt.Errorf("tensor %.80q has the unknown type %.20q", e.Name, e.DType)
	}
	if len(e.Shape) > MaxRank {
		return 0, fmt.Errorf("tensor %.80q has %d axes, and the limit is %d", e.Name, len(e.Shape), MaxRank)
	}
	bound := (bits + 7) / 8
	for _, n := range e.Shape {
		if n < 0 || int64(n) > min(maxDataSize, math.MaxInt)/bound {
			return 0, fmt.Errorf("tensor %.80q has the impossible shape %v", e.Name, e.Shape)
		}
		bound *= max(int64(n), 1)
	}
	if bits*e.Len()%8 != 0 {
		return 0, fmt.Errorf("tensor %.80q ends inside a byte", e.Name)
	}
	return bits * e.Len() / 8, nil
}
