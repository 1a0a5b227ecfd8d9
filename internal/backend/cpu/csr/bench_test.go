package csr

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// BenchmarkPasses gives the planner its rates. Run it with -cpu to choose the number of threads.
func BenchmarkPasses(b *testing.B) {
	const width, batch = 3072, 256
	e, err := cpu.New(cpu.Options{})
	if err != nil {
		b.Fatal(err)
	}
	ones := func(rows, cols int) Matrix {
		m := cpu.RowMajor(pool.Alloc[float32](rows*cols), rows, cols)
		cpu.Fill(e, m.Data, 1)
		return m
	}
	n := e.Threads()
	plan := &Plan{Engine: e, Kernels: KernelsFor(e), RowBuckets: n, ColumnBuckets: n, BatchSlices: n}
	x, dy, out := ones(batch, width), ones(batch, width), ones(batch, width)
	for _, side := range []int{1, 2, 4, 8, 16} {
		for _, density := range []float64{0.02, 0.1, 0.5} {
			b.Run(fmt.Sprintf("block=%d/density=%v", side, density), func(b *testing.B) {
				index := randomIndex(b, Shape{width, width, side, side}, density)
				values, grad := ones(1, index.Values()).Data, ones(1, index.Values()).Data
				time := func(name string, pass func()) {
					b.Run(name, func(b *testing.B) {
						pass()
						for b.Loop() {
							pass()
						}
						b.ReportMetric(float64(index.Values())*batch*float64(b.N)/float64(b.Elapsed().Nanoseconds())/float64(n), "madds/ns/thread")
					})
				}
				time("forward", func() { plan.Forward(out, x, index, values, nil) })
				time("input", func() { plan.InputGradient(out, dy, index, values, false) })
				time("weight", func() { plan.WeightGradient(grad, dy, x, index, false) })
			})
		}
	}
}

func randomIndex(b *testing.B, s Shape, density float64) *Index {
	random := rand.New(rand.NewPCG(1, 2))
	var places []int64
	for place := range s.Places() {
		if random.Float64() < density {
			places = append(places, place)
		}
	}
	index, err := IndexOf(s, places)
	if err != nil {
		b.Fatal(err)
	}
	return index
}
