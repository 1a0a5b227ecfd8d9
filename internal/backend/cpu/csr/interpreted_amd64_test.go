package csr

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd/interpret"
)

// The interpreter runs on any x86 processor, and checks that each access lies within a slice.
func TestInterpretedKernelsInAllPasses(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows the interpreter tenfold")
	}
	e, err := cpu.New(cpu.Options{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range []string{simd.AVX2, simd.AVX512} {
		k := vectorKernels(set)
		if err := interpret.Replace(k, set+"_amd64.s"); err != nil {
			t.Fatal(err)
		}
		if err := k.selfCheck(); err != nil {
			t.Errorf("%s: %v", set, err)
		}
		plan := &Plan{Engine: e, Kernels: k, RowBuckets: 2, ColumnBuckets: 2, BatchSlices: 2}
		for _, s := range []Shape{{7, 19, 1, 1}, {6, 9, 2, 3}, {16, 48, 8, 16}, {3, 32, 1, 16}, {8, 32, 4, 16}} {
			for _, batch := range []int{1, 67} {
				got, want := allPasses[float32](t, plan, s, batch), allPasses[float64](t, Doubles{}, s, batch)
				if !slices.EqualFunc(got, want, func(a float32, b float64) bool { return float64(a) == b }) {
					t.Errorf("%s: %v at batch %d: got %v, want %v", set, s, batch, got, want)
				}
			}
		}
	}
}

// allPasses returns the results on the same small integers in either type.
func allPasses[T cpu.Float](t *testing.T, run Passes[T], s Shape, batch int) []T {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(rows, cols int) cpu.Matrix[T] {
		data := make([]T, rows*cols)
		for i := range data {
			data[i] = T(random.IntN(9) - 4)
		}
		return cpu.RowMajor(data, rows, cols)
	}
	var places []int64
	for place := range s.Places() {
		if place%3 != 1 {
			places = append(places, place)
		}
	}
	index, err := IndexOf(s, places)
	if err != nil {
		t.Fatal(err)
	}
	x, dx, y, dy := draw(batch, s.Cols), draw(batch, s.Cols), draw(batch, s.Rows), draw(batch, s.Rows)
	w, dw := draw(1, index.Values()).Data, draw(1, index.Values()).Data
	run.Forward(y, x, index, w, draw(1, s.Rows).Data)
	run.InputGradient(dx, dy, index, w, true)
	run.WeightGradient(dw, dy, x, index, true)
	return slices.Concat(y.Data, dx.Data, dw)
}
