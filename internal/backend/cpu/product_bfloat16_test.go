package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestBFloat16ProductsHaveTheBitsOfWidenedOnes(t *testing.T) {
	everySetHas(t, testBFloat16Product[float32], testBFloat16Product[float64])
}

func randomBFloat16[T Float](rng *rand.Rand, n int) (narrow []uint16, wide []T) {
	for _, v := range randomValues[float32](rng, n) {
		bits := math.Float32bits(v) &^ 0xffff
		narrow, wide = append(narrow, uint16(bits>>16)), append(wide, T(math.Float32frombits(bits)))
	}
	return narrow, wide
}

func testBFloat16Product[T Float](t *rapid.T, r rig) {
	rng, add := drawSource(t), rapid.Bool().Draw(t, "add")
	rows, cols := drawSize(t, "rows", 0, 7, 150), drawSize(t, "cols", 0, 40, 333)
	depth := drawSize(t, "depth", 0, 12, 50) * rapid.SampledFrom([]int{1, 16}).Draw(t, "unit")
	narrow, wide := randomBFloat16[T](rng, depth*cols)
	a, b := RowMajor(randomValues[T](rng, rows*depth), rows, depth), RowMajor(wide, depth, cols)
	if rapid.Bool().Draw(t, "transposed") {
		b = RowMajor(wide, cols, depth).T()
	}
	start, _ := destination[T](rng, rows*cols, add)
	ep := Epilogue[T]{Add: add, Bias: randomValues[T](rng, cols)}
	want := agreed(t, r, start, func(e *Engine, out []T) { Multiply(e, RowMajor(out, rows, cols), a, b, ep) })
	got := agreed(t, r, start, func(e *Engine, out []T) {
		multiplyBFloat16(e, RowMajor(out, rows, cols), a, Matrix[uint16]{narrow, b.Rows, b.Cols, b.RowStride, b.ColStride}, ep)
	})
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
