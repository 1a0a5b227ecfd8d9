package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Sum returns Σx. Like the other sums, it adds short pieces in T and their totals in float64.
func Sum[T Float](e *Engine, x []T) float64 {
	loops := simd.For[T](e.set)
	return sumPieces(e, len(x), lightGrain, func(lo, hi int) float64 { return float64(loops.Sum(x[lo:hi])) })
}

// SumRows sets sums to the sum of the rows of x, each of which is as long as sums.
func SumRows[T Float](e *Engine, sums, x []T, add bool) {
	cols := len(sums)
	rows := rowsOf("SumRows", len(x), cols)
	const leastBand = 64 // rows, so that the partial sums are a small share of x
	band := max(rowGrain(lightGrain, cols), leastBand)
	bands := ceilDiv(rows, band)
	if bands <= 1 {
		sumBands(e, sums, x, cols, rows, max(rows, 1), add)
		return
	}
	partial := pool.Get[T](e.pool, bands*cols)
	defer pool.Put(e.pool, partial)
	sumBands(e, partial, x, cols, rows, band, false)
	SumRows(e, sums, partial, add)
}

// sumBands sets each row of sums to the sum, in order, of one band of the rows of x.
func sumBands[T Float](e *Engine, sums, x []T, cols, rows, band int, add bool) {
	if cols == 0 {
		return
	}
	loops, bands := simd.For[T](e.set), len(sums)/cols
	columns := cutInto(cols, lineValues, ceilDiv(e.wantTasks(fewTasks, float64(len(x))/lightGrain), bands))
	e.Run(bands*columns.parts, func(task int) {
		i := task / columns.parts
		lo, hi := columns.part(task % columns.parts)
		out := sums[i*cols:][lo:hi]
		if !add {
			clear(out)
		}
		if rows > 0 {
			loops.AddRows(out, x[i*band*cols+lo:], cols, min(band, rows-i*band))
		}
	})
}
