// Package statefile streams parameters' values or optimizer state to and from
// safetensors, without a second copy of any of them.
package statefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/param"
	"github.com/gradus-ml/gradus/internal/safetensors"
)

// Item is one tensor of a file: a slot of a parameter.
type Item struct {
	Name    string
	Aliases []string // other names that Read accepts for it
	Param   *param.Param
	Slot    param.Slot
}

var storedTypes = map[array.DType]string{array.Float32: "F32", array.Float64: "F64", array.Int32: "I32"}

// Write writes the items as a safetensors file. If w fails, the items are
// still scanned, since other replicas may be waiting on that.
func Write(w io.Writer, items []Item, metadata map[string]string) error {
	entries := make([]safetensors.Entry, len(items))
	for i, item := range items {
		if item.Param.Version() == 0 {
			return fmt.Errorf("%s: %w", item.Name, param.ErrNoValues)
		}
		entries[i] = safetensors.Entry{Name: item.Name, DType: storedTypes[item.Param.DType()], Shape: item.Param.Shape()}
	}
	buffered := bufio.NewWriterSize(w, 1<<16)
	writeErr := safetensors.WriteHeader(buffered, entries, metadata)
	for _, item := range items {
		err := item.Param.Scan(item.Slot, func(_ int, piece array.Buffer) error {
			if writeErr == nil {
				writeErr = writePiece(buffered, piece)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", item.Name, err)
		}
	}
	if writeErr != nil {
		return writeErr
	}
	return buffered.Flush()
}

func writePiece(w io.Writer, piece array.Buffer) error {
	stored := storedTypes[piece.DType()]
	switch piece.DType() {
	case array.Float32:
		return safetensors.WriteValues(w, stored, array.Elements[float32](piece))
	case array.Float64:
		return safetensors.WriteValues(w, stored, array.Elements[float64](piece))
	}
	return safetensors.WriteValues(w, stored, array.Elements[int32](piece))
}

// Read fills the items from r, which stands just after header. Unless names,
// shapes and types all match, it changes nothing and lists those that don't.
func Read(r io.Reader, header *safetensors.Header, items []Item) error {
	owners, err := match(header, items)
	if err != nil {
		return err
	}
	for i, entry := range header.Entries {
		if err := readEntry(r, entry, owners[i]); err != nil {
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return fmt.Errorf("the file ends inside %s, so it was cut short: copy it again: %w", entry.Name, io.ErrUnexpectedEOF)
			}
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	return nil
}

// readEntry reads the parts of an entry that this replica holds, and passes over the rest.
func readEntry(r io.Reader, entry safetensors.Entry, item *Item) error {
	size := entry.End - entry.Begin
	if item == nil {
		return skip(r, size)
	}
	if !slices.Equal(entry.Shape, item.Param.Shape()) {
		if err := item.Param.Resize(entry.Shape[0]); err != nil {
			return err
		}
	}
	elementSize, position := size/max(entry.Len(), 1), int64(0)
	err := item.Param.Fill(item.Slot, func(offset int, piece array.Buffer) error {
		if err := skip(r, int64(offset)*elementSize-position); err != nil {
			return err
		}
		position = int64(offset+piece.Len()) * elementSize
		switch piece.DType() {
		case array.Float32:
			return safetensors.ReadValues(r, entry.DType, array.Elements[float32](piece))
		case array.Float64:
			return safetensors.ReadValues(r, entry.DType, array.Elements[float64](piece))
		}
		return safetensors.ReadValues(r, entry.DType, array.Elements[int32](piece))
	})
	if err != nil {
		return err
	}
	return skip(r, size-position)
}

func skip(r io.Reader, n int64) error {
	_, err := io.CopyN(io.Discard, r, n)
	return err
}

// match returns the item that each entry fills: nil for a second name of a tied one.
func match(header *safetensors.Header, items []Item) ([]*Item, error) {
	byName := map[string]*Item{}
	for i := range items {
		for _, name := range append([]string{items[i].Name}, items[i].Aliases...) {
			byName[name] = &items[i]
		}
	}
	owners, found := make([]*Item, len(header.Entries)), map[*Item]bool{}
	var missing, extra, wrong []string
	for i, entry := range header.Entries {
		item := byName[entry.Name]
		if item == nil {
			extra = append(extra, fmt.Sprintf("%q", entry.Name))
			continue
		}
		if !fits(entry, item.Param) {
			wrong = append(wrong, fmt.Sprintf("%s is %s%v and should be %s%v",
				entry.Name, entry.DType, entry.Shape, storedTypes[item.Param.DType()], item.Param.Shape()))
		}
		if !found[item] {
			owners[i], found[item] = item, true
		}
	}
	for i := range items {
		if !found[&items[i]] {
			missing = append(missing, items[i].Name)
		}
	}
	faults := slices.Concat(list("missing", missing), list("extra", extra), list("mis-shaped", wrong))
	if len(faults) > 0 {
		return nil, fmt.Errorf("the file doesn't match the model: %s", strings.Join(faults, "; "))
	}
	return owners, nil
}

func fits(entry safetensors.Entry, p *param.Param) bool {
	readable := []string{"I32", "I64"}
	if p.DType().IsFloat() {
		readable = []string{"F16", "BF16", "F32", "F64"}
	}
	resizable := p.Capacity() > 0 && len(entry.Shape) == 1 && entry.Shape[0] <= p.Capacity()
	return slices.Contains(readable, entry.DType) && (resizable || slices.Equal(entry.Shape, p.Shape()))
}

func list(label string, names []string) []string {
	const most = 20
	if len(names) == 0 {
		return nil
	}
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return []string{label + ": " + strings.Join(names, ", ")}
}
