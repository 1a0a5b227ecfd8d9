package optim

import (
	"errors"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/param"

	"github.com/gradus-ml/gradus/tensor"
)

// SGDOptions configures [NewSGD].
type SGDOptions struct {
	// Rate is the learning rate. It has no default: give it here or to [Optimizer.SetRate].
	Rate float64
	// Momentum is the share of the velocity that carries over; with 0 there is no state.
	Momentum float64
	// Nesterov looks one step ahead along the velocity.
	Nesterov bool
	// WeightDecay adds that multiple of each weight to its gradient.
	WeightDecay float64
	// MaxNorm, Groups and Runtime are as in [AdamWOptions].
	MaxNorm float64
	Groups  []Group
	Runtime *tensor.Runtime
}

// NewSGD returns stochastic gradient descent, as torch.optim.SGD has it.
func NewSGD(module any, options SGDOptions) (*Optimizer, error) {
	if err := nonNegative("momentum", options.Momentum); err != nil {
		return nil, err
	}
	if options.Nesterov && options.Momentum == 0 {
		return nil, errors.New("the Nesterov option needs a momentum above 0")
	}
	rule := sgd{options.Momentum, options.Nesterov}
	return newOptimizer(module, rule, common{options.Rate, options.WeightDecay, options.MaxNorm, options.Groups, options.Runtime})
}

type sgd struct {
	momentum float64
	nesterov bool
}

func (sgd) name() string { return "sgd" }

func (s sgd) states(*param.Param) []string {
	if s.momentum == 0 {
		return nil
	}
	return []string{"momentum_buffer"}
}

func (s sgd) update(on backend.Backend, parts []param.Part, settings func(*param.Param) update) {
	mathFor(on, parts).SGD(updatesOf(parts, func(p *param.Param) backend.SGD {
		u := settings(p)
		return backend.SGD{Rate: u.rate, Momentum: s.momentum, Decay: u.decay, GradScale: u.gradScale, Nesterov: s.nesterov}
	}))
}
