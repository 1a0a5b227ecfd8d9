package sampling

import (
	"context"
	"slices"
)

// A Decoder is a model reading one text.
type Decoder interface {
	// Next adds ids to those it has read, and returns the logits of the token after them.
	Next(ctx context.Context, ids []int32) ([]float32, error)
	// NextBatch is Next with one id for each of some decoders of this one's model.
	NextBatch(ctx context.Context, batch []Decoder, ids []int32) ([][]float32, error)
	// Truncate forgets all ids but the first n.
	Truncate(n int)
	Clone() Decoder
}

// modelDecoder is the Decoder of a package in model/.
type modelDecoder[D any] interface {
	Next(ctx context.Context, ids []int32) ([]float32, error)
	Truncate(n int)
	Clone() D
}

// DecoderOf takes the decoder of a package in model/, and that package's NextBatch.
func DecoderOf[D modelDecoder[D]](d D, nextBatch func(context.Context, []D, []int32) ([][]float32, error)) Decoder {
	return adapted[D]{d, nextBatch}
}

type adapted[D modelDecoder[D]] struct {
	modelDecoder[D]
	nextBatch func(context.Context, []D, []int32) ([][]float32, error)
}

func (a adapted[D]) Clone() Decoder { return DecoderOf(a.modelDecoder.Clone(), a.nextBatch) }

func (a adapted[D]) NextBatch(ctx context.Context, batch []Decoder, ids []int32) ([][]float32, error) {
	own := make([]D, len(batch))
	for i, d := range batch {
		own[i] = d.(adapted[D]).modelDecoder.(D)
	}
	return a.nextBatch(ctx, own, ids)
}

// A reader is a decoder, with the ids that it has read.
type reader struct {
	Decoder
	ids []int32
}

func (r *reader) clone() *reader { return &reader{r.Clone(), slices.Clone(r.ids)} }

// see makes ids all that the decoder has read, and returns the logits after them. It keeps the start that it has.
func (r *reader) see(ctx context.Context, ids []int32) ([]float32, error) {
	same := 0
	for same < min(len(r.ids), len(ids)-1) && r.ids[same] == ids[same] {
		same++
	}
	r.Truncate(same)
	r.ids = r.ids[:same]
	return r.add(ctx, ids[same:])
}

func (r *reader) add(ctx context.Context, ids []int32) ([]float32, error) {
	logits, err := r.Next(ctx, ids)
	if err == nil {
		r.ids = append(r.ids, ids...)
	}
	return logits, err
}

// addEach gives each reader one id, in one pass.
func addEach(ctx context.Context, readers []*reader, ids []int32) ([][]float32, error) {
	if len(readers) == 1 {
		logits, err := readers[0].add(ctx, ids)
		return [][]float32{logits}, err
	}
	batch := make([]Decoder, len(readers))
	for i, r := range readers {
		batch[i] = r.Decoder
	}
	logits, err := batch[0].NextBatch(ctx, batch, ids)
	if err != nil {
		return nil, err
	}
	for i, r := range readers {
		r.ids = append(r.ids, ids[i])
	}
	return logits, nil
}
