package optim_test

import (
	"testing"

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
