package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
)

// MuonOptions configures [NewMuon].
type MuonOptions struct {
	// AdamWOptions hold for all parameters, except that the matrices have no use for Betas and Epsilon.
	AdamWOptions
	// Momentum is the share of a matrix's momentum that carries over; 0 means 0.95.
	Momentum float64
	// Match is offered the parameters with two axes, and chooses the matrices. Leave embeddings and output layers out.
	// If nil, they are the weights of the nn.Linear and nn.MultiHeadAttention layers that lie in a slice,
	// as a transformer's blocks do, but for the module's last nn.Linear, which is taken for its output layer.
	Match func(nn.NamedParam) bool
}

// NewMuon returns an optimizer that orthogonalizes the updates of hidden matrices, and uses AdamW for the rest.
// It is torch.optim.Muon with adjust_lr_fn="match_rms_adamw", so one rate suits both.
// A runtime's mixed precision applies to its products. It fails if there are no matrices.
func NewMuon(module any, options MuonOptions) (*Optimizer, error) {
	rest, err := newAdamW(options.AdamWOptions)
	if err != nil {
		return nil, err
	}
	rule := muon{rest: rest, momentum: cmp.Or(options.Momentum, 0.95)}
	if !(rule.momentum > 0 && rule.momentum < 1) {
		return nil, fmt.Errorf("the momentum is %v, and must be between 0 and 1", rule.momentum)
	}
	rule.matrices, err = hiddenMatrices(module, options.Match)
	if err != nil {
		return nil, err
	}
	return newOptimizer(module, rule, options.common())
}

func hiddenMatrices(module any, match func(nn.NamedParam) bool) (map[*param.Param]bool, error) {
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	matrices, hidden := map[*param.Param]bool{}, hiddenWeights(tree.Sites)
	for _, p := range tree.Params {
		if !mayTrain(p.Param) || len(p.Param.Shape()) != 2 || p.Param.Len() == 0 {
			continue
		}
		if match == nil && hidden[p.Param] || match != nil && match(named(p)) {
			matrices[p.Param] = true
		}
	}
	switch {
	case len(matrices) > 0:
		return matrices, nil
	case match != nil:
		return nil, errors.New("the options' Match chose no parameter with two axes that can be trained: nn.Parameters lists their names")
	}
	return nil, errors.New("the module has no hidden matrices for Muon: choose some with Match, or use AdamW")
}

// hiddenWeights is the default choice. A tied weight must be a hidden one wherever it stands.
func hiddenWeights(sites []param.Site) map[*param.Param]bool {
	hidden := map[*param.Param]bool{}
	var output *param.Param
	for _, s := range sites {
		isLinear := s.Layer == reflect.TypeFor[nn.Linear]()
		if isLinear && len(s.Param.Shape()) == 2 {
			output = s.Param
		}
		soFar, seen := hidden[s.Param]
		hidden[s.Param] = (soFar || !seen) && s.InBlock && (isLinear || s.Layer == reflect.TypeFor[nn.MultiHeadAttention]())
	}
	delete(hidden, output)
	return hidden
}

type muon struct {
	rest     adamW
	momentum float64
	matrices map[*param.Param]bool
}

// directionSlot is where a placed matrix's direction waits for the update. It is not saved.
const directionSlot = 1

func (muon) name() string { return "muon" }

func (m muon) states(p *param.Param) []string {
	if m.matrices[p] {
		return []string{"momentum_buffer"}
	}
	return m.rest.states(p)
}

// direction sets dst to the orthogonalized Nesterov step, from a whole gradient and the momentum before this update.
func (m muon) direction(on backend.Backend, dst, gradient, momentum array.Buffer, shape []int, gradScale float64) {
	arithmetic, old := on.Math(dst.DType()), m.momentum*m.momentum
	arithmetic.Scale(dst, gradient, (1-old)*gradScale, false)
	arithmetic.Scale(dst, momentum, old, true)
	orthogonalize(on, backend.RowMajor(dst, shape[0], shape[1]))
}

// prepare finds the directions of placed matrices, since an update sees only pieces of them. Every replica finds all.
func (m muon) prepare(runtime *compute.Runtime, params []*param.Param, gradScale float64) error {
	for _, p := range params {
		if m.matrices[p] {
			if err := m.prepareOne(runtime.For(p.DType()), p, gradScale); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m muon) prepareOne(on backend.Backend, p *param.Param, gradScale float64) error {
	var wholes [2]array.Buffer
	for i, slot := range []param.Slot{param.Gradient, param.State(0)} {
		wholes[i] = on.Borrow(p.DType(), p.Len())
		defer on.Return(wholes[i])
		if err := p.Scan(slot, func(offset int, piece array.Buffer) error {
			array.Convert(wholes[i].Range(offset, offset+piece.Len()), piece)
			return nil
		}); err != nil {
			return err
		}
	}
	m.direction(on, wholes[0], wholes[0], wholes[1], p.Shape(), gradScale)
	return p.Write(param.State(directionSlot), wholes[0])
}

func (m muon) update(on backend.Backend, parts []param.Part, settings func(*param.Param) update) {
	for _, part := range parts {
		if m.matrices[part.Param] {
			m.updateMatrix(on, part, settings(part.Param))
		}
	}
	if rest := slices.DeleteFunc(slices.Clone(parts), func(part param.Part) bool { return m.matrices[part.Param] }); len(rest) > 0 {
		m.rest.update(on, rest, settings)
	}
}

func (m muon) updateMatrix(on backend.Backend, part param.Part, u update) {
	arithmetic, momentum, shape := on.Math(part.Gradient.DType()), part.State[0], part.Param.Shape()
	var direction array.Buffer
	if part.Param.Keeper() != nil {
		direction = part.State[directionSlot]
	} else {
		direction = on.Borrow(momentum.DType(), momentum.Len())
		defer on.Return(direction)
		m.direction(on, direction, part.Gradient, momentum, shape, u.gradScale)
	}
	arithmetic.Scale(momentum, momentum, m.momentum, false)
	arithmetic.Scale(momentum, part.Gradient, (1-m.momentum)*u.gradScale, true)
	arithmetic.Scale(part.Values, part.Values, 1-u.rate*u.decay, false)
	arithmetic.Scale(part.Values, direction, -u.rate*0.2*math.Sqrt(float64(slices.Max(shape))), true)
}
