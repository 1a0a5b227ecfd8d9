// Package tape is the machinery behind package autograd: passes, the record of
// operations, and the lifetime of activations and gradients.
//
// An operation is a [Call]. It reads inputs with [In], writes outputs with
// [Out], says what backward will need, and gives the backward function:
//
//	func square[T kernel.Float](c *tape.Call) {
//		x := tape.In[T](c, 0)
//		kernel.Mul(c.Engine(), tape.Out[T](c, c.Shape(0)...), x, x)
//		c.Keep(0)
//		c.OnBackward(func(c *tape.Call) {
//			x, dy, dx := tape.In[T](c, 0), tape.OutGrad[T](c, 0), tape.InGradZeroed[T](c, 0)
//			...
//		})
//	}
//
//	c := tape.Begin("Square", x)
//	square[float32](c)
//	y := c.End()[0]
//
// Backward must never capture a slice from forward: the memory may have been
// spilled, or gathered anew. (*tape.Var)(v) and (*autograd.Var)(v) convert freely.
package tape

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/param"
	"github.com/gradus-ml/gradus/tensor"
)

// Options configures a Tape.
type Options struct {
	Engine    *kernel.Engine
	Seed      uint64
	Recompute bool
	Observer  Observer
	// Poison fills buffers with NaN as they are borrowed and given back, so that
	// tests see an element that is left unwritten or read too late.
	Poison bool
}

// Tape runs one pass at a time. autograd.Tape is this type under another name.
type Tape struct {
	options  Options
	step     uint64
	firstRow int
	touched  map[*param.Param]struct{} // given a gradient by this tape, and not yet stepped

	pass
}

// pass is the state that lasts from the start of a pass to its end.
type pass struct {
	ctx       context.Context // nil between passes
	training  bool
	recording bool
	site      uint64 // random operations so far

	calls  []*Call // recorded, in order
	open   []*Call // begun and not ended, to clean up after a panic
	live   []*Var  // not yet released, oldest first
	serial int     // values made so far

	scope  *scope
	blocks []*scope // the outermost scopes
	watch  *watch

	uses   map[*param.Param]*gradient
	used   []*gradient // the same, in order of first use
	keeper param.Keeper

	held int64 // bytes borrowed from the pool
}

// New returns a tape.
func New(options Options) *Tape {
	return &Tape{options: options, touched: map[*param.Param]struct{}{}, pass: pass{uses: map[*param.Param]*gradient{}}}
}

// Engine returns the kernels that the tape computes with.
func (t *Tape) Engine() *kernel.Engine { return t.options.Engine }

// Training reports whether the pass under way was started by Backward.
func (t *Tape) Training() bool { return t.training }

// Seek sets what the next training pass's random numbers are keyed on.
func (t *Tape) Seek(step uint64, firstRow int) { t.step, t.firstRow = step, firstRow }

// Backward records forward, and adds the gradient of its result to the parameters'.
func (t *Tape) Backward(ctx context.Context, forward func() *Var) (loss float64, err error) {
	err = t.run(ctx, true, func() {
		out := t.result("Backward", forward)
		if out.layout.Size() != 1 || !out.dtype.IsFloat() {
			Fail("Backward", [][]int{out.layout.Shape}, "the loss must be one float: take its mean or sum")
		}
		if out.gradient == nil {
			Fail("Backward", nil, "the loss depends on no trainable parameter")
		}
		loss = out.Snapshot("Backward").Buffer().At(0)
		t.backward(out)
	})
	return loss, err
}

// Predict runs forward without recording, and returns a copy of its result.
func (t *Tape) Predict(ctx context.Context, forward func() *Var) (result *array.Array, err error) {
	err = t.run(ctx, false, func() { result = t.result("Predict", forward).Snapshot("Predict") })
	return result, err
}

func (t *Tape) result(op string, forward func() *Var) *Var {
	out := forward()
	if out == nil || out.tape != t {
		Fail(op, nil, "the function must return a value of this tape")
	}
	return out
}

// stopped carries an error that is not the caller's fault up to the entry point.
type stopped struct{ err error }

// Stop ends the pass with err, unless it is nil.
func Stop(err error) {
	if err != nil {
		panic(stopped{err})
	}
}

// Fail ends the pass with a *tensor.OpError.
func Fail(op string, shapes [][]int, format string, args ...any) {
	fault := &tensor.OpError{Op: op, Reason: fmt.Sprintf(format, args...)}
	for _, shape := range shapes {
		fault.Shapes = append(fault.Shapes, append([]int{}, shape...))
	}
	panic(fault)
}

var errAbandoned = errors.New("the pass was abandoned")

func (t *Tape) run(ctx context.Context, training bool, body func()) (err error) {
	if t.ctx != nil {
		return errors.New("this tape is already in a pass: use another tape for a pass inside a pass, and one for each goroutine")
	}
	t.ctx, t.training, t.recording, t.site = ctx, training, training, 0
	err = errAbandoned // stays if the body panics with something foreign, or exits its goroutine
	defer func() {
		recovered := recover()
		switch cause := recovered.(type) {
		case stopped:
			err, recovered = cause.err, nil
		case *tensor.OpError:
			err, recovered = cause, nil
		}
		err = t.end(err)
		if recovered != nil {
			panic(recovered)
		}
	}()
	Stop(ctx.Err())
	body()
	return nil
}

// end gives back everything that the pass still holds.
func (t *Tape) end(failure error) error {
	for _, c := range slices.Backward(t.open) { // An inner call may have pinned what an outer one holds.
		c.leave()
		c.discard()
	}
	for _, c := range t.calls {
		c.discard()
	}
	t.releaseFrom(0, nil)
	if t.keeper != nil {
		if err := t.keeper.EndPass(failure); failure == nil {
			failure = err
		}
	}
	if t.training {
		t.settleGradients(failure == nil)
	}
	clear(t.calls)
	clear(t.uses)
	t.pass = pass{calls: t.calls[:0], live: t.live[:0], uses: t.uses, serial: t.serial}
	return failure
}

// settleGradients remembers which gradients are this tape's or, after a
// failure, discards them: half a pass's contribution can't be taken out again.
func (t *Tape) settleGradients(succeeded bool) {
	for _, use := range t.used {
		t.touched[use.param] = struct{}{}
	}
	maps.DeleteFunc(t.touched, func(p *param.Param, _ struct{}) bool { return !p.HasGrad() })
	if succeeded {
		t.step++
	} else {
		t.DiscardGradients()
	}
}

// DiscardGradients clears the gradients that this tape has added to since the last step.
func (t *Tape) DiscardGradients() {
	for p := range t.touched {
		if keeper := p.Keeper(); keeper != nil && p.HasGrad() {
			keeper.DiscardGradients()
		}
		p.SetHasGrad(false)
	}
	clear(t.touched)
}

func (t *Tape) mustBeInPass(op string) {
	if t.ctx == nil {
		Fail(op, nil, "the tape is not in a pass: call this inside the function given to Backward or Predict")
	}
}
