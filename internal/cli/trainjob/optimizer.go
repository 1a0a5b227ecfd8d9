package trainjob

import (
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/optim"
)

// resolveOptimizer refuses a Muon that would have nothing to do, or no state to go on with.
func (j *job) resolveOptimizer() error {
	s := &j.settings
	if s.Optimizer != Muon {
		s.Optimizer = ""
	}
	if j.saved != nil && s.Optimizer != j.saved.Optimizer {
		return cli.Usagef("a resumed run keeps its optimizer: leave out -optimizer, or start a new run with -ckpt %s", cli.Quote(j.Resume))
	}
	if s.Optimizer == Muon && !j.hasHiddenMatrices() {
		return cli.Usagef("-optimizer muon is for a transformer's own matrices, and this run trains none: leave it out")
	}
	return nil
}

func (j *job) hasHiddenMatrices() bool {
	shapes, err := j.model.Build()
	if err == nil {
		_, err = optim.NewMuon(shapes, optim.MuonOptions{})
	}
	return err == nil
}

func (r *replica) newOptimizer() (*optim.Optimizer, error) {
	s := r.settings
	options := optim.AdamWOptions{
		Rate: s.LR, Betas: [2]float64{s.Beta1, s.Beta2}, Epsilon: s.Epsilon, WeightDecay: s.WeightDecay, MaxNorm: s.Clip, Runtime: r.runtime,
	}
	if s.Preset != PresetLLMC {
		options.Groups = []optim.Group{optim.NoDecayOnVectors()}
	}
	if s.Optimizer == Muon {
		return optim.NewMuon(r.module, optim.MuonOptions{AdamWOptions: options, Momentum: s.Momentum})
	}
	return optim.NewAdamW(r.module, options)
}
