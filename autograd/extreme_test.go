package autograd_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

// everyPath runs test in both float types on each kernel set that this processor has, and on a plugged-in BLAS.
// It runs it in float32 on each back end that has kernels of its own.
func everyPath(t *testing.T, test func(t *testing.T, r rig, dtype tensor.DType)) {
	for _, options := range []cpu.Options{{Set: "portable"}, {Set: "avx2"}, {Set: "avx512"}, {Set: "neon"}, {BLAS: gonum.Implementation{}}} {
		options.Threads = 2
		if _, err := cpu.New(options); err != nil {
			continue
		}
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
			t.Run(fmt.Sprint(options.Set, "/", dtype), func(t *testing.T) {
				test(t, everyRig(t, options, tape.Options{})[0], dtype)
			})
		}
	}
	for _, r := range everyRig(t, cpu.Options{Threads: 2}, tape.Options{}) {
		if r.Approximate {
			t.Run(r.Name, func(t *testing.T) { test(t, r, tensor.Float32) })
		}
	}
}

func filled(dtype tensor.DType, value float64, shape ...int) *Tensor {
	return tensor.Scalar(value).Expand(shape...).Convert(dtype)
}

// Equal scores give equal weights however large they are, so the sum's gradient is queries/keys for each value.
func TestAttentionUnderAHugeMask(t *testing.T) {
	everyPath(t, func(t *testing.T, r rig, dtype tensor.DType) {
		for _, hidden := range []float64{-1e4, -1e9, 1e9, -1e30, -math.MaxFloat32} {
			for _, size := range [][2]int{{1, 4}, {4, 4}, {101, 211}} {
				queries, keys := size[0], size[1]
				v := autograd.ParamOf(normal(1, 1, 1, keys, 3).Convert(dtype))
				mt.Must(r.backward(func() *Var {
					q, k := r.Input(filled(dtype, 0, 1, 1, queries, 2)), r.Input(filled(dtype, 0, 1, 1, keys, 2))
					return q.Attention(k, r.Use(v), autograd.AttentionOptions{Mask: q.Constant(hidden)}).Sum()
				}))
				want := filled(tensor.Float64, float64(queries)/float64(keys), 1, 1, keys, 3)
				fixture.Close(t, fmt.Sprint("dV for ", hidden, size), mt.Must(v.Grad()), want, 1e-5)
			}
		}
	})
}

// Each query's weights add up to 1, so the values' gradients add up to the number of queries.
func TestAttentionOnHugeScores(t *testing.T) {
	everyPath(t, func(t *testing.T, r rig, dtype tensor.DType) {
		for _, queries := range []int{1, 2, 30} {
			v := autograd.ParamOf(normal(1, 1, 8, 40, 1).Convert(dtype))
			mt.Must(r.backward(func() *Var {
				q, k := r.Input(normal(2, 1, 8, queries, 37).Convert(dtype)), r.Input(normal(3, 1, 8, 40, 37).Convert(dtype))
				return q.Attention(k, r.Use(v), autograd.AttentionOptions{Scale: 1e9}).Sum()
			}))
			sums := r.value(func(x vars) *Var { return x[0].Sum(2, 3) }, mt.Must(v.Grad()))
			fixture.Close(t, fmt.Sprint(queries, " queries"), sums, filled(dtype, float64(queries), 1, 8), 1e-5)
		}
	})
}

func TestLayerNormOfAConstantRowIsZero(t *testing.T) {
	everyPath(t, func(t *testing.T, r rig, dtype tensor.DType) {
		for _, value := range []float64{100.1, -0.3, 1e9 + 7, 1e30, 3e38} {
			for _, width := range []int{1, 7, 384, 1001} {
				x, zeros := filled(dtype, value, 2, width), filled(dtype, 0, 2, width)
				got := r.differentiate(func(x vars) *Var { return x[0].LayerNorm(x[1], nil, 1e-12) }, x, filled(dtype, 1, width))
				fixture.Close(t, fmt.Sprint(width, " of ", value), got.out, zeros, 0)
				fixture.Close(t, "the gain's gradient", got.grads[1], filled(dtype, 0, width), 0)
			}
		}
	})
}

// LayerNorm ignores a shift, and these shifts are exact, so float64 on the unshifted row gives the right values.
func TestLayerNormOfALargeMean(t *testing.T) {
	norm := func(x vars) *Var { return x[0].LayerNorm(x[1], nil, 1e-12) }
	everyPath(t, func(t *testing.T, r rig, dtype tensor.DType) {
		for _, width := range []int{5, 384, 1001} {
			for _, first := range []float64{0, 30000} { // an outlier in the place that the mean is measured from
				row := func(shift float64) *Tensor {
					values := tensor.Values[float64](labels(5, 1, width))
					values[0] += first
					return tabulate([]int{1, width}, func(i int) float64 { return values[i] + shift })
				}
				gain := normal(1, width)
				want := r.differentiate(norm, row(0), gain.Convert(tensor.Float64))
				r.differentiate(norm, row(1<<23).Convert(dtype), gain.Convert(dtype)).wantClose(t, fmt.Sprint(width, first), want, 1e-5)
			}
		}
	})
}

// The first column of a is 0 and b starts with a NaN or an infinity, so IEEE 754 makes NaN of the first column alone.
func TestZeroTimesNaNIsNaN(t *testing.T) {
	everyPath(t, func(t *testing.T, r rig, dtype tensor.DType) {
		for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
			for _, size := range [][3]int{{2, 2, 2}, {1, 3, 5}, {5, 3, 1}, {70, 140, 200}, {200, 140, 70}} {
				rows, depth, cols := size[0], size[1], size[2]
				a := tabulate([]int{rows, depth}, func(i int) float64 { return float64(min(i%depth, 1)) })
				b := tensor.New(append([]float64{bad}, slices.Repeat([]float64{1}, depth*cols-1)...), depth, cols)
				want := tensor.New(append([]float64{math.NaN()}, slices.Repeat([]float64{float64(depth - 1)}, cols-1)...)).Expand(rows, cols)
				for _, way := range arrangements {
					got := r.value(arranged(operations["MatMul"], way.arrange), a.Convert(dtype), b.Convert(dtype))
					fixture.Close(t, fmt.Sprint(bad, size, way.name), got, want, 0)
				}
			}
		}
	})
}

func TestNumbersThatMakeNoSenseAreRefused(t *testing.T) {
	r := plainRig(t)
	big := func() *Var { return r.Input(tensor.New([]int32{math.MaxInt32, 1})) }
	for want, f := range map[string]func(x *Var) *Var{
		"epsilon is -1":           func(x *Var) *Var { return x.LayerNorm(nil, nil, -1) },
		"epsilon is NaN":          func(x *Var) *Var { return x.RMSNorm(nil, math.NaN()) },
		"scale is +Inf":           func(x *Var) *Var { return x.Attention(x, x, autograd.AttentionOptions{Scale: math.Inf(1)}) },
		"NaN doesn't fit":         func(x *Var) *Var { return x.Constant(math.NaN()).Convert(tensor.Int32) },
		"2.147483648e+09 doesn't": func(*Var) *Var { return big().Sum() },
		"4.294967294e+09 doesn't": func(*Var) *Var { return big().Add(big()) },
		"-1e+10 doesn't fit":      func(*Var) *Var { return r.Input(tensor.Scalar(-1e10).Convert(tensor.Int32)) },
	} {
		_, err := r.predict(func() *Var { return f(r.Input(normal(1, 1, 1, 2, 2))) })
		mt.WantError(t, err, want)
	}
}
