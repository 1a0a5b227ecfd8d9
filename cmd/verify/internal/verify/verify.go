// Package verify holds our GPT-2 to a reference's numbers: the logits, loss and
// gradients of an llm.c debug state, and the losses of ten AdamW steps on its batch.
package verify

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

const (
	// DefaultTolerance bounds a gradient's error, as a share of its L2 norm.
	DefaultTolerance = 1e-3

	absoluteTolerance = 1e-2 // of logits and losses
	gradientFloor     = 1e-8 // the error allowed to a gradient that is all zero
)

// The optimizer of llm.c's CPU test, which decays every tensor and does not clip.
const (
	rate        = 1e-4
	weightDecay = 0.01
)

// Options configures [Run].
type Options struct {
	Runtime   *tensor.Runtime   // nil means the default
	Profile   *autograd.Profile // if set, times the training passes
	Tolerance float64           // 0 means DefaultTolerance
	Losses    []float64         // before each step; nil takes no steps
	Report    func(Check)       // called as each check is made
	Rounded   func(*Rounding)   // if set, told of an error in the reference that is allowed for
}

// Run makes every check, and trains the model as it does. state must have been
// matched to the model. A check that fails is reported, and is not an error.
func Run(ctx context.Context, model *gpt2.Model, state *llmc.State, options Options) error {
	options.Tolerance = cmp.Or(options.Tolerance, DefaultTolerance)
	r := run{
		Options: options, model: model, state: state,
		inputs:  tensor.New(state.Inputs, state.Batch, state.Seq),
		targets: tensor.New(state.Targets, state.Batch, state.Seq),
		tape:    autograd.NewTape(autograd.TapeOptions{Runtime: options.Runtime, Profile: options.Profile}),
		aside:   autograd.NewTape(autograd.TapeOptions{Runtime: options.Runtime}),
	}
	optimizer, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: rate, WeightDecay: weightDecay, Runtime: options.Runtime})
	if err != nil {
		return err
	}
	if err := r.checkLogits(ctx); err != nil {
		return err
	}
	loss, err := r.backward(ctx)
	if err != nil {
		return err
	}
	r.Report(compareLoss(Loss, 0, loss, float64(state.Loss)))
	if err := r.addRounding(ctx); err != nil {
		return err
	}
	if err := r.checkGradients(ctx); err != nil {
		return err
	}
	optimizer.ClearGradients()
	return r.checkSteps(ctx, optimizer)
}

type run struct {
	Options
	model           *gpt2.Model
	state           *llmc.State
	inputs, targets *tensor.Tensor
	tape            *autograd.Tape
	aside           *autograd.Tape // for the passes that are no part of training, or of its profile
}

func (r run) logits() *autograd.Var { return r.model.Forward(r.aside.Input(r.inputs)) }

func (r run) checkLogits(ctx context.Context) error {
	logits, err := r.aside.Predict(ctx, r.logits)
	if err != nil {
		return err
	}
	d := difference{want: r.state.Logits()}
	if err := d.add(0, (*array.Array)(logits).Flat()); err != nil {
		return fmt.Errorf("reading the state's logits: %w", err)
	}
	check := d.check(Logits, "logits", logits.Shape())
	check.Error, check.Limit = d.largest, absoluteTolerance
	check.OK = check.Error < check.Limit
	r.Report(check)
	return nil
}

func (r run) backward(ctx context.Context) (float64, error) {
	return r.tape.Backward(ctx, func() *autograd.Var { return r.model.Loss(r.tape.Input(r.inputs), r.tape.Input(r.targets)) })
}

// addRounding adds to our gradients what the reference's rounding added to its own.
func (r run) addRounding(ctx context.Context) error {
	rounding, err := findRounding(ctx, r.state)
	if rounding == nil {
		return err
	}
	if r.Rounded != nil {
		r.Rounded(rounding)
	}
	_, err = r.aside.Backward(ctx, func() *autograd.Var { return rounding.term(r.logits()) })
	return err
}

func (r run) checkGradients(ctx context.Context) error {
	params := map[string]*param.Param{}
	for _, p := range nn.Parameters(r.model) {
		params[p.Name] = (*param.Param)(p.Param)
	}
	for _, t := range r.state.Shape.Tensors() {
		if err := ctx.Err(); err != nil {
			return err
		}
		p := params[t.Parameter]
		if p == nil || !p.HasGrad() {
			return fmt.Errorf("the model has no gradient for %s", t.Parameter)
		}
		d := difference{want: r.state.Gradient(t)}
		if err := p.Scan(param.Gradient, d.add); err != nil {
			return fmt.Errorf("reading the state's d%s: %w", t.Name, err)
		}
		check := d.check(Gradient, "d"+t.Name, t.Shape)
		check.Layer, check.Error, check.Limit = t.Layer, d.relative(r.Tolerance), r.Tolerance
		check.OK = check.Error <= check.Limit
		r.Report(check)
	}
	return nil
}

func (r run) checkSteps(ctx context.Context, optimizer *optim.Optimizer) error {
	for i, want := range r.Losses {
		loss, err := r.backward(ctx)
		if err != nil {
			return err
		}
		r.Report(compareLoss(Step, i+1, loss, want))
		if err := optimizer.Step(); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}
