package rowset

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// A Corpus is tokens that can be read from any position.
type Corpus interface {
	Read(ids []int32, position int64) error
}

// Rows is a numbered stream of rows from some spans of a corpus. No row crosses a span's end.
type Rows struct {
	corpus Corpus
	seq    int
	length int64
	locate func(row int64) Span
}

// Shuffled returns an endless stream for training, in which each epoch has every target of the spans.
// A span's last row overlaps the one before, and only a span shorter than a row is padded.
func Shuffled(corpus Corpus, spans []Span, seq int, seed uint64) *Rows {
	n, at := cut(spans, seq)
	return &Rows{corpus, seq, n, func(row int64) Span {
		piece, span := at(Shuffle(seed, n, row))
		return Span{max(span.Start, piece.End-int64(seq)), piece.End}
	}}
}

// Shifted is [Shuffled], but each epoch after the first moves its rows by up to half their length, within their spans.
// A model then meets a passage with other words before it, and is slower to learn it by heart.
func Shifted(corpus Corpus, spans []Span, seq int, seed uint64) *Rows {
	n, at := cut(spans, seq)
	size := int64(seq)
	return &Rows{corpus, seq, n, func(row int64) Span {
		piece, span := at(Shuffle(seed, n, row))
		if epoch := row / n; epoch > 0 {
			piece.End += Shuffle(^seed, size, epoch) - size/2
		}
		end := min(max(piece.End, span.Start+size), span.End)
		return Span{max(span.Start, end-size), end}
	}}
}

// Spread returns at most that many rows for validation, evenly spaced over the spans.
// No target comes twice, and with enough rows each comes once.
func Spread(corpus Corpus, spans []Span, seq int, most int64) *Rows {
	all, at := cut(spans, seq)
	n := min(all, most)
	return &Rows{corpus, seq, n, func(row int64) Span {
		if row >= n {
			return Span{}
		}
		piece, _ := at(middle(row, n, all))
		return piece
	}}
}

// cut numbers the pieces, of at most seq targets, that the spans fall into.
func cut(spans []Span, seq int) (n int64, at func(i int64) (piece, of Span)) {
	size, firsts := int64(seq), make([]int64, len(spans))
	for k, span := range spans {
		firsts[k] = n
		n += (span.End - span.Start + size - 1) / size
	}
	return n, func(i int64) (piece, of Span) {
		next, _ := slices.BinarySearch(firsts, i+1)
		of = spans[next-1]
		start := of.Start + (i-firsts[next-1])*size
		return Span{start, min(start+size, of.End)}, of
	}
}

// Len returns the number of rows in an epoch.
func (r *Rows) Len() int64 { return r.length }

// Targets returns how many targets the n rows from first have, leaving out padding.
func (r *Rows) Targets(first int64, n int) (count int64) {
	for i := range int64(n) {
		span := r.locate(first + i)
		count += span.End - span.Start
	}
	return count
}

// Batch returns the n rows from first as int32 tensors of shape [n, seq].
func (r *Rows) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	return Batch(r.corpus, r.seq, first, n, r.locate)
}

// Batch reads the n rows from first, each from the span that locate gives it. A span of fewer
// than seq targets is filled up with input 0 and the ignored target.
func Batch(corpus Corpus, seq int, first int64, n int, locate func(row int64) Span) (inputs, targets *tensor.Tensor, err error) {
	if first < 0 || n < 1 || n > math.MaxInt32/seq || first > math.MaxInt64-int64(n) {
		return nil, nil, fmt.Errorf("can't make a batch of %d rows of %d tokens from row %d", n, seq, first)
	}
	x, y := make([]int32, n*seq), make([]int32, n*seq)
	window := make([]int32, seq+1)
	for i := range n {
		span := locate(first + int64(i))
		count := int(span.End - span.Start)
		if count > 0 {
			if err := corpus.Read(window[:count+1], span.Start); err != nil {
				return nil, nil, err
			}
		}
		copy(x[i*seq:], window[:count])
		copy(y[i*seq:], window[1:count+1])
		for j := count; j < seq; j++ {
			y[i*seq+j] = autograd.IgnoredTarget
		}
	}
	return tensor.New(x, n, seq), tensor.New(y, n, seq), nil
}
