// Package autograd computes with tensors, and finds gradients by recording what was computed.
//
// All computing happens in a pass of a [Tape]. Data joins the pass through
// [Tape.Input] and parameters through [Tape.Use]. Both give a [Var], whose
// methods are the operations:
//
//	tape := autograd.NewTape(autograd.TapeOptions{})
//	loss, err := tape.Backward(ctx, func() *autograd.Var {
//		return model.Forward(tape.Input(x)).CrossEntropy(tape.Input(y))
//	})
//
// [Tape.Backward] is a training pass, which adds to the parameters' gradients.
// [Tape.Predict] records nothing, and turns dropout off.
//
// # Errors
//
// Operations return values, so that they compose. One that is given wrong
// shapes or indices panics with a *tensor.OpError, which Backward and Predict
// return as their error. The tape works as before afterwards.
//
// # Memory
//
// There is nothing to free. A Var's memory is reused once its pass ends, or the
// [Var.Scope] that made it, and using the Var after that is an error. To keep
// the numbers, copy them out with [Var.Tensor].
//
// # Goroutines
//
// A tape belongs to one goroutine at a time, and a pass in which two meet fails.
// Any number of tapes may use one model at once: their gradients add up, in the
// order in which they come. A pass fails if a weight changes while it runs.
package autograd

import (
	"context"

	"github.com/gradus-ml/gradus/internal/core/compute"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// Tape runs passes, one at a time. Make one with [NewTape].
type Tape opaqueTape

// opaqueTape keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueTape = tape.Tape

// TapeOptions configures a [Tape]. The zero value suits most programs.
type TapeOptions struct {
	// Runtime computes the operations; nil means tensor.DefaultRuntime.
	Runtime *tensor.Runtime
	// Seed decides the dropout masks and random values.
	Seed uint64
	// Recompute treats every outermost [Var.Scope] as a [Var.Recompute], whose function
	// runs again in backward and must give the same result.
	Recompute bool
	// Profile, if set, is given the time of every operation.
	Profile *Profile
}

// NewTape returns a tape. Keep it for the whole run: a new one has no memory to reuse,
// and has to guess the step of its dropout masks, as [Tape.Seek] says.
func NewTape(options TapeOptions) *Tape {
	if options.Runtime == nil {
		options.Runtime = tensor.DefaultRuntime()
	}
	return (*Tape)(tape.New(tape.Options{
		Runtime:   (*compute.Runtime)(options.Runtime),
		Seed:      options.Seed,
		Recompute: options.Recompute,
		Observer:  options.Profile.observer(),
	}))
}

func (t *Tape) inner() *tape.Tape { return (*tape.Tape)(t).Original() }

// Backward runs forward in training mode and returns its result, the loss,
// which must be a single number. It adds the loss's gradient to that of every
// parameter used; an optimizer's step clears them.
//
// If it fails, also by ctx ending, it discards all the gradients that this tape
// has made since the last step, and other passes that are adding to them fail too.
func (t *Tape) Backward(ctx context.Context, forward func() *Var) (float64, error) {
	return t.inner().Backward(ctx, func() *tape.Var { return forward().inner() })
}

// Predict runs forward with no dropout and no record, and returns a copy of its result.
func (t *Tape) Predict(ctx context.Context, forward func() *Var) (*tensor.Tensor, error) {
	result, err := t.inner().Predict(ctx, func() *tape.Var { return forward().inner() })
	if err != nil {
		return nil, err
	}
	return (*tensor.Tensor)(result), nil
}

// Input brings data into the pass. It gets no gradient: for that, see [ParamOf].
func (t *Tape) Input(data *tensor.Tensor) *Var { return (*Var)(t.inner().Input((*array.Array)(data))) }

// Use brings a parameter into the pass. A nil parameter gives nil, which
// operations accept for optional inputs such as a bias.
func (t *Tape) Use(p *Param) *Var { return (*Var)(t.inner().Use(p.inner())) }

// Training reports whether the pass under way is one of [Tape.Backward].
func (t *Tape) Training() bool { return t.inner().Training() }

// Seek sets what the dropout masks of the next [Tape.Backward] depend on besides
// the seed: the step, and the place of its first row in the step's whole batch.
// A row then gets the same masks however the batch is cut into passes or among
// replicas. Without it, each successful Backward counts as one more step.
// The first counts as the number of updates of the weights used before its first dropout.
//
// The same holds for [Tape.RandomNormal] and [Tape.RandomUniform]. Each [Tape.Predict] that
// calls them gets new values, which Seek starts over.
func (t *Tape) Seek(step, firstRow int) { t.inner().Seek(uint64(step), firstRow) }
