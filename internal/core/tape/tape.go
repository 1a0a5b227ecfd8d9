// Package tape is the machinery behind package autograd: passes, the record of
// operations, and the lifetime of activations and gradients.
//
// An operation is a [Call]. It reads inputs, writes outputs, says what backward
// will need, and gives the backward function:
//
//	c := tape.Begin("Double", x)
//	defer c.Close()
//	c.Math().Scale(c.Out(c.Shape(0)...), c.In(0), 2, false)
//	c.OnBackward(func(c *tape.Call) {
//		dx, add := c.InGrad(0)
//		c.Math().Scale(dx, c.OutGrad(0), 2, add)
//	})
//	y := c.End()[0]
//
// Written so, it runs on any back end. One that has loops of its own takes Go slices from
// [In], [Out] and the like instead, and runs on the CPU.
//
// Backward must never capture memory from forward: the memory may have been
// spilled, or gathered anew. (*tape.Var)(v) and (*autograd.Var)(v) convert freely.
package tape

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gradus-ml/gradus/internal/core/compute"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/tensor"
)

// Options configures a Tape.
type Options struct {
	Runtime   *compute.Runtime
	Seed      uint64
	Recompute bool
	Observer  Observer
	// KeepBuffers makes [Call.Blend] do nothing.
	KeepBuffers bool
	// Poison fills the CPU's buffers with NaN as they are borrowed and given back, so that
	// tests see an element that is left unwritten or read too late.
	Poison bool
}

// Tape runs one pass at a time. autograd.Tape is this type under another name.
type Tape struct {
	self      *Tape // see [Tape.Original]
	options   Options
	step      uint64
	stepKnown bool // from Seek, or from an earlier training pass
	firstRow  int
	touched   map[*param.Param]struct{} // given a gradient by this tape, and not yet stepped

	noisyPredictions uint64 // since the last Seek

	inPass atomic.Bool
	funcs  atomic.Int32 // calls of InFunc under way
	mu     sync.Mutex   // see [Tape.lock]
	pass
}

// pass is the state that lasts from the start of a pass to its end.
type pass struct {
	ctx       context.Context // nil between passes
	training  bool
	recording bool
	reversing bool   // backward has begun
	shared    bool   // goroutines have met in it
	site      uint64 // random operations so far
	noisy     bool   // one of them was [Call.Noise]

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

	weights Weights // all that were used, frozen ones too
	lengths []length
	blends  []blend

	results []array.Buffer // see [Call.Result]
	checks  []func()
	timed   []timedEvent

	held int64 // bytes borrowed from the pool
}

// New returns a tape.
func New(options Options) *Tape {
	t := &Tape{options: options, touched: map[*param.Param]struct{}{}, pass: pass{uses: map[*param.Param]*gradient{}}}
	t.self = t
	return t
}

// Original returns the tape that t is a copy of, or else t.
func (t *Tape) Original() *Tape {
	if t == nil || t.self == nil {
		return t
	}
	return t.self
}

// runtime keeps mixed precision to training, so that a validation loss or a prediction is the model's own.
func (t *Tape) runtime() *compute.Runtime {
	if t.training {
		return t.options.Runtime
	}
	return t.options.Runtime.Exact()
}

// Training reports whether the pass under way was started by Backward.
func (t *Tape) Training() bool { return t.training }

// Seek sets what the next pass's random numbers are keyed on.
func (t *Tape) Seek(step uint64, firstRow int) {
	t.step, t.firstRow, t.stepKnown, t.noisyPredictions = step, firstRow, true, 0
}

// Backward records forward, and adds the gradient of its result to the parameters'.
func (t *Tape) Backward(ctx context.Context, forward func() *Var) (loss float64, err error) {
	err = t.run(ctx, true, func() {
		out := t.result("Backward", forward)
		t.mustBeAlone()
		if out.layout.Size() != 1 || !out.dtype.IsFloat() {
			Fail("Backward", [][]int{out.layout.Shape}, "the loss must be one float: take its mean or sum")
		}
		if out.gradient == nil {
			Fail("Backward", nil, "the loss depends on no trainable parameter")
		}
		loss = t.backward(out)
	})
	return loss, err
}

// Predict runs forward without recording, and returns a copy of its result.
func (t *Tape) Predict(ctx context.Context, forward func() *Var) (result *array.Array, err error) {
	err = t.run(ctx, false, func() {
		result = t.result("Predict", forward).snapshot("Predict")
		t.checkWeights("Predict", "a parameter changed during the pass: predict between steps, or with a second model")
	})
	return result, err
}

func (t *Tape) result(op string, forward func() *Var) (out *Var) {
	t.unlocked(func() { out = forward() })
	if out == nil || out.tape != t {
		Fail(op, nil, "the function must return a value of this tape")
	}
	return out
}

// stopped carries an error that is not the caller's fault up to the entry point.
type stopped struct{ err error }

// Error is what shows if it ends a goroutine other than the pass's own.
func (s stopped) Error() string { return s.err.Error() }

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
	if t.self == nil {
		return errors.New("a tape must come from autograd.NewTape")
	}
	if t.inPass.Swap(true) {
		return errors.New("this tape is already in a pass: use another tape for a pass inside a pass, and one for each goroutine")
	}
	defer t.inPass.Store(false)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ctx, t.training, t.recording, t.shared = ctx, training, training, false
	err = errAbandoned // stays if the body panics with something foreign, or exits its goroutine
	defer func() {
		recovered := recover()
		switch cause := recovered.(type) {
		case stopped:
			err, recovered = cause.err, nil
		case *tensor.OpError:
			err, recovered = cause, nil
		case array.DeviceError:
			err, recovered = cause, nil
		}
		if t.shared { // Any other failure may follow from that.
			err, t.shared = errShared, false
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
	t.reportTimed()
	for _, result := range t.results {
		t.free(result)
	}
	clear(t.results)
	var undo []func()
	if failure == nil { // before the keeper shares the buffers with other replicas
		undo, failure = t.blendBuffers()
	}
	if t.keeper != nil {
		if err := t.keeper.EndPass(failure); failure == nil {
			failure = err
		}
	}
	if t.training {
		t.settleGradients(failure == nil)
	} else if t.noisy && failure == nil {
		t.noisyPredictions++
	}
	if failure != nil {
		for _, each := range slices.Backward(undo) {
			each()
		}
		for _, l := range t.lengths {
			*l.now = min(*l.now, l.before)
		}
	}
	clear(t.calls)
	clear(t.uses)
	clear(t.weights)
	clear(t.lengths)
	t.pass = pass{calls: t.calls[:0], live: t.live[:0], uses: t.uses, serial: t.serial, weights: t.weights[:0], lengths: t.lengths[:0], results: t.results[:0]}
	return failure
}

// length is that of something which outlives the pass, such as a cache.
type length struct {
	now    *int
	before int
}

// Grow raises *n to a value. If the pass fails, it falls back.
func (c *Call) Grow(n *int, to int) {
	c.tape.lengths = append(c.tape.lengths, length{n, *n})
	*n = to
}

func (t *Tape) mustBeInPass(op string) {
	if t.ctx == nil {
		Fail(op, nil, "the tape is not in a pass: call this inside the function given to Backward or Predict")
	}
}
