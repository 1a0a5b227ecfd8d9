package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func everyMixedSet(t *testing.T, test func(*testing.T, rig)) {
	for _, set := range simd.Supported() {
		t.Run(set, func(t *testing.T) {
			var r rig
			for _, threads := range []int{1, 2, 7, 64} {
				r = append(r, newEngine(t, Options{Threads: threads, Set: set, Mixed: true}))
			}
			if r[0].Mixed() == "" {
				t.Skip("this set has no int16 kernels here")
			}
			test(t, r)
		})
	}
}

// checkMixed holds a product to the reference, with b as float32 and as bfloat16.
func checkMixed(t failer, r rig, a, b Matrix[float32], start []float32, ep Epilogue[float32]) {
	narrow := Matrix[uint16]{make([]uint16, len(b.Data)), b.Rows, b.Cols, b.RowStride, b.ColStride}
	for i, v := range b.Data {
		narrow.Data[i] = uint16(math.Float32bits(v) >> 16)
		b.Data[i] = math.Float32frombits(uint32(narrow.Data[i]) << 16)
	}
	want, left, right := slices.Clone(start), lines{wide: a}, lines{wide: b.T()}
	result, runs := mixed.Result{C: want, Stride: b.Cols, Bias: ep.Bias, Add: ep.Add}, cutAtMost(a.Cols, mixed.RunUnit, mixed.MaxRun)
	for run := range runs.parts {
		k, kEnd := runs.part(run)
		mixed.Reference(result, left.source(0, a.Rows, k, kEnd), right.source(0, b.Cols, k, kEnd))
		result.Bias, result.Add = nil, true
	}
	for name, multiply := range map[string]func(e *Engine, out []float32){
		"float32": func(e *Engine, out []float32) { Multiply(e, RowMajor(out, a.Rows, b.Cols), a, b, ep) },
		"packed": func(e *Engine, out []float32) {
			packed := Pack(e, b)
			defer packed.Release()
			MultiplyPacked(e, RowMajor(out, a.Rows, b.Cols), a, packed, ep)
		},
		"bfloat16": func(e *Engine, out []float32) { multiplyBFloat16(e, RowMajor(out, a.Rows, b.Cols), a, narrow, ep) },
	} {
		if got := agreed(t, r, start, multiply); !slices.Equal(got, want) {
			t.Fatalf("with %s weights, the product is not the reference's", name)
		}
	}
}

func TestMixedProductsGiveTheReferencesBits(t *testing.T) {
	everyMixedSet(t, func(t *testing.T, r rig) {
		proptest.Check(t, func(t *rapid.T) {
			rng := drawSource(t)
			size := func(name string, large ...int) int {
				return drawSize(t, name, leastMixedSide, leastMixedSide+40, large...)
			}
			rows, cols, depth := size("rows", 150, 301), size("cols", 140, 290), size("depth", 256, 257, 600)
			operand := func(rows, cols int) Matrix[float32] {
				if data := randomValues[float32](rng, rows*cols); rapid.Bool().Draw(t, "transposed") {
					return RowMajor(data, cols, rows).T()
				}
				return RowMajor(randomValues[float32](rng, rows*(cols+1)), rows, cols+1).Sub(0, 1, rows, cols)
			}
			ep := Epilogue[float32]{Add: rapid.Bool().Draw(t, "add")}
			if rapid.Bool().Draw(t, "bias") {
				ep.Bias = randomValues[float32](rng, cols)
			}
			start, _ := destination[float32](rng, rows*cols, ep.Add)
			checkMixed(t, r, operand(rows, depth), operand(depth, cols), start, ep)
		})
	})
}

func TestMixedProductDeeperThanOneBatch(t *testing.T) {
	const side = 40
	depth := (2*sharedWords/mixed.RunSize(side)+2)*mixed.MaxRun + 17
	everyMixedSet(t, func(t *testing.T, r rig) {
		checkMixed(t, r, benchMatrix(side, depth), benchMatrix(depth, side), nans[float32](side*side), Epilogue[float32]{})
	})
}

func TestMixedAttentionIsNearFloat64(t *testing.T) {
	everyMixedSet(t, func(t *testing.T, r rig) {
		for _, c := range []attentionCase{{1, 1, 300, 300, 64, 72, true, false, 0}, {1, 2, 257, 270, 80, 64, false, true, 0}} {
			a, dOut := randomAttention[float32](rand.New(rand.NewPCG(1, 2)), c)
			both := func(e *Engine, all []float32) {
				o := outputsIn(c, all)
				a.Out, a.Stats = o.out, o.stats
				Attend(e, a)
				AttendGrad(e, a, dOut, o.dQ, o.dK, o.dV)
			}
			got := agreed(t, r, nans[float32](c.outputSize()), both)
			if slices.Equal(got, agreed(t, rig{r[0].Exact()}, nans[float32](c.outputSize()), both)) {
				t.Error("nothing was rounded")
			}
			want := plainAttention(c, a, dOut, slices.Repeat([]float64{1}, c.heads*c.queries*c.keys))
			near(t, "the outputs", got, want, 1000) // within 0.004
		}
	})
}
