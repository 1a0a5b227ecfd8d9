package autograd_test

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

func dropping(rate float64) function { return func(x vars) *Var { return x[0].Dropout(rate) } }

func TestDropoutRate(t *testing.T) {
	const n = 40_000
	ones := tensor.Scalar[float32](1).Expand(100, n/100)
	for _, rate := range []float64{0, 0.1, 0.5, 0.9, 1} {
		dropped := 0.0
		for _, v := range tensor.Values[float64](plainRig(t).differentiate(dropping(rate), ones).out) {
			if v == 0 {
				dropped++
			} else if !(math.Abs(v*(1-rate)-1) < 1e-6) {
				t.Fatalf("at the rate %v, a kept 1 became %v", rate, v)
			}
		}
		if math.Abs(dropped-n*rate) > 4*math.Sqrt(n*rate*(1-rate)) {
			t.Errorf("at the rate %v, %v of %d were dropped", rate, dropped, n)
		}
		fixture.Close(t, "prediction", plainRig(t).value(dropping(rate), ones), ones, 0)
	}
}

func TestDropoutMasksDependOnSeedStepAndSite(t *testing.T) {
	x, f := normal(1, 4, 32), dropping(0.5)
	r := plainRig(t)
	first := r.differentiate(f, x).out
	second := func(x vars) *Var { f(x); return f(x) }
	for what, other := range map[string]*Tensor{
		"step": r.differentiate(f, x).out,
		"seed": newRig(t, 1, tape.Options{Seed: 1}).differentiate(f, x).out,
		"site": plainRig(t).differentiate(second, x).out,
	} {
		if fixture.Compare(other, first, 0) == nil {
			t.Errorf("another %s gave the same mask", what)
		}
	}
	r.Seek(0, 0)
	fixture.Close(t, "the first step again", r.differentiate(f, x).out, first, 0)
}

func TestDropoutMasksDoNotDependOnHowRowsAreCut(t *testing.T) {
	x := normal(1, 7, 5, 12)
	f := func(x vars) *Var {
		return x[0].Dropout(0.3).SelfAttention(2, autograd.AttentionOptions{Dropout: 0.4}).Dropout(0.2)
	}
	r := plainRig(t)
	r.Seek(9, 0)
	whole := r.differentiate(f, x).out
	for _, rows := range []int{1, 2, 3} {
		for first := 0; first < 7; first += rows {
			end := min(first+rows, 7)
			r.Seek(9, first)
			fixture.Close(t, "some rows", r.differentiate(f, x.Slice(0, first, end)).out, whole.Slice(0, first, end), 0)
		}
	}
}
