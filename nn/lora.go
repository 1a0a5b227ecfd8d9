package nn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// LoRA is a [Linear] whose weight has the low-rank change Scale·B·A. The parameters have the names that they
// had in the Linear, and PEFT's beside them.
type LoRA struct {
	*Linear
	A     *Param `nn:"lora_A.weight"` // [rank, in]
	B     *Param `nn:"lora_B.weight"` // [out, rank]
	Scale float64
}

// Forward maps [..., in] to [..., out].
func (l *LoRA) Forward(x *autograd.Var) *autograd.Var {
	t := x.Tape()
	return x.LinearLoRA(t.Use(l.Weight), t.Use(l.Bias), t.Use(l.A), t.Use(l.B), l.Scale)
}

// Merge returns a plain layer that computes the same, with a new weight and this one's bias.
func (l *LoRA) Merge() (*Linear, error) {
	weight, err := l.Weight.Value()
	if err != nil {
		return nil, err
	}
	a, errA := l.A.Value()
	b, errB := l.B.Value()
	if err := errors.Join(errA, errB); err != nil {
		return nil, err
	}
	t := autograd.NewTape(autograd.TapeOptions{})
	merged, err := t.Predict(context.Background(), func() *autograd.Var {
		return t.Input(weight).Add(t.Input(b).Scale(l.Scale).MatMul(t.Input(a)))
	})
	if err != nil {
		return nil, err
	}
	return &Linear{Weight: autograd.ParamOf(merged), Bias: l.Bias}, nil
}

// LoRAOptions configures [AddLoRA].
type LoRAOptions struct {
	Rank int
	// Alpha divided by Rank scales the change; 0 means twice the Rank.
	Alpha float64
	// Targets are the layers' dotted names or the ends of them, such as "q_proj". None means all that can be replaced.
	Targets []string
}

// AddLoRA freezes a module, and gives adapters to the [Linear] layers that it holds as a [Layer]: in gradus's
// transformers, all but the head. [Init] on the module's [Trainable] part then starts them, with no change to its output.
// After an error the module is as it was.
func AddLoRA(module any, options LoRAOptions) error {
	alpha := cmp.Or(options.Alpha, 2*float64(options.Rank))
	if options.Rank < 1 || options.Rank > 1<<12 || !finite(alpha) || alpha < 0 {
		return fmt.Errorf("LoRA needs a rank from 1 to 4096 and an alpha above 0, not %d and %v", options.Rank, alpha)
	}
	chosen, err := loraTargets(module, options.Targets)
	if err != nil {
		return err
	}
	for _, p := range Parameters(module) {
		(*param.Param)(p.Param).Original().FreezeAsBase()
	}
	adapted := map[*Linear]*LoRA{} // A layer that stands in two fields gets one adapter.
	return Replace(module, func(_ string, layer Layer) (Layer, error) {
		base, ok := layer.(*Linear)
		if !ok || !chosen[base] {
			return layer, nil
		}
		if adapted[base] == nil {
			out, in := base.Weight.Shape()[0], base.Weight.Shape()[1]
			bound := 1 / math.Sqrt(float64(max(in, 1)))
			a, b := NewParam(Uniform(-bound, bound), options.Rank, in), NewParam(Constant(0), out, options.Rank)
			adapted[base] = &LoRA{Linear: base, A: a, B: b, Scale: alpha / float64(options.Rank)}
		}
		return adapted[base], Convert([]*Param{adapted[base].A, adapted[base].B}, base.Weight.DType())
	})
}

// MergeLoRA replaces each [LoRA] of a module by its merged layer, and unfreezes the module.
func MergeLoRA(module any) error {
	merged := map[*Param]*Linear{}
	err := Replace(module, func(_ string, layer Layer) (_ Layer, err error) {
		l, ok := layer.(*LoRA)
		if !ok {
			return layer, nil
		}
		if merged[l.A] == nil {
			merged[l.A], err = l.Merge()
		}
		return merged[l.A], err
	})
	if err == nil {
		Unfreeze(module)
	}
	return err
}

// loraTargets returns the layers that the targets name.
func loraTargets(module any, targets []string) (map[*Linear]bool, error) {
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(tree.Params, func(p param.Named) bool { return p.Param.Keeper() != nil }) {
		return nil, errors.New("the module is placed: add LoRA first")
	}
	chosen, replaceable, matched, endings := map[*Linear]bool{}, map[any]bool{}, map[string]bool{}, map[string]bool{}
	names := func(name, target string) bool { return strings.HasSuffix("."+name, "."+target) }
	err = Replace(module, func(name string, layer Layer) (Layer, error) {
		if _, ok := layer.(*LoRA); ok {
			return nil, errors.New("it has an adapter already: merge that first")
		}
		if linear, ok := layer.(*Linear); ok && linear != nil && linear.Weight != nil && len(linear.Weight.Shape()) == 2 {
			replaceable[linear], endings[name[strings.LastIndex(name, ".")+1:]] = true, true
			chosen[linear] = chosen[linear] || len(targets) == 0
			for _, target := range targets {
				if names(name, target) {
					chosen[linear], matched[target] = true, true
				}
			}
		}
		return layer, nil
	})
	if err != nil {
		return nil, err
	}
	if len(replaceable) == 0 {
		return nil, errors.New("the module has no *nn.Linear that can be replaced: declare those fields as nn.Layer")
	}
	choices := strings.Join(slices.Sorted(maps.Keys(endings)), ", ")
	for _, target := range targets {
		for other, name := range tree.Modules {
			if _, isLinear := other.(*Linear); isLinear && !replaceable[other] && names(name, target) {
				return nil, fmt.Errorf("%s can't take an adapter, as its field is not an nn.Layer: choose from %s", name, choices)
			}
		}
		if !matched[target] {
			return nil, fmt.Errorf("no linear layer is called %.80q: choose from %s", target, choices)
		}
	}
	return chosen, nil
}
