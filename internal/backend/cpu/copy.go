package cpu

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
)

const (
	// MoveGrain is the fewest elements worth a task that only moves memory.
	MoveGrain = 1 << 13

	tileSide      = 64 // two square tiles of this side fit the first-level cache
	leastTileSide = 8  // below it, setting a tile up costs more than it saves
)

// Copy copies between two views of one shape, on all threads.
func (e *Engine) Copy(into, of backend.View) {
	dst, to, src, from := into.Data, into.Layout, of.Data, of.Layout
	switch across, down := denseAxis(to), denseAxis(from); {
	case across < 0 || down < 0 || across == down || from.Strides[across] < from.Shape[down] || !src.DType().IsFloat():
		walk := array.NewWalk(to, from)
		e.Split(to.Size(), MoveGrain, func(lo, hi int) { walk.Copy(dst, src, lo, hi) })
	case src.DType() == array.Float32:
		transpose(e, array.Elements[float32](dst), to, across, array.Elements[float32](src), from, down)
	default:
		transpose(e, array.Elements[float64](dst), to, across, array.Elements[float64](src), from, down)
	}
}

// denseAxis returns an axis without gaps that is long enough for tiles, or -1.
func denseAxis(l array.Layout) int {
	for axis, stride := range l.Strides {
		if stride == 1 && l.Shape[axis] >= leastTileSide {
			return axis
		}
	}
	return -1
}

// transpose copies in tiles, where dst is dense along one axis and src along another.
func transpose[T Float](e *Engine, dst []T, to array.Layout, across int, src []T, from array.Layout, down int) {
	rows, cols := to.Shape[across], to.Shape[down] // of each matrix in src
	others := slices.Clone(to.Shape)
	others[across], others[down] = 1, 1
	to.Shape, from.Shape = others, others
	matrices, loops := array.NewWalk(to, from), simd.For[T](e.Set())
	high, wide := (rows+tileSide-1)/tileSide, (cols+tileSide-1)/tileSide
	grain := MoveGrain / (min(rows, tileSide) * min(cols, tileSide))
	e.Split(array.Size(others)*high*wide, grain, func(lo, hi int) {
		for tile := lo; tile < hi; tile++ {
			at, row, col := matrices.At(tile/(high*wide)), tile%high*tileSide, tile/high%wide*tileSide
			loops.Transpose(dst[at[0]+col*to.Strides[down]+row:], to.Strides[down],
				src[at[1]+row*from.Strides[across]+col:], from.Strides[across], min(tileSide, rows-row), min(tileSide, cols-col))
		}
	})
}
