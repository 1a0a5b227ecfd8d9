// Package decoding is what the decoders of all models share.
package decoding

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/tensor"
)

// The ways to misuse a decoder.
var (
	ErrNoIDs = errors.New("the decoder needs at least one id to continue from")
	ErrBusy  = errors.New("the decoder is in use by another goroutine: give each sequence a NewDecoder or a Clone")
)

// CheckBatch reports decoders that can't read ids in one pass. origin gives a decoder's model and runtime.
func CheckBatch[D any](decoders []*D, ids []int32, origin func(*D) [2]any) error {
	if len(decoders) == 0 || len(decoders) != len(ids) {
		return fmt.Errorf("the batch has %d decoders and %d ids: give at least one decoder, and one id for each", len(decoders), len(ids))
	}
	for i, d := range decoders {
		switch {
		case d == nil:
			return fmt.Errorf("decoder %d of the batch is nil: leave it out", i)
		case origin(d) != origin(decoders[0]):
			return fmt.Errorf("decoder %d of the batch has another model or runtime than the first: give it a batch of its own", i)
		case slices.Contains(decoders[:i], d):
			return fmt.Errorf("decoder %d is in the batch twice: Clone it", i)
		}
	}
	return nil
}

// Rows cuts the logits that Predict gave into those of each of n decoders. It takes their memory, which nothing else has.
func Rows(logits *tensor.Tensor, n int) [][]float32 {
	values := array.Elements[float32]((*array.Array)(logits.Convert(tensor.Float32)).Flat())
	return slices.Collect(slices.Chunk(values, len(values)/n))
}
