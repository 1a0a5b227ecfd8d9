package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/filekind"
)

// ReadHeader reads and checks a header, and leaves r at the first tensor.
// Unless fileSize is -1, the tensors must fill the rest of the file exactly.
// The caller adds the file's name to errors.
func ReadHeader(r io.Reader, fileSize int64) (*Header, error) {
	text, err := readText(r, fileSize)
	if err != nil {
		return nil, err
	}
	h := &Header{DataStart: 8 + int64(len(text))}
	if err := h.parse(text); err != nil {
		return nil, fmt.Errorf("its safetensors header is damaged: %w", err)
	}
	dataSize, err := h.order()
	if err != nil {
		return nil, fmt.Errorf("its safetensors header is damaged: %w", err)
	}
	switch want := h.DataStart + dataSize; {
	case fileSize < 0 || fileSize == want:
		return h, nil
	case fileSize < want:
		return nil, filekind.CutShort(fileSize, want)
	default:
		return nil, fmt.Errorf("it has %d bytes, but its header describes only %d; get the file again", fileSize, want)
	}
}

// readText returns the header's JSON. Memory grows with the bytes that arrive,
// not with the length that the file claims.
func readText(r io.Reader, fileSize int64) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(r, 8))
	if err != nil {
		return nil, err
	}
	var length uint64
	if len(head) == 8 {
		length = binary.LittleEndian.Uint64(head)
	}
	if length < 2 || length > MaxHeaderSize {
		more, _ := io.ReadAll(io.LimitReader(r, filekind.HeadSize)) // only to word the error
		if kind := filekind.Of(append(head, more...)); kind != filekind.Safetensors {
			return nil, kind.Mismatch("a safetensors file")
		}
		return nil, fmt.Errorf("it claims a header of %d bytes, outside the limits of 2 and %d; the file is damaged",
			length, MaxHeaderSize)
	}
	first, err := io.ReadAll(io.LimitReader(r, min(int64(length), filekind.HeadSize)))
	if err != nil {
		return nil, err
	}
	if len(first) > 0 && first[0] != '{' {
		return nil, filekind.Of(append(head, first...)).Mismatch("a safetensors file")
	}
	if end := 8 + int64(length); fileSize >= 0 && fileSize < end {
		return nil, filekind.CutShort(fileSize, end)
	}
	text, err := io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(first), r), int64(length)))
	if err == nil && uint64(len(text)) < length {
		err = filekind.CutShort(8+int64(len(text)), 8+int64(length))
	}
	return text, err
}

// parse walks the object's members itself, because a map would hide a repeated name.
func (h *Header) parse(text []byte) error {
	if !utf8.Valid(text) || !json.Valid(text) {
		return errors.New("it is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		name, _ := key.(string)
		if seen[name] {
			return fmt.Errorf("%.80q appears twice", name)
		}
		seen[name] = true
		if err := h.add(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (h *Header) add(name string, value []byte) error {
	if name == metadataKey {
		return h.parseMetadata(value)
	}
	if len(h.Entries) == MaxEntries {
		return fmt.Errorf("it lists more than the limit of %d tensors", MaxEntries)
	}
	var d description
	if len(value) > maxEntrySize || json.Unmarshal(value, &d) != nil || d.Shape == nil || len(d.Offsets) != 2 {
		return fmt.Errorf("tensor %.80q needs a dtype, a shape and two data_offsets", name)
	}
	e := Entry{Name: name, DType: d.DType, Shape: d.Shape, Begin: d.Offsets[0], End: d.Offsets[1]}
	size, err := byteSize(e)
	if err != nil {
		return err
	}
	if e.Begin < 0 || e.Begin > maxDataSize || e.End != e.Begin+size {
		return fmt.Errorf("tensor %.80q needs %d bytes, but its offsets are %d and %d", name, size, e.Begin, e.End)
	}
	h.Entries = append(h.Entries, e)
	return nil
}

// parseMetadata counts the keys as it goes: millions of short ones would take far more memory than their text.
func (h *Header) parseMetadata(text []byte) error {
	errType := errors.New("the metadata is not a map of strings")
	decoder := json.NewDecoder(bytes.NewReader(text))
	if string(text) == "null" {
		return nil
	}
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return errType
	}
	h.Metadata = map[string]string{}
	for count := 0; decoder.More(); count++ {
		if count == maxMetadata {
			return errMetadataSize
		}
		key, err := decoder.Token()
		var value string
		if err != nil || decoder.Decode(&value) != nil {
			return errType
		}
		name, _ := key.(string)
		h.Metadata[name] = value
	}
	return nil
}

// order sorts the entries by position and returns their total size.
func (h *Header) order() (int64, error) {
	slices.SortStableFunc(h.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Begin, b.Begin), cmp.Compare(a.End, b.End))
	})
	end := int64(0)
	for _, e := range h.Entries {
		if e.Begin != end {
			return 0, fmt.Errorf("tensor %.80q starts at %d, but the one before ends at %d", e.Name, e.Begin, end)
		}
		end = e.End
	}
	return end, nil
}
