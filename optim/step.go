package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// ErrNotFinite says that a gradient holds a NaN or an infinity, or that the
// square of its norm is beyond float32, where it would make AdamW's state infinite.
var ErrNotFinite = errors.New("the gradient is not finite")

// Step updates every parameter that has a gradient, and clears the gradients.
// If one is not finite it changes no weight, and returns [ErrNotFinite] with the
// parameter's name. It fails too if there are no gradients at all.
//
// It fails, and keeps the gradients, while a Backward or another step runs on its parameters,
// or if a weight of the model got a gradient that no optimizer would use: one that was added
// after the optimizer was made, or that only a function leads to.
func (o *Optimizer) Step() error {
	defer o.endWrite()
	if err := o.beginWrite(); err != nil {
		return err
	}
	if math.IsNaN(o.rate) {
		return errors.New("the rate is NaN, and must be a finite number: if it came from a Schedule, its Validate says what is wrong")
	}
	if err := cmp.Or(o.checkOwner(), nonNegative("rate", o.rate)); err != nil {
		return err
	}
	if o.rate == 0 && !o.scheduled {
		return errors.New("the optimizer has no learning rate: give its options a Rate, or call SetRate")
	}
	if err := o.checkStrays(); err != nil {
		return err
	}
	defer o.ClearGradients()
	if o.keeper != nil {
		if err := o.keeper.Settle(); err != nil {
			return err
		}
	}
	var params []*param.Param
	for _, e := range o.entries {
		if e.param.Trainable() && e.param.HasGrad() {
			params = append(params, e.param)
		}
	}
	if len(params) == 0 {
		return errors.New("there are no gradients to step with: run the tape's Backward first, on the parameters that the optimizer was made for")
	}
	if err := o.measure(params); err != nil {
		return err
	}
	gradScale := 1.0
	if o.maxNorm > 0 {
		gradScale = min(1, o.maxNorm/(o.gradNorm+1e-6))
	}
	if err := o.apply(params, gradScale); err != nil {
		return err
	}
	for _, p := range params {
		p.Touch()
		p.SetUpdates(p.Updates() + 1) // One without a gradient sits the step out, as in PyTorch.
	}
	o.steps++
	return nil
}

// beginWrite makes passes fail rather than read half-changed weights, until endWrite.
func (o *Optimizer) beginWrite() (err error) {
	for _, e := range o.entries {
		if !e.param.Trainable() { // Other goroutines may share a frozen one.
			continue
		}
		alone := e.param.BeginWrite()
		if err == nil && (!alone || e.param.InTraining()) {
			err = fmt.Errorf("%s is in use by a Backward, a step or a load that has not ended: wait for those before the step", e.name)
		}
	}
	return err
}

func (o *Optimizer) endWrite() {
	for _, e := range o.entries {
		if e.param.Trainable() {
			e.param.EndWrite()
		}
	}
}

// measure sets gradNorm. The sums are grouped by parameter and by aligned piece,
// so neither the threads nor a keeper's batches change a bit of it.
func (o *Optimizer) measure(params []*param.Param) error {
	squares := make(map[*param.Param]float64, len(params))
	visit := func(parts []param.Part) {
		o.byType(parts, func(on backend.Backend, parts []param.Part) {
			gradients := make([]array.Buffer, len(parts))
			for i, part := range parts {
				gradients[i] = part.Gradient
			}
			sums := mathFor(on, parts).SumSquares(gradients)
			for _, part := range parts {
				total := squares[part.Param]
				for lo := 0; lo < part.Gradient.Len(); lo += backend.Piece {
					total, sums = total+sums[0], sums[1:]
				}
				squares[part.Param] = total
			}
		})
	}
	if o.keeper == nil {
		visit(o.inMemory(params, false))
	} else if err := o.keeper.Gradients(params, visit); err != nil {
		return err
	}

	if err := o.runtime.Wait(); err != nil { // The sums have waited already, but can't report a failure.
		return err
	}

	total, culprit := 0.0, "on another replica"
	for _, p := range params {
		if finite(total) && !finite(squares[p]) {
			culprit = "in " + o.byParam[p].name
		}
		total += squares[p]
	}
	if o.keeper != nil {
		var err error
		total, err = o.keeper.Total(total)
		if err != nil {
			return err
		}
	}
	o.gradNorm = math.Sqrt(total)
	if !finite(total) {
		return fmt.Errorf("%w %s", ErrNotFinite, culprit)
	}
	return nil
}

// finite judges a sum of squares alike whether the kernels added it up in float32 or float64.
func finite(squares float64) bool { return squares <= math.MaxFloat32 }

func (o *Optimizer) apply(params []*param.Param, gradScale float64) error {
	settings := func(p *param.Param) update {
		e := o.byParam[p]
		return update{o.rate * e.rateScale, e.decay, gradScale, p.Updates() + 1}
	}
	visit := func(parts []param.Part) {
		o.byType(parts, func(on backend.Backend, parts []param.Part) { o.rule.update(on, parts, settings) })
	}
	if rule, ok := o.rule.(muon); ok && o.keeper != nil {
		if err := rule.prepare(o.runtime, params, gradScale); err != nil {
			return err
		}
	}
	if o.keeper == nil {
		visit(o.inMemory(params, true))
	} else if err := o.keeper.Update(params, visit); err != nil {
		return err
	}
	return o.runtime.Wait()
}
