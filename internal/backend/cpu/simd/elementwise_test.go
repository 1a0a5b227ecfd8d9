package simd

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func TestArithmetic(t *testing.T) { eachSet(t, testArithmetic, testArithmetic) }

func testArithmetic[T Float](r *rig[T]) {
	const s = 1.375
	for _, c := range []struct {
		name string
		adds bool
		run  func(z, x, y []T)
		want func(x, y float64) float64
	}{
		{"Add", false, r.Add, func(x, y float64) float64 { return x + y }},
		{"Sub", false, r.Sub, func(x, y float64) float64 { return x - y }},
		{"Mul", false, r.Mul, func(x, y float64) float64 { return x * y }},
		{"Div", false, r.Div, func(x, y float64) float64 { return x / y }},
		{"MulAdd", true, r.MulAdd, func(x, y float64) float64 { return x * y }},
		{"Scale", false, func(z, x, _ []T) { r.Scale(z, x, s) }, func(x, _ float64) float64 { return x * s }},
		{"Axpy", true, func(z, x, _ []T) { r.Axpy(z, x, s) }, func(x, _ float64) float64 { return x * s }},
		{"Shift", false, func(z, x, _ []T) { r.Shift(z, x, s) }, func(x, _ float64) float64 { return x + s }},
		{"Fill", false, func(z, _, _ []T) { r.Fill(z, s) }, func(_, _ float64) float64 { return s }},
	} {
		for _, n := range lengths() {
			x, y := r.values(n), r.values(n)
			z, base := r.output(n, c.adds)
			pieces, cut := slices.Clone(z), n/3
			c.run(z, x, y)
			for i := range z {
				r.near(c.name, i, z[i], base[i]+c.want(float64(x[i]), float64(y[i])), math.Abs(base[i]))
			}
			c.run(pieces[:cut], x[:cut], y[:cut])
			c.run(pieces[cut:], x[cut:], y[cut:])
			r.sameBits(c.name+" in pieces", pieces, z)
		}
	}
}

func TestSums(t *testing.T) { eachSet(t, testSums, testSums) }

func testSums[T Float](r *rig[T]) {
	for _, n := range lengths() {
		x, y := r.uniform(n, -3, -1), r.values(n)
		e, _ := r.output(n, false)
		expSum := r.ExpSum(e, x, 0.5, -1)
		sum, squares, dot, exps, largest := 0.0, 0.0, 0.0, 0.0, math.Inf(-1)
		for i, v := range widen(x) {
			sum, squares, dot, largest = sum+v, squares+v*v, dot+v*float64(y[i]), max(largest, v)
			exps += math.Exp(v/2 + 1)
			r.near("ExpSum's output", i, e[i], math.Exp(v/2+1), 0)
		}
		r.near("Sum", n, r.Sum(x), sum, 0)
		r.near("SumSquares", n, r.SumSquares(x), squares, 0)
		r.near("Dot", n, r.Dot(x, y), dot, float64(n))
		r.near("Max", n, r.Max(x), largest, 0)
		r.near("ExpSum", n, expSum, exps, 0)
	}
}

func TestMaxLooksEverywhere(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		for i := range longest {
			for _, odd := range []float64{5, math.Inf(1), math.NaN()} {
				x := r.values(longest)
				x[i] = float32(odd)
				r.near("Max", i, r.Max(x), odd, 0)
			}
		}
	}, nil)
}

func TestAdamW(t *testing.T) { eachSet(t, testAdamW, testAdamW) }

func testAdamW[T Float](r *rig[T]) {
	h := AdamW{Rate: 0.1, Beta1: 0.9, Beta2: 0.95, Epsilon: 1e-2, Decay: 0.3, GradScale: 0.5, Step: 3}
	for _, n := range lengths() {
		w, g, m, v := r.values(n), r.values(n), r.values(n), r.uniform(n, 0.1, 1)
		oldW, oldM, oldV := widen(w), widen(m), widen(v)
		r.StepAdamW(h, w, g, m, v)
		for i := range w {
			grad := float64(g[i]) / 2
			mean, square := 0.9*oldM[i]+0.1*grad, 0.95*oldV[i]+0.05*grad*grad
			step := mean / (1 - 0.9*0.9*0.9) / (math.Sqrt(square/(1-0.95*0.95*0.95)) + 1e-2)
			r.near("m", i, m[i], mean, 0.2)
			r.near("v", i, v[i], square, 0)
			r.near("w", i, w[i], oldW[i]*(1-0.1*0.3)-0.1*step, 1)
		}
	}
}

func TestAdamWLetsIdleMomentsReachZero(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		w, m, v := []float32{1, 1}, []float32{-0x1p-126, 0x1p-126}, []float32{0x1p-126, 0}
		r.StepAdamW(AdamW{Rate: 1, Beta1: 0.9, Beta2: 0.9, Epsilon: 1e-8, Step: 1}, w, []float32{0, 0}, m, v)
		r.sameBits("w, m and v", slices.Concat(w, m, v), []float32{1, 1, 0, 0, 0, 0})
	}, nil)
}

func TestDrop(t *testing.T) { eachSet(t, testDrop, testDrop) }

func testDrop[T Float](r *rig[T]) {
	portable := portableLoops[T]()
	for _, n := range lengths() {
		for _, add := range both() {
			mask, x := Mask{Rate: 0.2, Key: r.random.Uint64(), Row: n, First: 5}, r.values(n)
			y, base := r.output(n, add)
			want, cut := slices.Clone(y), n/3
			r.Drop(y, x, mask, add)
			portable.Drop(want[:cut], x[:cut], mask, add)
			mask.First += cut
			portable.Drop(want[cut:], x[cut:], mask, add)
			r.sameBits("Drop beside the portable one in pieces", y, want)
			for i, v := range widen(y) {
				if v != base[i] {
					r.near("a kept value", i, y[i], base[i]+float64(x[i])/0.8, math.Abs(base[i]))
				}
			}
		}
	}
	x, y := r.uniform(longest, 1, 2), r.values(longest)
	r.Drop(y, x, Mask{}, false)
	r.sameBits("rate 0", y, x)
	r.Drop(y, x, Mask{Rate: 1}, false)
	r.sameBits("rate 1", y, make([]T, longest))
}

// Each share is within five standard deviations of what independent draws give.
func TestMasksLookIndependent(t *testing.T) {
	const n, rate = 100_000, 0.3
	loops := portableLoops[float64]()
	dropped := func(m Mask) []float64 {
		y := make([]float64, n)
		loops.Fill(y, rate-1)
		m.Rate = rate
		loops.Drop(y, y, m, false)
		loops.Shift(y, y, 1)
		return y
	}
	check := func(what string, count, share float64) {
		if math.Abs(count-n*share) > 5*math.Sqrt(n*share*(1-share)) {
			t.Errorf("%s: %.0f of %d dropped, want about %.0f", what, count, n, n*share)
		}
	}
	first := dropped(Mask{})
	check("one mask", loops.Sum(first), rate)
	others := []Mask{{Key: 1}, {Key: 1 << 32}, {Row: 1}, {Row: 2}, {Key: 1, Row: -1}}
	for lag := 1; lag <= 1<<20; lag *= 2 {
		others = append(others, Mask{First: lag})
	}
	for _, other := range others {
		check(fmt.Sprintf("both it and %+v", other), loops.Dot(first, dropped(other)), rate*rate)
	}
}
