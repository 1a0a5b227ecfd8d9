package optim_test

import (
	"errors"
	"math"
	"strconv"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// model and cases are those of testdata/make.py.
type model struct{ Hidden, Out, Rare *nn.Linear }

type maker func(module any) (*optim.Optimizer, error)

func adamW(o optim.AdamWOptions) maker {
	return func(module any) (*optim.Optimizer, error) { return optim.NewAdamW(module, o) }
}

func sgd(o optim.SGDOptions) maker {
	return func(module any) (*optim.Optimizer, error) { return optim.NewSGD(module, o) }
}

var groups = []optim.Group{
	optim.NoDecayOnVectors(),
	{Match: func(p nn.NamedParam) bool { return p.Name == "out.weight" || p.Name == "out.bias" }, RateScale: new(0.25), WeightDecay: new(0.3)},
}

var cases = map[string]maker{
	"adamw":         adamW(optim.AdamWOptions{Rate: 1e-2}),
	"adamw_options": adamW(optim.AdamWOptions{Rate: 1e-2, Betas: [2]float64{0.8, 0.95}, Epsilon: 1e-3, WeightDecay: 0.1}),
	"adamw_clipped": adamW(optim.AdamWOptions{Rate: 1e-2, WeightDecay: 0.1, MaxNorm: 1}),
	"adamw_groups":  adamW(optim.AdamWOptions{Rate: 1e-2, WeightDecay: 0.1, MaxNorm: 1, Groups: groups}),
	"sgd":           sgd(optim.SGDOptions{Rate: 0.1}),
	"sgd_momentum":  sgd(optim.SGDOptions{Rate: 0.1, Momentum: 0.9, WeightDecay: 0.1}),
	"sgd_nesterov":  sgd(optim.SGDOptions{Rate: 0.1, Momentum: 0.8, WeightDecay: 0.1, Nesterov: true, MaxNorm: 1}),
	"sgd_groups":    sgd(optim.SGDOptions{Rate: 0.1, Momentum: 0.9, WeightDecay: 0.1, MaxNorm: 1, Groups: groups}),
}

// job trains a model on the fixture's batches.
type job struct {
	*model
	opt  *optim.Optimizer
	file fixture.File
}

func newJob(t testing.TB, name string) job {
	j := job{model: &model{nn.NewLinear(5, 7), nn.NewLinear(7, 3), nn.NewLinear(5, 3)}, file: fixture.Load(t, "testdata/steps.safetensors")}
	mt.Set(t, j.model, mt.Under(j.file, "start/"))
	j.opt = mt.Must(cases[name](j.model))
	return j
}

// backward uses Rare in every third step alone, and adds extra to the loss if it is given.
func (j job) backward(t testing.TB, extra func(*autograd.Tape) *autograd.Var) float64 {
	tape, step := autograd.NewTape(autograd.TapeOptions{}), j.opt.Steps()
	batch := func(name string) *autograd.Var {
		return tape.Input(mt.Row(j.file[name], step).Convert(j.Out.Weight.DType()))
	}
	return mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
		y := j.Out.Forward(j.Hidden.Forward(batch("x")).Tanh())
		if step%3 == 2 {
			y = y.Add(j.Rare.Forward(batch("x")))
		}
		if extra != nil {
			return y.MeanSquaredError(batch("y")).Add(extra(tape))
		}
		return y.MeanSquaredError(batch("y"))
	}))
}

func (j job) trainTo(t testing.TB, steps int) job {
	for j.opt.Steps() < steps {
		j.backward(t, nil)
		mt.OK(t, j.opt.Step())
	}
	return j
}

func TestTwentyStepsMatchPyTorch(t *testing.T) {
	for name := range cases {
		for dtype, tolerance := range map[tensor.DType]float64{tensor.Float32: 2e-6, tensor.Float64: 1e-12} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) {
				j := newJob(t, name)
				mt.OK(t, nn.Convert(j.model, dtype))
				var losses, norms []float64
				for range 20 {
					losses = append(losses, j.backward(t, nil))
					mt.OK(t, j.opt.Step())
					norms = append(norms, j.opt.GradNorm())
				}
				fixture.Close(t, "losses", tensor.New(losses), j.file[name+"/losses"], tolerance)
				fixture.Close(t, "norms", tensor.New(norms), j.file[name+"/norms"], tolerance)
				mt.Close(t, "weight", mt.Weights(j.model), mt.Under(j.file, name+"/end/"), tolerance)
			})
		}
	}
}

// The parameters here are cut into several pieces, which the fixture's are too small for.
func TestLargeParametersFollowTheFormulaOnAnyThreads(t *testing.T) {
	const rate, decay, maxNorm = 0.01, 0.1, 5
	var results []fixture.File
	for _, threads := range []int{1, 2, 7} {
		var params []*nn.Param
		for _, size := range []int{40001, 0, 1, 1 << 14, 0} {
			params = append(params, nn.NewParam(nn.Normal(0, 1), size))
		}
		mt.OK(t, nn.Init(params, 1))
		start, runtime := mt.Weights(params), mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Threads: threads}))
		opt := mt.Must(optim.NewAdamW(params, optim.AdamWOptions{Rate: 1, Epsilon: 0.01, WeightDecay: decay, MaxNorm: maxNorm, Runtime: runtime}))
		opt.SetRate(rate)
		tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
		for _, p := range params { // Each gradient is the weight itself.
			mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return tape.Use(p).Mul(tape.Use(p)).Sum().Scale(0.5) }))
		}
		mt.OK(t, opt.Step())

		squares := 0.0
		for _, weights := range start {
			for _, w := range tensor.Values[float64](weights) {
				squares += w * w
			}
		}
		for name, weights := range start {
			want := tensor.Values[float64](weights)
			for i, w := range want {
				g := w * maxNorm / math.Sqrt(squares)
				want[i] -= rate * (g/(math.Abs(g)+0.01) + decay*w)
			}
			start[name] = tensor.New(want)
		}
		got := mt.Weights(params)
		got["norm"], start["norm"] = tensor.Scalar(opt.GradNorm()), tensor.Scalar(math.Sqrt(squares))
		mt.Close(t, "after a step", got, start, 1e-6)
		results = append(results, got)
		mt.Close(t, strconv.Itoa(threads)+" threads", got, results[0], 0)
	}
}

func TestGradientsAddUpUntilTheyAreCleared(t *testing.T) {
	once, twice := newJob(t, "sgd").trainTo(t, 1), newJob(t, "sgd")
	mt.WantError(t, once.opt.Step(), "no gradients")
	twice.backward(t, nil)
	twice.opt.ClearGradients()
	twice.backward(t, nil)
	twice.backward(t, nil)
	twice.opt.SetRate(twice.opt.Rate() / 2)
	mt.OK(t, twice.opt.Step())
	mt.Close(t, "weight", mt.Weights(twice.model), mt.Weights(once.model), 1e-7)
}

func TestANonFiniteGradientChangesNothing(t *testing.T) {
	for _, name := range []string{"adamw_groups", "sgd_momentum"} {
		for _, poison := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e30} { // The last has no float32 square.
			j := newJob(t, name).trainTo(t, 5)
			j.backward(t, func(tape *autograd.Tape) *autograd.Var { return tape.Use(j.Out.Bias).Sum().Scale(poison) })
			err := j.opt.Step()
			mt.WantError(t, err, "out.bias")
			if !errors.Is(err, optim.ErrNotFinite) || j.opt.Steps() != 5 {
				t.Errorf("%v, after %d steps", err, j.opt.Steps())
			}
			mt.Close(t, "weight", mt.Weights(j.trainTo(t, 10).model), mt.Weights(newJob(t, name).trainTo(t, 10).model), 0)
		}
	}
}

func TestConvertRestartsTheState(t *testing.T) {
	converted, fresh := newJob(t, "adamw").trainTo(t, 3), newJob(t, "adamw")
	mt.OK(t, errors.Join(nn.Convert(converted.model, tensor.Float64), nn.Convert(converted.model, tensor.Float32)))
	mt.Set(t, converted.model, mt.Weights(fresh.model))
	for _, j := range []job{converted, fresh} {
		tape := autograd.NewTape(autograd.TapeOptions{})
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return tape.Use(j.Out.Weight).Sum() }))
		mt.OK(t, j.opt.Step())
	}
	mt.Close(t, "weight", mt.Weights(converted.model), mt.Weights(fresh.model), 0)
}

func TestOptimizersShareOnlyFrozenParameters(t *testing.T) {
	alone := newJob(t, "adamw")
	nn.Freeze(alone.Hidden)
	alone.trainTo(t, 10)

	first, second := newJob(t, "adamw"), newJob(t, "adamw")
	nn.Freeze(first.Hidden)
	second.Hidden = first.Hidden
	second.opt = mt.Must(cases["adamw"](second.model))
	var group sync.WaitGroup
	for _, j := range []job{first, second} {
		group.Go(func() { mt.Close(t, "weight", mt.Weights(j.trainTo(t, 10).model), mt.Weights(alone.model), 0) })
	}
	group.Wait()

	nn.Unfreeze(first.Hidden)
	first.backward(t, nil)
	mt.WantError(t, first.opt.Step(), "hidden.weight", "newer optimizer")
}

func TestBadOptionsAreRefused(t *testing.T) {
	j := newJob(t, "sgd")
	for want, newOptimizer := range map[string]maker{
		"rate is -1":         adamW(optim.AdamWOptions{Rate: -1, MaxNorm: -1}),
		"decay is NaN":       adamW(optim.AdamWOptions{WeightDecay: math.NaN()}),
		"norm is +Inf":       sgd(optim.SGDOptions{MaxNorm: math.Inf(1)}),
		"betas are [0.9 1]":  adamW(optim.AdamWOptions{Betas: [2]float64{0.9, 1}}),
		"give the second":    adamW(optim.AdamWOptions{Betas: [2]float64{0.9}}),
		"epsilon is -1":      adamW(optim.AdamWOptions{Epsilon: -1}),
		"momentum is -1":     sgd(optim.SGDOptions{Momentum: -1}),
		"needs a momentum":   sgd(optim.SGDOptions{Nesterov: true}),
		"needs a Match":      sgd(optim.SGDOptions{Groups: []optim.Group{{}}}),
		"rate scale is -0.5": sgd(optim.SGDOptions{Groups: []optim.Group{{Match: groups[0].Match, RateScale: new(-0.5)}}}),
	} {
		_, err := newOptimizer(j.model)
		mt.WantError(t, err, want)
	}
	_, err := cases["sgd"](nn.Dropout{})
	mt.WantError(t, err, "no parameters")

	j.backward(t, nil)
	j.opt.SetRate(math.NaN())
	mt.WantError(t, j.opt.Step(), "rate is NaN")
	j.opt.SetRate(0.1)
	mt.OK(t, j.opt.Step()) // None of the refusals took the parameters or their gradients.
}

func TestAForgottenRateIsAnError(t *testing.T) {
	j := newJob(t, "sgd")
	opt := mt.Must(optim.NewAdamW(j.model, optim.AdamWOptions{}))
	j.backward(t, nil)
	mt.WantError(t, opt.Step(), "no learning rate")
	opt.SetRate(0) // as a schedule may
	mt.OK(t, opt.Step())
}
