package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// scorer is the transpose of some keys or values, ready to be multiplied by strips of queries or of their gradient.
// In mixed precision it is rounded. A run is then one token's, so no token affects another's rounding.
type scorer[T Float] struct {
	plain      panels[T]
	kernels    *mixed.Kernels // nil for float32
	rounded    mixed.Run
	room, left []float32
}

func scorerSize[T Float](loops *simd.Loops[T], kernels *mixed.Kernels, keys, depth, strip int) int {
	if kernels == nil {
		return panelsSize(loops, depth, keys)
	}
	return roundUp(mixed.Room+mixed.RunSize(strip)+mixed.RunSize(keys), lineValues)
}

// pack packs a keys×depth matrix at the start of room, and returns what is left of room.
func (s *scorer[T]) pack(loops *simd.Loops[T], kernels *mixed.Kernels, room []T, m grid[T], keys, depth, strip int) (rest []T) {
	if s.kernels = kernels; kernels == nil {
		return s.plain.packTransposed(loops, room, m, keys, depth)
	}
	memory := any(room).([]float32)
	s.room, s.left = memory[:mixed.Room], memory[mixed.Room:][:mixed.RunSize(strip)]
	s.rounded = mixed.NewRun(memory[mixed.Room+len(s.left):], keys, depth)
	kernels.RoundRight(s.rounded, m.lines(keys, depth), s.room)
	return room[scorerSize(loops, kernels, keys, depth, strip):]
}

// multiply sets the rows×cols matrix c to the products of a's rows with the first cols keys.
func (s *scorer[T]) multiply(c, a grid[T], rows, cols, depth int) {
	if s.kernels == nil {
		s.plain.multiply(c, a, rows, cols, depth, false)
		return
	}
	left := mixed.NewRun(s.left, rows, depth)
	s.kernels.RoundLeft(left, a.lines(rows, depth), s.room)
	s.kernels.Multiply(mixed.Result{C: any(c.data).([]float32), Stride: c.stride}, left, s.rounded.Part(0, cols), mixed.Source{})
}

func (g grid[T]) lines(rows, cols int) mixed.Source {
	return mixed.Source{Data: any(g.data).([]float32), Lines: rows, Depth: cols, LineStride: g.stride, DepthStride: 1}
}
