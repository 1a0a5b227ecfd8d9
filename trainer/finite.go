package trainer

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/gradus-ml/gradus/internal/format/safetensors"
)

// onlyFinite makes a writer of safetensors fail at a number that is not finite. An update can
// overflow although its gradient did not. Checking the stream spares sharded state a second gathering.
// What is not trained may be infinite on purpose, as an attention mask is.
func onlyFinite(write func(io.Writer) error, untrained map[string]bool) func(io.Writer) error {
	return func(w io.Writer) error {
		r, tap := io.Pipe()
		verdict := make(chan error, 1)
		go func() {
			err := checkFinite(r, untrained)
			r.CloseWithError(err)
			verdict <- err
		}()
		err := write(io.MultiWriter(w, tap))
		tap.Close()
		if found := <-verdict; err == nil || errors.Is(found, ErrDiverged) {
			return found
		}
		return err
	}
}

func checkFinite(r io.Reader, untrained map[string]bool) error {
	header, err := safetensors.ReadHeader(r, -1)
	if err != nil {
		return err
	}
	const pieceLen = 1 << 14
	singles, doubles := make([]float32, pieceLen), make([]float64, pieceLen)
	for _, entry := range header.Entries {
		switch entry.DType {
		case "F32":
			err = checkEntry(r, entry, singles, untrained[entry.Name])
		case "F64":
			err = checkEntry(r, entry, doubles, untrained[entry.Name])
		default:
			_, err = io.CopyN(io.Discard, r, entry.End-entry.Begin)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkEntry[T float32 | float64](r io.Reader, entry safetensors.Entry, buffer []T, mayBeInfinite bool) error {
	for left := entry.Len(); left > 0; left -= int64(len(buffer)) {
		piece := buffer[:min(left, int64(len(buffer)))]
		if err := safetensors.ReadValues(r, entry.DType, piece); err != nil {
			return err
		}
		for _, value := range piece {
			if value*0 != 0 && (!mayBeInfinite || math.IsNaN(float64(value))) {
				return fmt.Errorf("%w: %s holds %v", ErrDiverged, entry.Name, value)
			}
		}
	}
	return nil
}
