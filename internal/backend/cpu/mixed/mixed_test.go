package mixed

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// lineKinds gives value k of a line, for lines that try the scaling in different ways.
var lineKinds = []func(rng *rand.Rand, k int) float64{
	func(rng *rand.Rand, _ int) float64 { return rng.NormFloat64() },
	func(rng *rand.Rand, _ int) float64 { return math.Exp(20 * rng.NormFloat64() / 3) },
	func(*rand.Rand, int) float64 { return 1 }, // the greatest sum
	func(*rand.Rand, int) float64 { return -1 },
	func(_ *rand.Rand, k int) float64 { return float64(1 - min(k, 1)) },      // the greatest value
	func(_ *rand.Rand, k int) float64 { return max(float64(1-k/2), 0.0039) }, // squares that all round down
	func(*rand.Rand, int) float64 { return 0 },
}

// drawSource returns lines of every kind, at magnitudes around size, in one of the three layouts.
func drawSource(t *rapid.T, rng *rand.Rand, depth int, size float64) Source {
	s := Source{Lines: rapid.IntRange(1, 40).Draw(t, "lines"), Depth: depth}
	strides := rapid.SampledFrom([][2]int{{depth + 3, 1}, {1, s.Lines + 3}, {2, 2 * s.Lines}}).Draw(t, "strides")
	s.LineStride, s.DepthStride = strides[0], strides[1]
	s.Data = slices.Repeat([]float32{float32(math.NaN())}, (s.Lines-1)*s.LineStride+(depth-1)*s.DepthStride+1+rng.IntN(2)*Group)
	for i := range s.Lines {
		kind, factor := lineKinds[rng.IntN(len(lineKinds))], size*(0.5+rng.Float64())
		for k := range depth {
			s.Data[i*s.LineStride+k*s.DepthStride] = float32(min(kind(rng, k), 30) * factor)
		}
	}
	return s
}

func drawOperands(t *rapid.T) (a, b Source, rng *rand.Rand) {
	rng = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	depth := rapid.OneOf(rapid.SampledFrom([]int{MaxRun, 64, 96}), rapid.IntRange(1, MaxRun)).Draw(t, "depth")
	sizes := rapid.SampledFrom([][2]float64{{1, 1}, {1e-30, 1}, {1, 1e-30}, {1e30, 1}, {1e30, 1e-30}, {1e-30, 1e30}}).Draw(t, "sizes")
	return drawSource(t, rng, depth, sizes[0]), drawSource(t, rng, depth, sizes[1]), rng
}

func TestReferenceIsWithinItsBoundOfFloat64(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		a, b, _ := drawOperands(t)
		got := make([]float32, a.Lines*b.Lines)
		Reference(Result{C: got, Stride: b.Lines}, a, b)
		for at, g := range got {
			var want, left, right float64
			for k := range a.Depth {
				x, y := float64(a.Data[at/b.Lines*a.LineStride+k*a.DepthStride]), float64(b.Data[at%b.Lines*b.LineStride+k*b.DepthStride])
				want, left, right = want+x*y, left+x*x, right+y*y
			}
			// Rounding moves each line by at most 8, of a norm of at least 32,760.
			if bound := 17.0 / 32760 * math.Sqrt(left) * math.Sqrt(right); !(math.Abs(float64(g)-want) <= bound+1e-44) {
				t.Fatalf("product %d is %g, want %g within %g", at, g, want, bound)
			}
		}
	})
}

func TestNoLineCanOverflow(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		a, _, _ := drawOperands(t)
		for i := range a.Lines {
			values, _ := roundLine(a, i)
			squares := 0.0
			for _, v := range values {
				squares += float64(v) * float64(v)
			}
			if squares > math.MaxInt32 || squares != 0 && squares < 32000*32000 {
				t.Fatalf("line %d has a norm of %g", i, math.Sqrt(squares))
			}
		}
	})
}

func matchesReference(t *testing.T, k *Kernels) {
	proptest.Check(t, func(t *rapid.T) {
		a, b, rng := drawOperands(t)
		spoiled := rapid.SampledFrom([]float64{0, 0, 1e-42, math.NaN(), math.Inf(1), math.Inf(-1)}).Draw(t, "spoiled")
		for _, s := range []Source{a, b} {
			s.Data[rng.IntN(s.Depth)*s.DepthStride] = float32(spoiled)
		}
		r := Result{Stride: b.Lines + 2, Add: rapid.Bool().Draw(t, "add")}
		want := make([]float32, a.Lines*r.Stride)
		for i := range want {
			want[i] = rng.Float32()
		}
		if rapid.Bool().Draw(t, "bias") {
			r.Bias = slices.Clone(want[:b.Lines])
		}
		got := slices.Clone(want)
		r.C = want
		Reference(r, a, b)
		r.C = got
		k.multiplyOnce(r, a, b)
		for i, w := range want {
			if math.Float32bits(got[i]) != math.Float32bits(w) && !(math.IsNaN(float64(w)) && math.IsNaN(float64(got[i]))) {
				t.Fatalf("value %d is %g, want exactly %g", i, got[i], w)
			}
			if row, col := i/r.Stride, i%r.Stride; col < b.Lines && row*col == 0 && !(math.Abs(spoiled) < 1) && !math.IsNaN(float64(w)) {
				t.Fatalf("%g didn't reach (%d, %d), which is %g", spoiled, row, col, w)
			}
		}
	})
}

func TestKernelsGiveTheReferencesBits(t *testing.T) {
	for _, setName := range simd.Supported() {
		set, err := simd.Select(setName)
		if err != nil {
			t.Fatal(err)
		}
		names := supported(setName)
		if best := For(set); (best == nil) != (len(names) == 0) || best != nil && best.Name != names[0] {
			t.Errorf("the %s set got %+v, want the first of %q", setName, best, names)
		}
		for _, name := range names {
			t.Run(name, func(t *testing.T) { matchesReference(t, newKernels(set, name)) })
		}
	}
}
