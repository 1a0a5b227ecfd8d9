package cpu

import "github.com/gradus-ml/gradus/internal/backend/cpu/mixed"

// lines is an operand with a row for each of its lines. Its values are in wide, or in narrow as bfloat16.
type lines struct {
	wide   Matrix[float32]
	narrow Matrix[uint16]
	right  bool
	// rounded holds the runs in hand. It is nil if each task rounds its own lines.
	rounded []float32
}

func (l *lines) count() int { return l.wide.Rows + l.narrow.Rows }

// source returns a part of l. For bfloat16 that is good only for prefetching.
func (l *lines) source(lo, hi, k, kEnd int) mixed.Source {
	if l.narrow.Data != nil {
		return mixed.Halves(l.narrow.from(lo, k), hi-lo, kEnd-k, l.narrow.RowStride, l.narrow.ColStride)
	}
	return mixed.Source{Data: l.wide.from(lo, k), Lines: hi - lo, Depth: kEnd - k, LineStride: l.wide.RowStride, DepthStride: l.wide.ColStride}
}

const (
	widenedLines = 32 // a multiple of any tile's width
	// roundRoom is the scratch that round needs.
	roundRoom = mixed.Room + widenedLines*mixed.MaxRun
)

// round rounds the values from k up to kEnd of the lines from lo up to hi.
func (l *lines) round(e *Engine, dst mixed.Run, lo, hi, k, kEnd int, room []float32) {
	switch {
	case l.narrow.Data != nil:
		for first := lo; first < hi; first += widenedLines {
			n := min(widenedLines, hi-first)
			part := lines{wide: widenMatrix(e.serial, room[mixed.Room:], l.narrow.Sub(first, k, n, kEnd-k)), right: l.right}
			part.round(e, dst.Part(first-lo, first-lo+n), 0, n, 0, kEnd-k, room)
		}
	case l.right:
		e.mixed.RoundRight(dst, l.source(lo, hi, k, kEnd), room)
	default:
		e.mixed.RoundLeft(dst, l.source(lo, hi, k, kEnd), room)
	}
}
