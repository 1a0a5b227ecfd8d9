package cpu

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"

	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Run these with -cpu to choose the number of threads.

func benchValues(n int) []float32 {
	values := pool.Alloc[float32](n)
	pattern := randomValues[float32](rand.New(rand.NewPCG(1, 2)), 4099)
	for i := 0; i < n; i += len(pattern) {
		copy(values[i:], pattern)
	}
	return values
}

func benchMatrix(rows, cols int) Matrix[float32] { return RowMajor(benchValues(rows*cols), rows, cols) }

// bench times op, which does the given amount of work, in billions of unit.
func bench(b *testing.B, name, unit string, work float64, op func(e *Engine)) {
	b.Run(name, func(b *testing.B) {
		e := newEngine(b, Options{Mixed: strings.HasPrefix(name, "mixed/")})
		op(e)
		b.ReportAllocs()
		for b.Loop() {
			op(e)
		}
		b.ReportMetric(work*float64(b.N)/float64(b.Elapsed().Nanoseconds()), unit)
	})
}

func BenchmarkLinear(b *testing.B) {
	for _, shape := range [][3]int{{768, 128, 512}, {768, 512, 128}, {256, 768, 3072}, {256, 3072, 768}, {4096, 768, 2304}, {256, 768, 50257}} {
		rows, in, out := shape[0], shape[1], shape[2]
		x, w, y, none := benchMatrix(rows, in), benchMatrix(out, in), benchMatrix(rows, out), Epilogue[float32]{}
		dx, dw := benchMatrix(rows, in), benchMatrix(out, in)
		for _, precision := range []string{"float32", "mixed"} {
			name, work := fmt.Sprintf("%s/%dx%dx%d/", precision, rows, in, out), 2*float64(rows)*float64(in*out)
			bench(b, name+"forward", "GFLOP/s", work, func(e *Engine) { Multiply(e, y, x, w.T(), none) })
			bench(b, name+"input", "GFLOP/s", work, func(e *Engine) { Multiply(e, dx, y, w, none) })
			bench(b, name+"weight", "GFLOP/s", work, func(e *Engine) { Multiply(e, dw, y.T(), x, none) })
		}
	}
}

// The weights are many times larger than any cache, as when decoding.
func BenchmarkMatrixVector(b *testing.B) {
	const layers, in, out = 24, 768, 3072
	w, x, y := benchMatrix(layers*out, in), benchMatrix(1, in), benchMatrix(1, out)
	for name, multiply := range map[string]func(e *Engine, w Matrix[float32]){
		"dot":  func(e *Engine, w Matrix[float32]) { Multiply(e, y, x, w.T(), Epilogue[float32]{}) },
		"axpy": func(e *Engine, w Matrix[float32]) { Multiply(e, x, y, w, Epilogue[float32]{}) },
	} {
		bench(b, name, "GB/s", 4*layers*in*out, func(e *Engine) {
			for i := range layers {
				multiply(e, w.Sub(i*out, 0, out, in))
			}
		})
	}
}

// The rates count the unmasked half alone.
func BenchmarkAttention(b *testing.B) {
	for _, c := range []attentionCase{
		{12, 4, 64, 64, 32, 32, true, false, 0},
		{4, 12, 64, 64, 64, 64, true, false, 0},
		{1, 12, 1024, 1024, 64, 64, true, false, 0},
		{1, 12, 1, 1024, 64, 64, true, false, 0},
	} {
		a, dOut := randomAttention[float32](rand.New(rand.NewPCG(1, 2)), c)
		o := outputsIn(c, benchValues(c.outputSize()))
		a.Out, a.Stats = o.out, o.stats
		name := fmt.Sprintf("%dx%dx%dx%d/", c.batch*c.heads, c.queries, c.keys, c.depth)
		work := a.work() * (2 - float64(c.queries-1)/float64(c.keys))
		bench(b, name+"forward", "GFLOP/s", work, func(e *Engine) { Attend(e, a) })
		if c.queries > 1 {
			Attend(newEngine(b, Options{}), a)
			bench(b, name+"backward", "GFLOP/s", 2.5*work, func(e *Engine) { AttendGrad(e, a, dOut, o.dQ, o.dK, o.dV) })
		}
	}
}

// The rates count each value once for every slice that is read or written.
func BenchmarkLoops(b *testing.B) {
	for _, shape := range [][2]int{{768, 128}, {256, 50257}} {
		rows, cols := shape[0], shape[1]
		n, name := rows*cols, fmt.Sprintf("%dx%d/", rows, cols)
		x, y, m, v, sums := benchValues(n), benchValues(n), benchValues(n), pool.Alloc[float32](n), benchValues(cols)
		norm := Norm[float32]{Cols: cols, Epsilon: 1e-5, Gain: benchValues(cols), Stats: benchValues(NormStats * rows)}
		adam := backend.AdamW{Rate: 1e-4, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, GradScale: 1, Step: 1000}
		targets, bytes := Targets{IDs: make([]int32, rows), Ignore: -1}, 4*float64(n)
		bench(b, name+"SumSquares", "GB/s", bytes, func(e *Engine) { e.Math(array.Float32).SumSquares([]buffer{array.Wrap(x)}) })
		bench(b, name+"SumRows", "GB/s", bytes, func(e *Engine) { SumRows(e, sums, x, false) })
		bench(b, name+"AdamW", "GB/s", 7*bytes, func(e *Engine) { e.Math(array.Float32).AdamW(updateOf(adam, y, x, m, v)) })
		bench(b, name+"Add", "GB/s", 3*bytes, func(e *Engine) { Add(e, y, x, m) })
		bench(b, name+"GELU", "GB/s", 2*bytes, func(e *Engine) { Map(e, backend.GELU, y, x) })
		bench(b, name+"CrossEntropy", "GB/s", 2*bytes, func(e *Engine) { CrossEntropy(e, y, x, cols, targets, 1) })
		bench(b, name+"Normalize", "GB/s", 2*bytes, func(e *Engine) { Normalize(e, norm, y, x) })
		bench(b, name+"NormalizeGrad", "GB/s", 3*bytes, func(e *Engine) { NormalizeGrad(e, norm, y, sums, nil, m, x, false) })
	}
}
