package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Norm describes layer or RMS normalization. Stats has [NormStats] values for each row, which [Normalize]
// writes unless it is nil and [NormalizeGrad] reads.
type Norm[T Float] = simd.Norm[T]

// NormStats is how many values a normalization saves for each row.
const NormStats = simd.NormStats

func normRows[T Float](n Norm[T], lo, hi int) Norm[T] {
	n.Stats = window(n.Stats, NormStats*lo, NormStats*hi)
	return n
}

// Normalize normalizes each row of x into y.
func Normalize[T Float](e *Engine, n Norm[T], y, x []T) {
	const op = "Normalize"
	rows, loops := rowsOf(op, len(x), n.Cols), simd.For[T](e.set)
	sameLength(op, len(x), len(y))
	optionalLength(op, NormStats*rows, len(n.Stats))
	e.Split(rows, rowGrain(heavyGrain, n.Cols), func(lo, hi int) {
		loops.NormRows(normRows(n, lo, hi), y[lo*n.Cols:hi*n.Cols], x[lo*n.Cols:hi*n.Cols])
	})
}

// NormalizeGrad is the gradient of [Normalize]. It sets dx, and adds to dGain and dBias.
// Any of the three may be nil.
func NormalizeGrad[T Float](e *Engine, n Norm[T], dx, dGain, dBias, dy, x []T, addX bool) {
	const op = "NormalizeGrad"
	cols := n.Cols
	rows, loops := rowsOf(op, len(x), cols), simd.For[T](e.set)
	sameLength(op, len(x), len(dy))
	sameLength(op, NormStats*rows, len(n.Stats))
	optionalLength(op, len(x), len(dx))
	optionalLength(op, cols, len(dGain), len(dBias))

	// Each band of rows has its own partial sums, so a band must be several rows, and bands few.
	const leastBand, mostBands = 8, 256
	band := max(rowGrain(heavyGrain, cols), leastBand, ceilDiv(rows, mostBands))
	bands := ceilDiv(rows, band)
	gains, biases := pool.Get[T](e.pool, bands*len(dGain)), pool.Get[T](e.pool, bands*len(dBias))
	defer pool.Put(e.pool, gains)
	defer pool.Put(e.pool, biases)
	e.Split(rows, band, func(lo, hi int) {
		at := lo / band * cols
		gain, bias := window(gains, at, at+cols), window(biases, at, at+cols)
		clear(gain)
		clear(bias)
		from, to := lo*cols, hi*cols
		loops.NormGradRows(normRows(n, lo, hi), window(dx, from, to), gain, bias, dy[from:to], x[from:to], addX)
	})
	SumRows(e, dGain, gains, true)
	SumRows(e, dBias, biases, true)
}
