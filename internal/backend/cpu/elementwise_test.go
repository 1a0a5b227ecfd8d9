package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"

	"pgregory.net/rapid"
)

// Lengths below, at and across the pieces of every elementwise loop.
var lengths = []int{0, 1, 37, heavyGrain, 2*lightGrain + 13}

func plainSigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var plainFuncs = map[backend.Func]func(float64) float64{
	backend.Exp: math.Exp, backend.Log: math.Log, backend.Sqrt: math.Sqrt, backend.Abs: math.Abs, backend.Tanh: math.Tanh, backend.Sigmoid: plainSigmoid,
	backend.ReLU:    func(x float64) float64 { return max(x, 0) },
	backend.GELU:    func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) },
	backend.GELUErf: func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) },
	backend.SiLU:    func(x float64) float64 { return x * plainSigmoid(x) },
}

func TestMap(t *testing.T) { everySet(t, mapsValues[float32], mapsValues[float64]) }

func mapsValues[T Float](t *testing.T, r rig) {
	const n, h = 2*heavyGrain + 13, 1e-6
	for f, plain := range plainFuncs {
		rng, add := rand.New(rand.NewPCG(uint64(f), 0)), f%2 == 0
		x, dy, want := randomValues[T](rng, n), randomValues[T](rng, n), make([]float64, n)
		start, wantGrad := destination[T](rng, n, add)
		for i, v := range x {
			if f == backend.Log || f == backend.Sqrt {
				v = max(v, -v)
			}
			x[i] = 3*v + T(math.Copysign(0.1, float64(v))) // away from the kinks and poles at 0
			at := float64(x[i])
			want[i] = plain(at)
			wantGrad[i] += float64(dy[i]) * (plain(at+h) - plain(at-h)) / (2 * h)
		}
		near(t, "y", agreed(t, r, x, func(e *Engine, y []T) { Map(e, f, y, y) }), want, 1)
		scale := 2.0
		if !isFloat32[T]() {
			scale = 1e6 // the differences are no better
		}
		near(t, "dx", agreed(t, r, start, func(e *Engine, dx []T) { MapGrad(e, f, dx, dy, x, add) }), wantGrad, scale)
	}
}

func combining[T Float](op backend.Binary, add bool) func(e *Engine, z, x, y []T) {
	return func(e *Engine, z, x, y []T) {
		arithmetic[T]{e}.Combine(op, array.Wrap(z), backend.Contiguous(array.Wrap(x), len(x)), backend.Contiguous(array.Wrap(y), len(y)), add)
	}
}

func updateOf[S any, T Float](settings S, w, g []T, state ...[]T) []backend.Update[S] {
	update := backend.Update[S]{Settings: settings, Weights: array.Wrap(w), Gradient: array.Wrap(g)}
	for _, values := range state {
		update.State = append(update.State, array.Wrap(values))
	}
	return []backend.Update[S]{update}
}

func TestArithmetic(t *testing.T) { everySet(t, doesArithmetic[float32], doesArithmetic[float64]) }

func doesArithmetic[T Float](t *testing.T, r rig) {
	rng := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		op    func(e *Engine, z, x, y []T)
		plain func(x, y float64) float64
		add   bool
	}{
		"Add":    {Add[T], func(x, y float64) float64 { return x + y }, false},
		"Sub":    {combining[T](backend.Sub, false), func(x, y float64) float64 { return x - y }, false},
		"Mul":    {combining[T](backend.Mul, false), func(x, y float64) float64 { return x * y }, false},
		"Div":    {combining[T](backend.Div, false), func(x, y float64) float64 { return x / y }, false},
		"MulAdd": {combining[T](backend.Mul, true), func(x, y float64) float64 { return x * y }, true},
		"Scale":  {func(e *Engine, z, x, _ []T) { Scale(e, z, x, 3, false) }, func(x, _ float64) float64 { return 3 * x }, false},
		"Scale+": {func(e *Engine, z, x, _ []T) { Scale(e, z, x, 3, true) }, func(x, _ float64) float64 { return 3 * x }, true},
		"Copy":   {func(e *Engine, z, x, _ []T) { Copy(e, z, x) }, func(x, _ float64) float64 { return x }, false},
		"Fill":   {func(e *Engine, z, _, _ []T) { Fill(e, z, 7) }, func(_, _ float64) float64 { return 7 }, false},
	} {
		for _, n := range lengths {
			x, y := randomValues[T](rng, n), randomValues[T](rng, n)
			start, want := destination[T](rng, n, c.add)
			for i := range want {
				want[i] += c.plain(float64(x[i]), float64(y[i]))
			}
			near(t, name, agreed(t, r, start, func(e *Engine, z []T) { c.op(e, z, x, y) }), want, 1)
		}
	}
}

func TestSums(t *testing.T) { everySet(t, sums[float32], sums[float64]) }

func sums[T Float](t *testing.T, r rig) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, n := range append(lengths, 20*lightGrain) {
		x := randomValues[T](rng, n)
		got := agreed(t, r, make([]float64, 2), func(e *Engine, out []float64) {
			out[0] = Sum(e, x)
			for _, piece := range (arithmetic[T]{e}).SumSquares([]buffer{array.Wrap(x)}) {
				out[1] += piece
			}
		})
		wide := widen(x)
		want := []float64{plainDot(wide, slices.Repeat([]float64{1}, n)), plainDot(wide, wide)}
		near(t, "sums", []T{T(got[0]), T(got[1])}, want, math.Sqrt(float64(n)))
	}
}

func TestSumRows(t *testing.T) { everySetHas(t, sumsRows[float32], sumsRows[float64]) }

func sumsRows[T Float](t *rapid.T, r rig) {
	rng, add := drawSource(t), rapid.Bool().Draw(t, "add")
	rows, cols := drawSize(t, "rows", 0, 70, 300), drawSize(t, "cols", 0, 40, 333)
	x := randomValues[T](rng, rows*cols)
	start, want := destination[T](rng, cols, add)
	for i, v := range x {
		want[i%cols] += float64(v)
	}
	near(t, "sums", agreed(t, r, start, func(e *Engine, out []T) { SumRows(e, out, x, add) }), want, 10)
}

func TestDrop(t *testing.T) { everySet(t, drops[float32], drops[float64]) }

func drops[T Float](t *testing.T, r rig) {
	const rows, rowSize = 9, 2500
	d, ones := Dropout{Rate: 0.75, Key: 5, FirstRow: 10}, slices.Repeat([]T{1}, rows*rowSize)
	whole := agreed(t, r, nans[T](len(ones)), func(e *Engine, y []T) { Drop(e, d, y, ones, rowSize, false) })
	if i := slices.IndexFunc(whole, func(v T) bool { return v != 0 && v != 4 }); i >= 0 {
		t.Fatalf("value %d is %v, neither dropped nor scaled", i, whole[i])
	}
	if mean := Sum(r[0], whole) / float64(len(whole)); math.Abs(mean-1) > 0.05 {
		t.Errorf("the mean became %v", mean)
	}
	if slices.Equal(whole[:rowSize], whole[rowSize:2*rowSize]) {
		t.Error("two rows have one mask")
	}
	d.FirstRow += 4
	tail := agreed(t, r, ones[4*rowSize:], func(e *Engine, y []T) { Drop(e, d, y, ones[4*rowSize:], rowSize, true) })
	for i, v := range tail {
		if v != 1+whole[4*rowSize+i] {
			t.Fatalf("value %d of the last rows has another mask when they come alone", i)
		}
	}
}

func TestUpdates(t *testing.T) { everySet(t, updates[float32], updates[float64]) }

// The formulas are those of the documentation of torch.optim.
func updates[T Float](t *testing.T, r rig) {
	const n, steps = lightGrain + 77, 3
	rng := rand.New(rand.NewPCG(1, 2))
	grads, start := randomValues[T](rng, steps*n), append(randomValues[T](rng, n), make([]T, 2*n)...)
	check := func(name string, step func(e *Engine, step int, w, g, m, v []T), plain func(step, g float64, w, m, v *float64)) {
		want := widen(start)
		for i, g := range grads {
			plain(float64(i/n+1), float64(g)*0.5, &want[i%n], &want[n+i%n], &want[2*n+i%n])
		}
		near(t, name, agreed(t, r, start, func(e *Engine, s []T) {
			for i := range steps {
				step(e, i+1, s[:n], grads[i*n:][:n], s[n:2*n], s[2*n:])
			}
		}), want, 0.1)
	}
	check("AdamW", func(e *Engine, step int, w, g, m, v []T) {
		arithmetic[T]{e}.AdamW(updateOf(backend.AdamW{Rate: 0.01, Beta1: 0.9, Beta2: 0.95, Epsilon: 1e-3, Decay: 0.1, GradScale: 0.5, Step: step}, w, g, m, v))
	}, func(step, g float64, w, m, v *float64) {
		*m, *v = 0.9**m+0.1*g, 0.95**v+0.05*g*g
		*w -= 0.01 * (0.1**w + *m/(1-math.Pow(0.9, step))/(math.Sqrt(*v/(1-math.Pow(0.95, step)))+1e-3))
	})
	check("plain SGD", func(e *Engine, _ int, w, g, _, _ []T) {
		arithmetic[T]{e}.SGD(updateOf(backend.SGD{Rate: 0.1, Decay: 0.2, GradScale: 0.5}, w, g))
	}, func(_, g float64, w, _, _ *float64) { *w -= 0.1 * (g + 0.2**w) })
	for _, nesterov := range []bool{false, true} {
		check("SGD", func(e *Engine, _ int, w, g, m, _ []T) {
			arithmetic[T]{e}.SGD(updateOf(backend.SGD{Rate: 0.1, Momentum: 0.9, Decay: 0.2, GradScale: 0.5, Nesterov: nesterov}, w, g, m))
		}, func(_, g float64, w, m, _ *float64) {
			g += 0.2 * *w
			*m = 0.9**m + g
			if nesterov {
				*w -= 0.1 * (g + 0.9**m)
			} else {
				*w -= 0.1 * *m
			}
		})
	}
}
