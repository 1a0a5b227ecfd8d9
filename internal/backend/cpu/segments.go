package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/random"
)

// A segment is some positions of one row of the batch.
type segment struct{ row, start, end int }

func (m arithmetic[T]) Attend(a backend.Attention) {
	if a.Segments.Len() == 0 {
		Attend(m.e, m.attention(a))
		return
	}
	m.eachSegment(a, func(e *Engine, part Attention[T], _ segment) { Attend(e, part) })
}

func (m arithmetic[T]) AttendGrad(a backend.Attention, dOut, dQ, dK, dV backend.Heads) {
	out, q, k, v := m.heads(dOut), m.heads(dQ), m.heads(dK), m.heads(dV)
	if a.Segments.Len() == 0 {
		AttendGrad(m.e, m.attention(a), out, q, k, v)
		return
	}
	m.eachSegment(a, func(e *Engine, part Attention[T], s segment) {
		AttendGrad(e, part, out.from(s, 0), q.from(s, 0), k.from(s, 0), v.from(s, 0))
	})
}

func (m arithmetic[T]) heads(h backend.Heads) Heads[T] {
	return Heads[T]{m.of(h.Data), h.BatchStride, h.HeadStride, h.RowStride}
}

func (m arithmetic[T]) attention(a backend.Attention) Attention[T] {
	return Attention[T]{
		Batch: a.Batch, Heads: a.Heads, Queries: a.Queries, Keys: a.Keys, Depth: a.Depth, ValueDepth: a.ValueDepth, Group: a.Group,
		Q: m.heads(a.Q), K: m.heads(a.K), V: m.heads(a.V), Out: m.heads(a.Out), Mask: m.heads(a.Mask), Stats: m.of(a.Stats),
		ScoreGrads: m.heads(a.ScoreGrads), Scale: T(a.Scale), Causal: a.Causal, Dropout: a.Dropout,
	}
}

// from returns the view from a segment's first position and that column on.
func (h Heads[T]) from(s segment, col int) Heads[T] {
	h.Data = window(h.Data, s.row*h.BatchStride+s.start*h.RowStride+col, len(h.Data))
	return h
}

// eachSegment treats each segment as an attention of its own, so no work is spent on scores between them.
func (m arithmetic[T]) eachSegment(a backend.Attention, visit func(*Engine, Attention[T], segment)) {
	var segments []segment
	numbers := array.Elements[int32](a.Segments)
	for i, number := range numbers {
		if row, at := i/a.Keys, i%a.Keys; at == 0 || number != numbers[i-1] {
			segments = append(segments, segment{row, at, at})
		}
		segments[len(segments)-1].end++
	}
	whole := m.attention(a)
	m.e.runEach(len(segments), func(e *Engine, i int) {
		part, s := whole, segments[i]
		part.Batch, part.Queries, part.Keys = 1, s.end-s.start, s.end-s.start
		part.Q, part.K, part.V, part.Out = whole.Q.from(s, 0), whole.K.from(s, 0), whole.V.from(s, 0), whole.Out.from(s, 0)
		part.Mask, part.ScoreGrads = whole.Mask.from(s, s.start), whole.ScoreGrads.from(s, s.start)
		perPosition, first := SoftmaxStats*a.Heads, s.row*a.Keys
		part.Stats = window(whole.Stats, perPosition*(first+s.start), perPosition*(first+s.end))
		part.Dropout.FirstRow += s.row
		if s.start > 0 { // or all segments of a row would share a mask
			part.Dropout.Key = random.Key(a.Dropout.Key, uint64(s.start))
		}
		visit(e, part, s)
	})
}
