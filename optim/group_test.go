package optim_test

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

func TestNoDecayOnVectorsSparesGainsAndStackedBiases(t *testing.T) {
	module := map[string]*nn.Param{
		"gain":           nn.NewParam(nn.Constant(1), 4),
		"recurrent_bias": nn.NewParam(nn.Constant(0), 3, 4),
		"weight":         nn.NewParam(nn.Constant(0), 3, 4),
	}
	for _, p := range nn.Parameters(module) {
		if got, want := optim.NoDecayOnVectors().Match(p), p.Name != "weight"; got != want {
			t.Errorf("%s is spared: %v, want %v", p.Name, got, want)
		}
	}
}

// With a gradient of 1, SGD takes a weight of 1 to 1 − rate·(1 + decay).
func TestAGroupKeepsWhatItDoesNotName(t *testing.T) {
	for want, group := range map[float64]optim.Group{
		0.25:  {},
		0.625: {RateScale: new(0.5)},
		0.5:   {WeightDecay: new(0.0)},
		1:     {RateScale: new(0.0)},
	} {
		weight, tape := nn.NewParam(nn.Constant(1), 1), autograd.NewTape(autograd.TapeOptions{})
		mt.OK(t, nn.Init(weight, 1))
		group.Match = func(nn.NamedParam) bool { return true }
		opt := mt.Must(optim.NewSGD(weight, optim.SGDOptions{Rate: 0.5, WeightDecay: 0.5, Groups: []optim.Group{group}}))
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return tape.Use(weight).Sum() }))
		mt.OK(t, opt.Step())
		if got := mt.Must(weight.Value()).At(0); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestAGroupThatGetsNoParameterIsRefused(t *testing.T) {
	named := func(name string) optim.Group {
		return optim.Group{Match: func(p nn.NamedParam) bool { return p.Name == name }}
	}
	with := func(groups ...optim.Group) error {
		_, err := optim.NewAdamW(unit(t), optim.AdamWOptions{Groups: groups})
		return err
	}
	mt.WantError(t, with(named("Weight")), "Groups[0] matches no parameter", `"weight"`)
	mt.WantError(t, with(named("weight"), named("weight")), "Groups[1]", "earlier group")
	mt.OK(t, with(optim.NoDecayOnVectors(), named("weight")))
}
