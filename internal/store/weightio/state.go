package weightio

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

// Item is one tensor of a file: a slot of a parameter.
type Item struct {
	Name    string
	Aliases []string // other names that Read accepts for it
	Param   *param.Param
	Slot    param.Slot
}

var storedTypes = map[array.DType]string{array.Float32: "F32", array.Float64: "F64", array.Int32: "I32"}

// WriteState writes the items as a safetensors file. If w fails, the items are
// still scanned, since other replicas may be waiting on that.
func WriteState(w io.Writer, items []Item, metadata map[string]string) error {
	entries, versions := make([]safetensors.Entry, len(items)), make([]uint64, len(items))
	for i, item := range items {
		versions[i] = item.Param.Version()
		if versions[i] == 0 {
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
	for i, item := range items {
		if item.Param.Writing() || item.Param.Version() != versions[i] {
			return fmt.Errorf("%s changed while it was being saved, so the file mixes two steps: save between steps", item.Name)
		}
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

// ReadState fills the items from r, which is positioned just after header. Unless names,
// shapes and types all match, it changes nothing and lists those that don't.
// Nor does it change anything if r can seek and is cut short.
func ReadState(r io.Reader, header *safetensors.Header, items []Item) error {
	owners, err := match(header, items)
	if err != nil {
		return err
	}
	if err := checkLength(r, header); err != nil {
		return err
	}
	// PyTorch's state_dict has a tied parameter under each of its names.
	copies, first := map[*Item]int{}, map[*Item]fingerprint{}
	for _, item := range owners {
		copies[item]++
	}
	for i, entry := range header.Entries {
		item, source, sum := owners[i], r, crc32.NewIEEE()
		if copies[item] > 1 {
			source = io.TeeReader(r, sum)
		}
		earlier, again := first[item]
		if again {
			err = skip(source, entry.End-entry.Begin)
		} else {
			err = readEntry(source, entry, item)
			first[item] = fingerprint{entry.Name, entry.DType, sum.Sum32()}
		}
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return cutShort(entry)
		case err != nil:
			return fmt.Errorf("%s: %w", entry.Name, err)
		case again && (earlier.dtype != entry.DType || earlier.sum != sum.Sum32()):
			return fmt.Errorf("%s and %s differ in the file, but are one tied parameter in the model: untie them", earlier.name, entry.Name)
		}
	}
	return nil
}

// fingerprint tells whether two entries hold the same bytes.
type fingerprint struct {
	name, dtype string
	sum         uint32
}

func cutShort(entry safetensors.Entry) error {
	return fmt.Errorf("the file ends inside %s, so it was cut short: copy it again: %w", entry.Name, io.ErrUnexpectedEOF)
}

// checkLength finds a file that is cut short before anything is read from it, if r can tell its length.
func checkLength(r io.Reader, header *safetensors.Header) error {
	seeker, ok := r.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil || start < header.DataStart { // a pipe or a device
		return nil
	}
	end, err := seeker.Seek(0, io.SeekEnd)
	if err != nil {
		return nil
	}
	if _, err := seeker.Seek(start, io.SeekStart); err != nil {
		return err
	}
	for _, entry := range header.Entries {
		if entry.End > end-start {
			return cutShort(entry)
		}
	}
	return nil
}

// readEntry reads the parts of an entry that this replica holds, and passes over the rest.
func readEntry(r io.Reader, entry safetensors.Entry, item *Item) error {
	size := entry.End - entry.Begin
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

// match returns the item that each entry fills.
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
			extra = append(extra, fmt.Sprintf("%.80q", entry.Name))
			continue
		}
		if !fits(entry, item.Param) {
			wrong = append(wrong, fmt.Sprintf("%s is %s%v and should be %s%v",
				entry.Name, entry.DType, entry.Shape, storedTypes[item.Param.DType()], item.Param.Shape()))
		}
		owners[i], found[item] = item, true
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
	return slices.Contains(readable, entry.DType) && slices.Equal(entry.Shape, p.Shape())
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
