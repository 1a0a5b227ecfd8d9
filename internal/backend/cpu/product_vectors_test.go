package cpu

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestIndependentRowsHaveTheBitsOfSingleOnes(t *testing.T) {
	everySetHas(t, testIndependentRows[float32], testIndependentRows[float64])
}

func testIndependentRows[T Float](t *rapid.T, r rig) {
	rng, rows, cols := drawSource(t), rapid.IntRange(1, 13).Draw(t, "rows"), drawSize(t, "cols", 2, 40, 333)
	depth := rapid.IntRange(1, 12).Draw(t, "depth") * rapid.SampledFrom([]int{3, 16}).Draw(t, "unit")
	narrow, wide := randomBFloat16[T](rng, depth*cols)
	a, b := randomMatrix[T](rng, rows, depth, paddedRows), RowMajor(wide, cols, depth).T()
	start := randomValues[T](rng, rows*cols)
	ep := Epilogue[T]{Add: true, Bias: randomValues[T](rng, cols), Independent: true}
	want := agreed(t, r, start, func(e *Engine, out []T) {
		for i := range rows {
			Multiply(e, RowMajor(out[i*cols:], 1, cols), a.Sub(i, 0, 1, depth), b, ep)
		}
	})
	got := agreed(t, r, start, func(e *Engine, out []T) { Multiply(e, RowMajor(out, rows, cols), a, b, ep) })
	fromNarrow := agreed(t, r, start, func(e *Engine, out []T) {
		multiplyBFloat16(e, RowMajor(out, rows, cols), a, Matrix[uint16]{narrow, depth, cols, 1, depth}, ep)
	})
	if !slices.Equal(got, want) || !slices.Equal(fromNarrow, want) {
		t.Fatalf("got %v, and from bfloat16 %v, want %v", got, fromNarrow, want)
	}
}
