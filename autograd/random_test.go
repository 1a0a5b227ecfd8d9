package autograd_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// noisy adds noise of both kinds to its input.
func noisy(x vars) *Var {
	t, dtype, shape := x[0].Tape(), x[0].DType(), x[0].Shape()
	return x[0].Add(t.RandomNormal(dtype, shape...)).Add(t.RandomUniform(dtype, shape...))
}

// sample draws from the means x[0] and the logarithms of the variances x[1], as a VAE does.
func sample(x vars) *Var {
	return x[0].Add(x[1].Scale(0.5).Exp().Mul(x[0].Tape().RandomNormal(x[0].DType(), x[0].Shape()...)))
}

func TestRandomValuesHaveTheirDistribution(t *testing.T) {
	const rows, cols, n = 200, 200, 200 * 200
	r := plainRig(t)
	bell, flat := func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }, func(x float64) float64 { return x }
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		var earlier [][]float64
		for i, c := range []struct {
			drawn *Tensor
			cdf   func(float64) float64
		}{
			{r.value(func(vars) *Var { return r.RandomNormal(dtype, rows, cols) }), bell},
			{r.value(func(vars) *Var { return r.RandomUniform(dtype, rows, cols) }), flat},
			{tensor.RandomNormal(1, dtype, rows, cols), bell},
			{tensor.RandomNormal(2, dtype, rows, cols), bell},
			{tensor.RandomUniform(1, dtype, rows, cols), flat},
		} {
			if c.drawn.DType() != dtype || !slices.Equal(c.drawn.Shape(), []int{rows, cols}) {
				t.Fatalf("case %d gave %v%v", i, c.drawn.DType(), c.drawn.Shape())
			}
			values := tensor.Values[float64](c.drawn)
			for rank, v := range slices.Sorted(slices.Values(values)) { // Kolmogorov's test
				if p := c.cdf(v); p < 0 || p >= 1 || math.Abs(p-float64(rank)/n) > 2/math.Sqrt(n) {
					t.Fatalf("case %d: value %d of %d in order is %v", i, rank, n, v)
				}
			}
			for _, other := range append(earlier, slices.Concat(values[1:], values[:1]), slices.Concat(values[cols:], values[:cols])) {
				if c := stat.Correlation(values, other, nil); math.Abs(c) > 4/math.Sqrt(n) {
					t.Errorf("case %d has a correlation of %v", i, c)
				}
			}
			earlier = append(earlier, values)
		}
	}
	fixture.Close(t, "one seed", tensor.RandomNormal(3, tensor.Float32, 2, 5), tensor.RandomNormal(3, tensor.Float64, 2, 5), 1e-7)
}

func TestEveryDrawIsNewUntilSeek(t *testing.T) {
	x, r := filled(tensor.Float64, 0, 4, 8), plainRig(t)
	run := func(r rig) []*Tensor {
		second := func(x vars) *Var { noisy(x); return noisy(x) }
		return []*Tensor{r.value(noisy, x), r.value(noisy, x), r.value(second, x), r.differentiate(noisy, x).out, r.differentiate(noisy, x).out, r.value(noisy, x)}
	}
	first := run(r)
	seen := map[float64]bool{}
	for _, drawn := range append(run(newRig(t, 1, tape.Options{Seed: 1})), first...) {
		for _, v := range tensor.Values[float64](drawn) {
			if seen[v] {
				t.Fatalf("%v came twice", v)
			}
			seen[v] = true
		}
	}
	r.Seek(0, 0)
	for i, again := range run(r) {
		fixture.Close(t, fmt.Sprint("pass ", i, " again"), again, first[i], 0)
	}
	fixture.Close(t, "training without predictions", plainRig(t).differentiate(noisy, x).out, first[3], 0)
}

func TestNoiseDoesNotDependOnHowRowsAreCut(t *testing.T) {
	x, r := normal(1, 5, 3, 1500), plainRig(t)
	r.Seek(9, 0)
	predicted, trained := r.value(noisy, x), r.differentiate(noisy, x).out
	for _, r := range everyRig(t, cpu.Options{Threads: 3}, tape.Options{}) {
		for _, rows := range [][2]int{{0, 1}, {1, 5}} {
			part := func(x *Tensor) *Tensor { return x.Slice(0, rows[0], rows[1]) }
			r.Seek(9, rows[0])
			fixture.Close(t, r.Name+", predicted", r.value(noisy, part(x)), part(predicted), 0)
			fixture.Close(t, r.Name+", trained", r.differentiate(noisy, part(x)).out, part(trained), 0)
		}
	}
}

func TestRecomputingDrawsTheSameNoise(t *testing.T) {
	run := func(wrap wrapper) result {
		return plainRig(t).differentiate(func(x vars) *Var {
			block := func(mean *Var) *Var { return sample(vars{mean, x[1]}).Dropout(0.2) }
			return block(wrap(block(x[0]), func(y *Var) *Var { return block(wrap(y, block)) }))
		}, normal(1, 3, 4), normal(2, 3, 4))
	}
	run((*Var).Recompute).wantClose(t, "recomputed", run(plainly), 0)
}

// A diffusion model draws its noise before it uses a weight, so a new tape can't learn the step in time.
func TestANewTapeDoesNotRepeatNoiseUnnoticed(t *testing.T) {
	p := autograd.ParamOf(normal(1, 4))
	opt := mt.Must(optim.NewSGD(&struct{ P *autograd.Param }{p}, optim.SGDOptions{Rate: 0.1}))
	step := func(r rig) error {
		_, err := r.backward(func() *Var { return r.RandomNormal(tensor.Float32, 4).Mul(r.Use(p)).Sum() })
		if err == nil {
			err = opt.Step()
		}
		return err
	}
	kept, fresh := plainRig(t), plainRig(t)
	must(t, step(kept))
	must(t, step(kept))
	wantFault(t, step(fresh), "Use", "call Seek")
	fresh.Seek(opt.Steps(), 0)
	must(t, step(fresh))
}
