package weightio

import (
	"bufio"
	"fmt"
	"io"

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
