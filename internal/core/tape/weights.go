package tape

import (
	"maps"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/param"
)

// Weights lists parameters as a pass found them.
type Weights []weight

type weight struct {
	param   *param.Param
	version uint64
}

// Changed reports whether one has other values now, or is getting them.
func (w Weights) Changed() bool { return slices.ContainsFunc(w, weight.changed) }

func (w weight) changed() bool { return w.param.Writing() || w.param.Version() != w.version }

// AppendWeights appends the parameters that the pass has used so far.
func (c *Call) AppendWeights(to Weights) Weights { return append(to, c.tape.weights...) }

func (t *Tape) checkWeights(op, reason string) {
	if i := slices.IndexFunc(t.weights, weight.changed); i >= 0 {
		Fail(op, [][]int{t.weights[i].param.Shape()}, "%s", reason)
	}
}

// checkGradients fails if backward would be of other weights than forward, or has lost some of what it added.
func (t *Tape) checkGradients() {
	t.checkWeights("Backward", "a parameter changed between forward and backward")
	for _, use := range t.used {
		if use.discards != use.param.Discards() {
			Fail("Backward", nil, "the gradients were discarded during this pass, by another that failed or by ClearGradients: repeat the step's passes")
		}
	}
}

// InFunc runs fn, whose parameters no walk over a module can find through it.
func InFunc(x *Var, fn func()) {
	if x != nil && x.tape != nil {
		x.tape.funcs.Add(1)
		defer x.tape.funcs.Add(-1)
	}
	fn()
}

// gradientOf returns the pass's record of a trainable parameter.
func (t *Tape) gradientOf(p *param.Param) *gradient {
	use := t.uses[p]
	if use == nil {
		p.BeginTraining()
		use = &gradient{param: p}
		t.uses[p], t.used = use, append(t.used, use)
	}
	use.inFunc = use.inFunc || t.funcs.Load() > 0
	return use
}

// settleGradients remembers which gradients are this tape's or, after a
// failure, discards them: half a pass's contribution can't be taken out again.
func (t *Tape) settleGradients(succeeded bool) {
	for _, use := range t.used {
		t.touched[use.param] = struct{}{}
	}
	maps.DeleteFunc(t.touched, func(p *param.Param, _ struct{}) bool { return !p.HasGrad() })
	if succeeded {
		t.step, t.stepKnown = t.step+1, true
		t.noteStrays()
	} else {
		t.DiscardGradients()
	}
	for _, use := range t.used {
		use.param.EndTraining()
	}
}

// noteStrays lets the pass's optimizers know of the gradients that none of them will use.
func (t *Tape) noteStrays() {
	isStray := func(use *gradient) bool { return use.param.Optimizer() == nil && use.param.HasGrad() }
	if !slices.ContainsFunc(t.used, isStray) {
		return
	}
	var strays *[]param.Stray
	for _, owned := range t.used {
		if owned.param.Optimizer() == nil || !owned.param.HasGrad() {
			continue
		}
		if strays == nil {
			strays = new([]param.Stray)
			for _, use := range t.used {
				if isStray(use) {
					*strays = append(*strays, param.Stray{Param: use.param, InFunc: use.inFunc})
				}
			}
		}
		owned.param.SetStrays(strays)
	}
}

// DiscardGradients clears the gradients that this tape has added to since the last step.
func (t *Tape) DiscardGradients() {
	for p := range t.touched {
		if keeper := p.Keeper(); keeper != nil && p.HasGrad() {
			keeper.DiscardGradients()
		}
		p.DiscardGradient()
	}
	clear(t.touched)
}
