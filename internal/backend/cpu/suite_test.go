package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig holds engines of one set that differ in their number of threads.
type rig []*Engine

func newEngine(t failer, o Options) *Engine {
	t.Helper()
	e, err := New(o)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return e
}

func newRig(t failer, set string) (r rig) {
	for _, threads := range []int{1, 2, 7} {
		r = append(r, newEngine(t, Options{Threads: threads, Set: set}))
	}
	return r
}

// everySet runs single on each kernel set, and double, the same test for float64, once.
func everySet(t *testing.T, single, double func(*testing.T, rig)) {
	for _, set := range simd.Supported() {
		t.Run(set, func(t *testing.T) { single(t, newRig(t, set)) })
	}
	t.Run("float64", func(t *testing.T) { double(t, newRig(t, "")) })
}

// everySetHas is everySet for a property.
func everySetHas(t *testing.T, single, double func(*rapid.T, rig)) {
	check := func(property func(*rapid.T, rig)) func(*testing.T, rig) {
		return func(t *testing.T, r rig) { proptest.Check(t, func(t *rapid.T) { property(t, r) }) }
	}
	everySet(t, check(single), check(double))
}

// agreed runs op on a copy of start on each engine. It returns the result, which must have the same
// bits on all of them, and checks that op gave its buffers back.
func agreed[T Float](t failer, r rig, start []T, op func(e *Engine, out []T)) []T {
	t.Helper()
	var first []T
	for i, e := range r {
		out := slices.Clone(start)
		op(e, out)
		if i == 0 {
			first = out
		}
		for j := range out {
			if math.Float64bits(float64(out[j])) != math.Float64bits(float64(first[j])) {
				t.Fatalf("value %d is %v on %d threads and %v on %d", j, out[j], e.Threads(), first[j], r[0].Threads())
			}
		}
		if held := e.Pool().InUse(); held != 0 {
			t.Fatalf("%d bytes were not put back", held)
		}
	}
	return first
}

// near checks got against want, to a few dozen roundings of the larger of a value and scale.
// Where want is NaN, so must got be: that marks memory which must not be written.
func near[T Float](t failer, name string, got []T, want []float64, scale float64) {
	t.Helper()
	tolerance := 1e-13
	if isFloat32[T]() {
		tolerance = 4e-6
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d values, want %d", name, len(got), len(want))
	}
	for i, w := range want {
		g := float64(got[i])
		if g == w || math.IsNaN(g) && math.IsNaN(w) {
			continue
		}
		if math.IsInf(w, 0) || !(math.Abs(g-w) <= tolerance*max(math.Abs(w), scale)) {
			t.Fatalf("%s[%d] = %v, want %v", name, i, g, w)
		}
	}
}

func drawSource(t *rapid.T) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
}

// drawSize favours small sizes, and now and then picks one of the large.
func drawSize(t *rapid.T, name string, least, most int, large ...int) int {
	if len(large) > 0 && rapid.IntRange(0, 5).Draw(t, name+" kind") == 3 {
		return rapid.SampledFrom(large).Draw(t, name)
	}
	return rapid.IntRange(least, most).Draw(t, name)
}

// randomValues returns values between -1 and 1.
func randomValues[T Float](rng *rand.Rand, n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(2*rng.Float64() - 1)
	}
	return values
}

func nans[T Float](n int) []T { return slices.Repeat([]T{T(math.NaN())}, n) }

// destination returns an output's old contents, and what they contribute to the result.
// Without add they are NaN, which shows if they are read.
func destination[T Float](rng *rand.Rand, n int, add bool) (start []T, want []float64) {
	if !add {
		return nans[T](n), make([]float64, n)
	}
	start = randomValues[T](rng, n)
	return start, widen(start)
}

func widen[T Float](values []T) []float64 {
	wide := make([]float64, len(values))
	for i, v := range values {
		wide[i] = float64(v)
	}
	return wide
}

// plainSoftmax gives zeros for a row that is empty or all −Inf.
func plainSoftmax(x []float64) (p []float64, logSumExp float64) {
	p, largest, sum := make([]float64, len(x)), math.Inf(-1), 0.0
	for _, v := range x {
		largest = max(largest, v)
	}
	if math.IsInf(largest, -1) {
		return p, largest
	}
	for i, v := range x {
		p[i] = math.Exp(v - largest)
		sum += p[i]
	}
	for i := range p {
		p[i] /= sum
	}
	return p, largest + math.Log(sum)
}
