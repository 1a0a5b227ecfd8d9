// Package optim updates a module's weights from their gradients.
//
//	opt, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 3e-4, WeightDecay: 0.1, MaxNorm: 1})
//	...
//	for x, y := range batches {
//		loss, err := tape.Backward(ctx, ...)
//		...
//		err = opt.Step()
//	}
//
// Backward adds to the gradients and [Optimizer.Step] clears them, so to
// accumulate, run several passes before a step. For a changing rate, call
// [Optimizer.SetRate] with a [Schedule]'s.
package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/compute"

	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Optimizer trains the parameters of one module. Make one with [NewAdamW], [NewMuon] or
// [NewSGD]. A parameter serves the newest optimizer that was made for it, but
// several optimizers' modules may share a frozen one.
type Optimizer struct {
	module  any
	newest  uint64 // the serial of the newest parameter when it was made
	rule    rule
	runtime *compute.Runtime
	entries []*entry
	byParam map[*param.Param]*entry
	keeper  param.Keeper

	rate, maxNorm float64
	gradNorm      float64
	steps         int
	scheduled     bool // SetRate was called, so a rate of 0 is meant
}

// entry is one parameter's settings.
type entry struct {
	name             string
	param            *param.Param
	group            int // or -1
	rateScale, decay float64
}

// rule is what differs between optimizers.
type rule interface {
	name() string
	states(*param.Param) []string // PyTorch's names for a parameter's state
	update(on backend.Backend, parts []param.Part, settings func(*param.Param) update)
}

// update holds the settings of one parameter in one step.
type update struct {
	rate, decay, gradScale float64
	step                   int
}

// Group gives some parameters settings of their own.
type Group struct {
	// Match chooses the parameters. Each belongs to the first group that matches it.
	// A tied one is offered once, under its first name. A group that gets none is an error, except [NoDecayOnVectors].
	Match func(nn.NamedParam) bool
	// RateScale, unless nil, multiplies the optimizer's rate: new(0.1) is a tenth.
	RateScale *float64
	// WeightDecay, unless nil, replaces the optimizer's.
	WeightDecay *float64
}

// NoDecayOnVectors is the usual group that spares biases and norm gains from
// weight decay: the parameters with fewer than two axes, and those whose names
// end in "bias", such as a GRU's, which has a vector for each gate.
func NoDecayOnVectors() Group {
	return Group{Match: isVector, WeightDecay: new(0.0)}
}

func isVector(p nn.NamedParam) bool { return len(p.Shape()) < 2 || strings.HasSuffix(p.Name, "bias") }

// mayBeEmpty reports whether g matches as NoDecayOnVectors does, which suits models without vectors too.
func (g Group) mayBeEmpty() bool {
	return reflect.ValueOf(g.Match).Pointer() == reflect.ValueOf(isVector).Pointer()
}

// common is the options that every optimizer has.
type common struct {
	rate, decay, maxNorm float64
	groups               []Group
	runtime              *tensor.Runtime
}

func (c common) check() error {
	errs := []error{nonNegative("rate", c.rate), nonNegative("weight decay", c.decay), nonNegative("largest norm", c.maxNorm)}
	for _, group := range c.groups {
		if group.Match == nil {
			return errors.New("a group needs a Match function")
		}
		rateScale, decay := c.settingsOf(group)
		errs = append(errs, nonNegative("rate scale", rateScale), nonNegative("weight decay", decay))
	}
	return cmp.Or(errs...)
}

func (c common) settingsOf(group Group) (rateScale, decay float64) {
	return *cmp.Or(group.RateScale, new(1.0)), *cmp.Or(group.WeightDecay, &c.decay)
}

func nonNegative(name string, value float64) error {
	if !(value >= 0) || math.IsInf(value, 1) {
		return fmt.Errorf("the %s is %v, and must be a finite number, 0 or more", name, value)
	}
	return nil
}

func newOptimizer(module any, rule rule, options common) (*Optimizer, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	tree, err := param.Walk(module)
	if err != nil {
		return nil, err
	}
	if options.runtime == nil {
		options.runtime = tensor.DefaultRuntime()
	}
	o := &Optimizer{
		module: module, newest: param.Newest(),
		rule: rule, runtime: (*compute.Runtime)(options.runtime), byParam: map[*param.Param]*entry{},
		rate: options.rate, maxNorm: options.maxNorm,
	}
	for _, p := range tree.Params {
		if mayTrain(p.Param) {
			o.byParam[p.Param] = options.entryFor(p)
			o.entries = append(o.entries, o.byParam[p.Param])
		}
	}
	if len(o.entries) == 0 {
		return nil, fmt.Errorf("%T has no parameters to train: pass a pointer to a struct with exported fields that hold them", module)
	}
	for i, group := range options.groups {
		if !group.mayBeEmpty() && !slices.ContainsFunc(o.entries, func(e *entry) bool { return e.group == i }) {
			return nil, fmt.Errorf("the options' Groups[%d] matches no parameter, or only those of an earlier group: nn.Parameters lists their names, such as %q",
				i, o.entries[0].name)
		}
	}
	o.keeper = o.entries[0].param.Keeper()
	for _, e := range o.entries {
		if e.param.Keeper() != o.keeper {
			return nil, fmt.Errorf("%s and %s are placed differently: place the whole module", o.entries[0].name, e.name)
		}
	}
	for _, e := range o.entries {
		if err := o.resetState(e); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// mayTrain includes a frozen parameter, which may be unfrozen later.
func mayTrain(p *param.Param) bool { return p.DType().IsFloat() && !p.Base() && !p.IsBuffer() }

func named(p param.Named) nn.NamedParam {
	return nn.NamedParam{Name: p.Name, Param: (*nn.Param)(p.Field)}
}

func (c common) entryFor(p param.Named) *entry {
	e := &entry{name: p.Name, param: p.Param, group: -1, rateScale: 1, decay: c.decay}
	for i, group := range c.groups {
		if group.Match(named(p)) {
			e.group = i
			e.rateScale, e.decay = c.settingsOf(group)
			break
		}
	}
	return e
}

func (o *Optimizer) resetState(e *entry) error {
	states := len(o.rule.states(e.param))
	if _, ok := o.rule.(muon); ok && o.keeper != nil {
		states = directionSlot + 1
	}
	return e.param.ResetState(o, states)
}

func (o *Optimizer) owns(e *entry) bool { return e.param.Optimizer() == o }

// checkOwner fails if the parameters' state is no longer this optimizer's.
func (o *Optimizer) checkOwner() error {
	for _, e := range o.entries {
		if e.param.Trainable() && !o.owns(e) {
			return fmt.Errorf("%s now belongs to a newer optimizer, or this one is a copy: use that one", e.name)
		}
		if e.param.Keeper() != o.keeper {
			return fmt.Errorf("%s was placed or released after its optimizer was made: make a new optimizer", e.name)
		}
	}
	return nil
}

// Rate returns the learning rate.
func (o *Optimizer) Rate() float64 { return o.rate }

// SetRate sets the learning rate of the steps to come.
func (o *Optimizer) SetRate(rate float64) { o.rate, o.scheduled = rate, true }

// Steps returns the number of updates made.
func (o *Optimizer) Steps() int { return o.steps }

// GradNorm returns the L2 norm of all the gradients at the last step, before clipping.
func (o *Optimizer) GradNorm() float64 { return o.gradNorm }

// ClearGradients discards the gradients collected since the last step.
func (o *Optimizer) ClearGradients() {
	for _, e := range o.entries {
		if e.param.Trainable() { // Other goroutines may share a frozen one.
			e.param.DiscardGradient()
		}
	}
}
