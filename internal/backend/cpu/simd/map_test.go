package simd

import (
	"fmt"
	"math"
	"testing"
)

// reference is a function and its derivative, from the textbook formulas.
type reference struct {
	name         string
	f            Func
	value, slope func(x float64) float64
}

func references() []reference {
	logistic := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	step := func(x float64) float64 { return max(math.Copysign(1, x), 0) }
	cdf := func(x float64) float64 { return (1 + math.Erf(x/math.Sqrt2)) / 2 }
	c := math.Sqrt(2 / math.Pi)
	inner := func(x float64) float64 { return math.Tanh(c * (x + 0.044715*x*x*x)) }
	return []reference{
		{"Exp", Exp, math.Exp, math.Exp},
		{"Log", Log, math.Log, func(x float64) float64 { return 1 / x }},
		{"Sqrt", Sqrt, math.Sqrt, func(x float64) float64 { return math.Pow(x, -0.5) / 2 }},
		{"Abs", Abs, math.Abs, func(x float64) float64 { return math.Copysign(1, x) }},
		{"ReLU", ReLU, func(x float64) float64 { return math.Max(x, 0) }, step},
		{"GELU", GELU, func(x float64) float64 { return x * (1 + inner(x)) / 2 }, func(x float64) float64 {
			return (1+inner(x))/2 + x/2*(1-inner(x)*inner(x))*c*(1+3*0.044715*x*x)
		}},
		{"GELUErf", GELUErf, func(x float64) float64 { return x * cdf(x) }, func(x float64) float64 {
			return cdf(x) + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
		}},
		{"SiLU", SiLU, func(x float64) float64 { return x * logistic(x) }, func(x float64) float64 {
			return logistic(x) * (1 + x*logistic(-x))
		}},
		{"Sigmoid", Sigmoid, logistic, func(x float64) float64 { return logistic(x) * logistic(-x) }},
		{"Tanh", Tanh, math.Tanh, func(x float64) float64 { return math.Pow(math.Cosh(x), -2) }},
	}
}

func TestMap(t *testing.T) { eachSet(t, testMap, testMap) }

func testMap[T Float](r *rig[T]) {
	for _, ref := range references() {
		low := -6.0
		if ref.f == Log || ref.f == Sqrt {
			low = 0.01
		}
		for _, n := range lengths() {
			x, dy, what := r.uniform(n, low, 6), r.values(n), fmt.Sprintf("%s of %d", ref.name, n)
			add := n%3 == 0
			y, _ := r.output(n, false)
			dx, base := r.output(n, add)
			r.Map(ref.f, y, x)
			r.MapGrad(ref.f, dx, dy, x, add)
			for i, v := range widen(x) {
				r.near(what, i, y[i], ref.value(v), 0.02)
				r.near("gradient of "+what, i, dx[i], base[i]+float64(dy[i])*ref.slope(v), 0.5+math.Abs(base[i]))
			}
			r.Map(ref.f, x[:n/3], x[:n/3])
			r.Map(ref.f, x[n/3:], x[n/3:])
			r.sameBits(what+" in place and in pieces", x, y)
		}
	}
}

// Small results keep their digits too, over every magnitude of input.
func TestMapRelativeError(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		for _, ref := range references() {
			bounds := map[Func][2]float64{
				Exp: {-87, 88.72}, Log: {0, 3e38}, Sqrt: {0, 3e38}, Sigmoid: {-87, 3e38}, Tanh: {-3e38, 3e38},
				SiLU: {-68, 3e38}, GELU: {-2, 1e12}, GELUErf: {-3, 1e12}, Abs: {-3e38, 3e38}, ReLU: {-3e38, 3e38},
			}[ref.f]
			x := append(r.uniform(2000, max(bounds[0], -90), min(bounds[1], 90)), r.uniform(2000, max(bounds[0], -2), 2)...)
			x = append(x, float32(bounds[1]))
			for size := 1e-36; size < 3e38; size *= 1.17 {
				for _, v := range []float64{-size, size} {
					if bounds[0] < v && v < bounds[1] {
						x = append(x, float32(v))
					}
				}
			}
			y := make([]float32, len(x))
			r.Map(ref.f, y, x)
			for i, v := range widen(x) {
				r.near(fmt.Sprintf("%s(%g)", ref.name, v), i, y[i], ref.value(v), 0)
			}
		}
	}, nil)
}

func TestMapEdges(t *testing.T) { eachSet(t, testMapEdges, testMapEdges) }

func testMapEdges[T Float](r *rig[T]) {
	inf, nan := math.Inf(1), math.NaN()
	value := func(f Func, x float64) T {
		y := []T{T(x)}
		r.Map(f, y, y)
		return y[0]
	}
	grad := func(f Func, dy, x float64) T {
		dx := []T{T(dy)}
		r.MapGrad(f, dx, dx, []T{T(x)}, false)
		return dx[0]
	}
	for i, c := range []struct {
		f       Func
		x, want float64
	}{
		{Exp, -inf, 0}, {Exp, -1e4, 0}, {Exp, 0, 1}, {Exp, 1e4, inf}, {Exp, inf, inf},
		{Log, 0, -inf}, {Log, 1, 0}, {Log, -1, nan}, {Log, -inf, nan}, {Log, inf, inf}, {Log, 0x1p-140, -140 * math.Ln2},
		{Sqrt, -1, nan}, {Sigmoid, -inf, 0}, {Sigmoid, inf, 1}, {Tanh, -inf, -1}, {Tanh, inf, 1}, {Tanh, 0, 0},
		{ReLU, -inf, 0}, {GELU, inf, inf}, {GELUErf, inf, inf}, {SiLU, inf, inf},
	} {
		r.near("edge", i, value(c.f, c.x), c.want, 0)
	}
	for _, ref := range references() {
		r.near(ref.name+" of NaN", 0, value(ref.f, nan), nan, 0)
		r.near(ref.name+" with a NaN gradient", 0, grad(ref.f, nan, 1), nan, 0)
		if ref.f != ReLU {
			r.near("gradient of "+ref.name+" at NaN", 0, grad(ref.f, 1, nan), nan, 0)
		}
		if ref.f >= Abs {
			for _, x := range []float64{-1e4, 1e4} {
				r.near(ref.name+" far out", 0, value(ref.f, x), ref.value(x), 0)
				r.near("gradient of "+ref.name+" far out", 0, grad(ref.f, 1, x), ref.slope(x), 0)
			}
		}
	}
	r.near("gradient of Abs at 0", 0, grad(Abs, 1, 0), 0, 0)
	r.near("gradient of ReLU at 0", 0, grad(ReLU, inf, 0), 0, 0)
}

func TestExpGivesNoDenormals(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		x, y, z := r.uniform(2000, -110, -60), r.values(2000), r.values(2000)
		r.Map(Exp, y, x)
		r.ExpSum(z, x, 1, 0)
		for i := range x {
			if y[i] != 0 && y[i] < 0x1p-126 || z[i] != 0 && z[i] < 1e-30 {
				r.t.Fatalf("at %g Exp gives %g and ExpSum %g", x[i], y[i], z[i])
			}
		}
	}, nil)
}
