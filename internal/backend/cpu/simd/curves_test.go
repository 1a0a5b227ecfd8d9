package simd

import (
	"fmt"
	"math"
	"testing"
)

// curve is a loop with its arguments, and what package math makes of it.
type curve[T Float] struct {
	name string
	run  func(y, x []T)
	want func(x float64) float64
}

func sines[T Float](l *Loops[T]) (list []curve[T]) {
	negated := func(f func(float64) float64) func(float64) float64 { return func(x float64) float64 { return -f(x) } }
	for quarters, want := range []func(float64) float64{math.Sin, math.Cos, negated(math.Sin), negated(math.Cos)} {
		list = append(list, curve[T]{fmt.Sprint("Sine ", quarters), func(y, x []T) { l.Sine(y, x, quarters) }, want})
	}
	return list
}

func powers[T Float](l *Loops[T], exponents ...T) (list []curve[T]) {
	for _, p := range exponents {
		list = append(list, curve[T]{fmt.Sprint("Pow ", p), func(y, x []T) { l.Pow(y, x, p, -1) }, func(x float64) float64 {
			if p == 0.5 || p == -0.5 {
				return -math.Pow(math.Sqrt(x), float64(2*p))
			}
			return -math.Pow(x, float64(p))
		}})
	}
	return list
}

// check allows a float32 to overflow, and a denormal its lost digits. A zero that is exact must have the right sign.
func (c curve[T]) check(r *rig[T], x []T) (y []T) {
	y, _ = r.output(len(x), false)
	c.run(y, x)
	for i, v := range widen(x) {
		want, got := c.want(v), float64(y[i])
		if rounded := float64(T(want)); rounded != got || want == 0 && math.Signbit(want) != math.Signbit(got) {
			what := fmt.Sprintf("%s of %g", c.name, v)
			r.near(what, i, y[i], want, 0x1p-127/r.tolerance)
			if want == 0 {
				r.sameBits(what, y[i:i+1], []T{T(want)})
			}
		}
	}
	return y
}

func TestCurves(t *testing.T) { eachSet(t, testCurves, testCurves) }

func testCurves[T Float](r *rig[T]) {
	clamp := curve[T]{"Clamp", func(y, x []T) { r.Clamp(y, x, -1, 2) }, func(x float64) float64 { return math.Min(math.Max(x, -1), 2) }}
	for _, c := range append(append(sines(r.Loops), clamp), powers(r.Loops, 3, -2, -0.5, 1.7, -19)...) {
		for _, n := range lengths() {
			x := r.uniform(n, -7, 7)
			if n%5 == 1 {
				x[n/2] = 1e7 // beyond a vector sine's reach
			}
			y := c.check(r, x)
			c.run(x[:n/3], x[:n/3])
			c.run(x[n/3:], x[n/3:])
			for i := range y {
				if !math.IsNaN(float64(y[i])) {
					r.sameBits(c.name+" in place and in pieces", x[i:i+1], y[i:i+1])
				}
			}
		}
	}
}

// everyMagnitude returns both signs of the special values, and of some from the least denormal to the largest float32.
func everyMagnitude[T Float]() (x []T) {
	sizes := []float64{0, 1, 2, 1 << 20, 1<<20 + 1, math.MaxFloat32, math.Inf(1), math.NaN()}
	for size := 0x1p-149; size < math.MaxFloat32; size *= 1.7 {
		sizes = append(sizes, size)
	}
	for _, size := range sizes {
		x = append(x, T(size), T(-size))
	}
	return x
}

func TestSineAtEveryMagnitude(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		x := append(everyMagnitude[float32](), r.uniform(1000, -1<<20, 1<<20)...)
		for n := 1.0; n < 1<<20; n = math.Ceil(n * 1.02) { // where nearly all digits cancel
			x = append(x, float32(n*math.Pi/2))
		}
		for _, c := range sines(r.Loops) {
			c.check(r, append(x, 252.89821, 505.79642, 52516.434))
		}
	}, nil)
}

func TestPowAtEveryMagnitude(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		inf := float32(math.Inf(1))
		for _, p := range []float32{0, 1, -1, 3, 4, -3, 16, -16, 17, 18, -17, 0.5, -0.5, 1.5, -1.5, 1e-3, 1.0 / 3, 2.2, 250.5, -1001, 1e9, 3e38, inf, -inf, inf - inf} {
			x := everyMagnitude[float32]()
			if size := math.Abs(float64(p)); size > 1 && size < 1e10 { // the bases whose powers are finite
				x = append(x, r.uniform(300, math.Exp(-87/size), 1)...)
				x = append(x, r.uniform(300, 1, math.Exp(87/size))...)
			}
			powers(r.Loops, p)[0].check(r, x)
		}
	}, nil)
}

func TestPowIsExactOnSmallWholeNumbers(t *testing.T) {
	eachSet(t, func(r *rig[float32]) {
		for _, c := range [][3]float32{{3, 4, 81}, {-5, 9, -1953125}, {2, 30, 1 << 30}, {-2, -149, -0x1p-149}, {4, 1.5, 8}, {1, 0.3, 1}} {
			y := []float32{c[0]}
			r.Pow(y, y, c[1], 1)
			r.sameBits(fmt.Sprint(c[0], "^", c[1]), y, c[2:])
		}
	}, nil)
}

func TestClampEdges(t *testing.T) { eachSet(t, testClampEdges, testClampEdges) }

func testClampEdges[T Float](r *rig[T]) {
	inf, nan := math.Inf(1), math.NaN()
	for _, limits := range [][2]float64{{-1, 2}, {2, -1}, {1, 1}, {-inf, 1}, {-1, inf}, {nan, 1}, {1, nan}} {
		low, high, x := limits[0], limits[1], everyMagnitude[T]()
		y, dx := r.values(len(x)), r.values(len(x))
		r.Fill(dx, T(inf))
		r.Clamp(y, x, T(low), T(high))
		r.ClampGrad(dx, dx, x, T(low), T(high))
		for i, v := range widen(x) {
			slope := 0.0
			if v >= low && v <= high {
				slope = inf
			}
			r.near(fmt.Sprint("Clamp to ", limits), i, y[i], min(max(v, low), high), 0)
			r.near(fmt.Sprint("gradient of Clamp to ", limits), i, dx[i], slope, 0)
		}
	}
}
