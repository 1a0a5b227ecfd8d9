package simd

import (
	"math"
	"math/rand/v2"
	"testing"
)

// longest is more than an unrolled turn of the widest set, so the lengths up to it take every path of a loop.
const longest = 70

func lengths() []int {
	list := []int{127, 128, 211}
	for n := range longest + 1 {
		list = append(list, n)
	}
	return list
}

const interpretedSuffix = " interpreted"

// testedSets returns every set that runs here, on the processor or in the interpreter.
func testedSets(t testing.TB) []*Set {
	var sets []*Set
	for _, name := range Supported() {
		set, err := Select(name)
		if err != nil || set.Name != name {
			t.Fatalf("Select(%q) = %+v, %v", name, set, err)
		}
		sets = append(sets, set)
	}
	return append(sets, interpretedSets(t)...)
}

// eachSet runs single on every set, and double on the float64 loops.
func eachSet(t *testing.T, single func(*rig[float32]), double func(*rig[float64])) {
	for _, set := range testedSets(t) {
		t.Run(set.Name, func(t *testing.T) { runRig(t, For[float32](set), 1e-6, single) })
		if set.Name == Portable && double != nil {
			t.Run("float64", func(t *testing.T) { runRig(t, For[float64](set), 1e-13, double) })
		}
	}
}

// rig is one set's loops, with random buffers that have canaries around them.
type rig[T Float] struct {
	*Loops[T]
	t         *testing.T
	random    *rand.Rand
	tolerance float64
	guarded   [][]T
}

func runRig[T Float](t *testing.T, loops *Loops[T], tolerance float64, test func(*rig[T])) {
	r := &rig[T]{Loops: loops, t: t, random: rand.New(rand.NewPCG(1, 2)), tolerance: tolerance}
	test(r)
	for _, whole := range r.guarded {
		for i := range guard {
			if whole[i] != canary || whole[len(whole)-1-i] != canary {
				t.Fatalf("a loop wrote outside a slice of %d values", len(whole)-2*guard)
			}
		}
	}
}

// A canary that is read spoils the result, and one that is written is missed. The odd guard misaligns the buffers.
const (
	guard  = 17
	canary = 3e30
)

// uniform returns n values between low and high.
func (r *rig[T]) uniform(n int, low, high float64) []T {
	whole := make([]T, n+2*guard)
	fillPortable(whole, canary)
	r.guarded = append(r.guarded, whole)
	values := whole[guard : guard+n : guard+n]
	for i := range values {
		values[i] = T(low + (high-low)*r.random.Float64())
	}
	return values
}

func (r *rig[T]) values(n int) []T { return r.uniform(n, -2, 2) }

// output returns a destination, and what a result is added to. Without add it holds NaNs, which must not be read.
func (r *rig[T]) output(n int, add bool) (out []T, base []float64) {
	if add {
		out = r.values(n)
		return out, widen(out)
	}
	return r.uniform(n, math.NaN(), math.NaN()), make([]float64, n)
}

func widen[T Float](x []T) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

// near fails unless got is within the tolerance of want, relative to |want|+size. Infinities and NaNs must match.
func (r *rig[T]) near(what string, index int, got T, want, size float64) {
	g := float64(got)
	if g == want || math.IsNaN(g) && math.IsNaN(want) {
		return
	}
	if math.IsInf(want, 0) || !(math.Abs(g-want) <= r.tolerance*(math.Abs(want)+size)) {
		r.t.Helper()
		r.t.Fatalf("%s: value %d is %g, want %g", what, index, got, want)
	}
}

func (r *rig[T]) sameBits(what string, got, want []T) {
	for i := range want {
		if math.Float64bits(float64(got[i])) != math.Float64bits(float64(want[i])) {
			r.t.Helper()
			r.t.Fatalf("%s: value %d of %d is %g, want exactly %g", what, i, len(want), got[i], want[i])
		}
	}
}

func both() []bool { return []bool{false, true} }
