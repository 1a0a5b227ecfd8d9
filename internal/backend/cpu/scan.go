package cpu

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// Finite reports whether m is free of NaNs and infinities. It may also say no for values whose sum overflows.
func Finite[T Float](e *Engine, m Matrix[T]) bool {
	if !hasTiles[T](e) { // A portable sum waits for each addition.
		return !anyRun(e, m, func(_ *simd.Loops[T], run []T) bool {
			return slices.ContainsFunc(run, func(v T) bool { return v*0 != 0 })
		})
	}
	return !anyRun(e, m, func(loops *simd.Loops[T], run []T) bool { return math.IsNaN(float64(loops.Sum(run) * 0)) })
}

func hasZero[T Float](e *Engine, m Matrix[T]) bool {
	return anyRun(e, m, func(_ *simd.Loops[T], run []T) bool { return slices.Contains(run, 0) })
}

// anyRun reports whether test holds for some run of neighbouring elements of m.
func anyRun[T Float](e *Engine, m Matrix[T], test func(loops *simd.Loops[T], run []T) bool) bool {
	if m.ColStride != 1 {
		m = m.T()
	}
	loops := simd.For[T](e.set)
	if e.Threads() == 1 || m.Rows*m.Cols <= lightGrain {
		return anyRunIn(loops, m, 0, m.Rows, test)
	}
	var found atomic.Bool
	shared := m // so that a serial scan stays on the stack
	e.Split(m.Rows, rowGrain(lightGrain, m.Cols), func(lo, hi int) {
		if !found.Load() && anyRunIn(loops, shared, lo, hi, test) {
			found.Store(true)
		}
	})
	return found.Load()
}

func anyRunIn[T Float](loops *simd.Loops[T], m Matrix[T], lo, hi int, test func(*simd.Loops[T], []T) bool) bool {
	length := 1
	if m.ColStride == 1 {
		length = m.Cols
	}
	for row := lo; row < hi; row++ {
		for col := 0; col < m.Cols; col += length {
			if test(loops, m.from(row, col)[:length]) {
				return true
			}
		}
	}
	return false
}
