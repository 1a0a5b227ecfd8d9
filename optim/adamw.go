package optim

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/param"

	"github.com/gradus-ml/gradus/tensor"
)

// AdamWOptions configures [NewAdamW].
type AdamWOptions struct {
	// Rate is the learning rate. It has no default: give it here or to [Optimizer.SetRate].
	Rate float64
	// Betas are the decay rates of the two moments; both 0 means 0.9 and 0.999.
	Betas [2]float64
	// Epsilon is added to the root of the second moment; 0 means 1e-8.
	Epsilon float64
	// WeightDecay shrinks each weight by Rate × WeightDecay a step. Unlike PyTorch's, it defaults to 0.
	WeightDecay float64
	// MaxNorm, unless 0, scales the gradients down so that their global L2 norm is at most this.
	MaxNorm float64
	// Groups give some parameters another rate or decay.
	Groups []Group
	// Runtime computes the update; nil means tensor.DefaultRuntime.
	Runtime *tensor.Runtime
}

// NewAdamW returns Adam with decoupled weight decay, as torch.optim.AdamW has it.
func NewAdamW(module any, options AdamWOptions) (*Optimizer, error) {
	rule, err := newAdamW(options)
	if err != nil {
		return nil, err
	}
	return newOptimizer(module, rule, options.common())
}

func (o AdamWOptions) common() common {
	return common{o.Rate, o.WeightDecay, o.MaxNorm, o.Groups, o.Runtime}
}

func newAdamW(options AdamWOptions) (adamW, error) {
	rule := adamW{options.Betas, options.Epsilon}
	if rule.betas == [2]float64{} {
		rule.betas = [2]float64{0.9, 0.999}
	}
	if rule.epsilon == 0 {
		rule.epsilon = 1e-8
	}
	for _, beta := range rule.betas {
		if !(beta >= 0 && beta < 1) {
			return rule, fmt.Errorf("the betas are %v, and must be at least 0 and below 1", rule.betas)
		}
	}
	if rule.betas[1] == 0 { // The step would be the first moment over the latest gradient alone, which has no bound.
		return rule, fmt.Errorf("the betas are %v: give the second too, such as 0.999", rule.betas)
	}
	if err := nonNegative("epsilon", rule.epsilon); err != nil {
		return rule, err
	}
	if float32(rule.epsilon) == 0 { // A weight whose gradient is 0 would become 0/0.
		return rule, fmt.Errorf("the epsilon %v is 0 in float32: give one such as 1e-8", rule.epsilon)
	}
	return rule, nil
}

type adamW struct {
	betas   [2]float64
	epsilon float64
}

func (adamW) name() string                 { return "adamw" }
func (adamW) states(*param.Param) []string { return []string{"exp_avg", "exp_avg_sq"} }

func (a adamW) update(on backend.Backend, parts []param.Part, settings func(*param.Param) update) {
	mathFor(on, parts).AdamW(updatesOf(parts, func(p *param.Param) backend.AdamW {
		u := settings(p)
		return backend.AdamW{
			Rate: u.rate, Beta1: a.betas[0], Beta2: a.betas[1], Epsilon: a.epsilon, Decay: u.decay, GradScale: u.gradScale, Step: u.step,
		}
	}))
}
