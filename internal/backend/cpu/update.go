package cpu

import (
	"sort"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// pieces cuts many buffers into equal tasks, so that one parallel loop serves a whole model, its small
// parameters too. It holds the number of each buffer's first piece, and then the count.
type pieces []int

func cutPieces(buffers int, length func(int) int) pieces {
	starts := make(pieces, buffers+1)
	for i := range buffers {
		starts[i+1] = starts[i] + ceilDiv(length(i), backend.Piece)
	}
	return starts
}

func (p pieces) count() int { return p[len(p)-1] }

// find returns a piece's buffer, and its first element there.
func (p pieces) find(piece int) (buffer, lo int) {
	buffer = sort.SearchInts(p, piece+1) - 1
	return buffer, (piece - p[buffer]) * backend.Piece
}

func (m arithmetic[T]) piece(b buffer, lo int) []T { return m.of(b)[lo:min(lo+backend.Piece, b.Len())] }

func (m arithmetic[T]) SumSquares(buffers []buffer) []float64 {
	cut, loops := cutPieces(len(buffers), func(i int) int { return buffers[i].Len() }), simd.For[T](m.e.set)
	sums := make([]float64, cut.count())
	m.e.Run(len(sums), func(task int) {
		i, first := cut.find(task)
		x := m.piece(buffers[i], first)
		for lo := 0; lo < len(x); lo += lightGrain {
			sums[task] += float64(loops.SumSquares(x[lo:min(lo+lightGrain, len(x))]))
		}
	})
	return sums
}

func eachPiece[S any](e *Engine, updates []backend.Update[S], visit func(u *backend.Update[S], lo int)) {
	cut := cutPieces(len(updates), func(i int) int { return updates[i].Gradient.Len() })
	e.Run(cut.count(), func(task int) {
		i, lo := cut.find(task)
		visit(&updates[i], lo)
	})
}

func (m arithmetic[T]) AdamW(updates []backend.Update[backend.AdamW]) {
	loops := simd.For[T](m.e.set)
	eachPiece(m.e, updates, func(u *backend.Update[backend.AdamW], lo int) {
		loops.StepAdamW(u.Settings, m.piece(u.Weights, lo), m.piece(u.Gradient, lo), m.piece(u.State[0], lo), m.piece(u.State[1], lo))
	})
}

func (m arithmetic[T]) SGD(updates []backend.Update[backend.SGD]) {
	eachPiece(m.e, updates, func(u *backend.Update[backend.SGD], lo int) {
		var velocity []T
		if u.Settings.Momentum != 0 {
			velocity = m.piece(u.State[0], lo)
		}
		stepSGD(u.Settings, m.piece(u.Weights, lo), m.piece(u.Gradient, lo), velocity)
	})
}

func stepSGD[T Float](h backend.SGD, w, g, velocity []T) {
	// An unused weight's velocity would decay into a denormal, which is slow, and stay there.
	const leastNormal = 0x1p-126
	rate, momentum, decay, scale := T(h.Rate), T(h.Momentum), T(h.Decay), T(h.GradScale)
	for i := range w {
		step := g[i]*scale + decay*w[i]
		if velocity != nil {
			v := momentum*velocity[i] + step
			if max(v, -v) < leastNormal {
				v = 0
			}
			velocity[i] = v
			if h.Nesterov {
				step += momentum * v
			} else {
				step = v
			}
		}
		w[i] -= rate * step
	}
}
