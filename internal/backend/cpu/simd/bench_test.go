package simd

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradus-ml/gradus/internal/core/pool"
)

func benchmarkSet(b *testing.B) (*Set, func(n int) []float32) {
	set, err := Select("")
	if err != nil {
		b.Fatal(err)
	}
	return set, func(n int) []float32 {
		x := pool.Alloc[float32](n)
		for i := range x {
			x[i] = rand.Float32() + 0.1
		}
		return x
	}
}

// measure reports the rate at which run does its count of something, in billions a second.
func measure(b *testing.B, name, unit string, count int, run func()) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run()
		}
		b.ReportMetric(float64(count)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), unit)
	})
}

func BenchmarkProduct(b *testing.B) {
	set, values := benchmarkSet(b)
	tile := set.Tile
	measure(b, "peak", "GFLOP/s", int(set.Peak(10_000)), func() { set.Peak(10_000) })
	for _, size := range [][3]int{{48, tile.BlockCols, tile.BlockDepth}, {64, 64, 64}, {64, 64, 32}} {
		rows, cols, depth := size[0], size[1], size[2]
		p := Product[float32]{
			Rows: rows, Cols: cols, Depth: depth, C: values(rows * cols), CStride: cols,
			A: values((rows + tile.Rows) * depth), ARowStride: depth, ADepthStride: 1,
			B: values(depth * cols), BDepthStride: tile.Cols, BPanelStride: tile.Cols * depth,
		}
		measure(b, fmt.Sprint("by row ", size), "GFLOP/s", 2*rows*cols*depth, func() { set.Multiply(&p) })
		p.ARowStride, p.ADepthStride, p.APanelStride = 1, tile.Rows, tile.Rows*depth
		measure(b, fmt.Sprint("packed ", size), "GFLOP/s", 2*rows*cols*depth, func() { set.Multiply(&p) })
	}
}

// These work in the cache.
func BenchmarkLoops(b *testing.B) {
	const side, n = 64, 64 * 64
	set, values := benchmarkSet(b)
	x, y, z, stats := values(n), values(n), values(n), values(4*side)
	rate := func(name string, run func()) { measure(b, name, "Gvalue/s", n, run) }
	for _, ref := range references() {
		rate(ref.name, func() { set.Map(ref.f, z, x) })
		rate(ref.name+"Grad", func() { set.MapGrad(ref.f, z, y, x, false) })
	}
	causal := Block{Rows: side, Cols: side, Stride: side, Causal: true, Visible: 1}
	norm := Norm[float32]{Cols: 2 * side, Epsilon: 1e-5, Gain: values(2 * side), Bias: values(2 * side), Stats: stats[:NormStats*side/2]}
	dGain, dBias := values(2*side), values(2*side)
	rate("Add", func() { set.Add(z, x, y) })
	rate("Sine", func() { set.Sine(z, x, 0) })
	rate("Pow", func() { set.Pow(z, x, 1.7, 1) })
	rate("Pow3", func() { set.Pow(z, x, 3, 1) })
	rate("Clamp", func() { set.Clamp(z, x, 0.3, 0.7) })
	rate("Max", func() { set.Max(x) })
	rate("ExpSum", func() { set.ExpSum(z, x, 1, 2) })
	rate("Drop", func() { set.Drop(z, x, Mask{Rate: 0.1}, false) })
	rate("SoftmaxRows", func() { set.SoftmaxRows(causal, z, x, stats[2*side:], 1) })
	rate("ExpRows", func() { set.ExpRows(causal, z, x, stats[2*side:], 1) })
	rate("SoftmaxGradRows", func() { set.SoftmaxGradRows(causal, z, x, y, nil, 1, false) })
	rate("NormRows", func() { set.NormRows(norm, z, x) })
	rate("NormGradRows", func() { set.NormGradRows(norm, z, dGain, dBias, y, x, false) })
	rate("Transpose", func() { set.Transpose(z, side, x, side, side, side) })
}

// These stream from memory.
func BenchmarkStreams(b *testing.B) {
	const rows, cols, n = 48 << 10, 768, 48 << 10 * 768
	set, values := benchmarkSet(b)
	a, across, down := values(n), values(cols), values(rows)
	rate := func(name string, run func()) { measure(b, name, "GB/s", 4*n, run) }
	rate("SumSquares", func() { set.SumSquares(a) })
	rate("DotRows", func() { set.DotRows(down, a, cols, across, false) })
	rate("AxpyRows", func() { set.AxpyRows(across, a, cols, down) })
	block := set.Tile.BlockCols
	packed := values(block * cols)
	rate("PackB by column", func() {
		for j := 0; j < rows; j += block {
			set.PackB(packed, a[j*cols:], cols, block, 1, cols)
		}
	})
	rate("PackB by row", func() {
		for k := 0; k < rows; k += cols {
			for j := 0; j < cols; j += block {
				set.PackB(packed, a[k*cols+j:], cols, block, cols, 1)
			}
		}
	})
	h := AdamW{Rate: 1e-4, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8, GradScale: 1, Step: 1}
	measure(b, "AdamW", "GB/s", 7*n, func() { set.StepAdamW(h, a[:n/4], a[n/4:n/2], a[n/2:3*n/4], a[3*n/4:]) })
}
