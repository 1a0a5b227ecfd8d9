package tape

import (
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/random"
)

// Call is one use of an operation: first its forward, and later its backward.
type Call struct {
	tape         *Tape
	on           backend.Backend
	name         string
	scope        *scope
	inputs       []operand
	outputs      []operand
	saved        []*store
	backward     func(*Call)
	recording    bool // some input needs a gradient
	reversed     bool // backward is running
	runsUserCode bool // so it locks gradients only to add the deferred ones
	quiet        bool // the tape's own bookkeeping, which the profile leaves out

	// These last until the end of the forward or the backward.
	borrowed []array.Buffer
	pinned   []*store
	deferred []deferredGradient
	flops    float64
	usedCPU  bool // for slices
	started  time.Time
	began    func() time.Time // on a device with a timer
}

type operand struct {
	value
	held bool // the call has a reference to the store
	kept bool // backward may read it
}

// Begin starts an operation. Inputs after the first may be nil. The caller defers [Call.Close],
// and starts no other operation until then.
func Begin(name string, inputs ...*Var) (c *Call) {
	if len(inputs) == 0 || inputs[0] == nil || inputs[0].tape == nil {
		Fail(name, nil, "the first input is nil")
	}
	t := inputs[0].tape
	t.lock()
	defer func() {
		if c == nil {
			t.mu.Unlock()
		}
	}()
	return t.begin(name, inputs...)
}

// begin is Begin where the lock is held.
func (t *Tape) begin(name string, inputs ...*Var) *Call {
	c := &Call{tape: t, on: t.runtime().For(inputs[0].dtype), name: name, scope: t.scope, inputs: make([]operand, len(inputs))}
	for i, v := range inputs {
		if v == nil {
			continue
		}
		if v.tape != t {
			Fail(name, [][]int{inputs[0].layout.Shape, v.layout.Shape}, "the inputs come from different tapes")
		}
		c.inputs[i].value = v.read(name)
		c.recording = c.recording || t.recording && v.gradient != nil
	}
	c.enter()
	return c
}

// End finishes the forward, and returns the outputs.
func (c *Call) End() []*Var {
	t := c.tape
	results := make([]*Var, len(c.outputs))
	for i := range c.outputs {
		out := &c.outputs[i]
		if c.recording && out.dtype.IsFloat() {
			out.gradient = new(gradient)
		}
		results[i] = t.newVar(out.value)
	}
	c.exit()
	if !c.recording {
		c.discard()
		return results
	}
	for i := range c.outputs {
		if out := &c.outputs[i]; !out.kept {
			c.releaseOperand(out)
		}
	}
	for _, in := range c.inputs {
		if in.gradient != nil {
			in.gradient.pending++
		}
	}
	t.calls = append(t.calls, c)
	return results
}

func (c *Call) enter() {
	t := c.tape
	c.CheckCancelled()
	t.open = append(t.open, c)
	if t.options.Observer != nil {
		c.started = time.Now()
		if timer, ok := c.on.(backend.Timer); ok && !c.quiet {
			c.began = t.mark(timer)
		}
	}
}

func (c *Call) exit() {
	t := c.tape
	if t.options.Observer != nil {
		c.report()
	}
	c.leave()
	at := slices.Index(t.open, c) // the last, unless one inside it failed, or goroutines share the pass
	t.open = slices.Delete(t.open, at, at+1)
}

// leave gives back what one direction of the call borrowed.
func (c *Call) leave() {
	for _, buffer := range c.borrowed {
		c.tape.free(buffer)
	}
	for _, s := range c.pinned {
		c.tape.unpin(s)
	}
	c.borrowed, c.pinned, c.deferred, c.flops, c.usedCPU = nil, nil, nil, 0, false
}

// discard drops all that the call holds. Doing so twice is harmless.
func (c *Call) discard() {
	for i := range c.inputs {
		c.releaseOperand(&c.inputs[i])
	}
	for i := range c.outputs {
		c.releaseOperand(&c.outputs[i])
		if g := c.outputs[i].gradient; g != nil {
			c.tape.release(g.store)
			g.store = nil
		}
	}
	for _, s := range c.saved {
		c.tape.release(s)
	}
	c.saved, c.backward = nil, nil
}

func (c *Call) releaseOperand(o *operand) {
	if o.held {
		c.tape.release(o.store)
	}
	o.held, o.kept = false, false
}

// Training reports whether this is a training pass, in which dropout acts.
func (c *Call) Training() bool { return c.tape.training }

// Recording reports whether the call's backward may run.
func (c *Call) Recording() bool { return c.recording }

// Inputs returns the number of inputs, nil ones included.
func (c *Call) Inputs() int { return len(c.inputs) }

// Has reports whether input i is there.
func (c *Call) Has(i int) bool { return i < len(c.inputs) && c.inputs[i].dtype != 0 }

// NeedsGrad reports whether backward must give input i a gradient.
func (c *Call) NeedsGrad(i int) bool { return c.recording && c.Has(i) && c.inputs[i].gradient != nil }

// Layout returns the layout of input i: don't change it. It fails if the input is nil.
func (c *Call) Layout(i int) array.Layout { return c.input(i).layout }

// Shape returns the shape of input i: don't change it.
func (c *Call) Shape(i int) []int { return c.Layout(i).Shape }

// DType returns the element type of input i.
func (c *Call) DType(i int) array.DType { return c.input(i).dtype }

// OutShape returns the shape of output i: don't change it.
func (c *Call) OutShape(i int) []int { return c.outputs[i].layout.Shape }

func (c *Call) input(i int) *operand {
	if i < 0 || !c.Has(i) {
		c.Fail("input %d is nil or missing", i)
	}
	return &c.inputs[i]
}

// Keep lets backward read these inputs. It does nothing unless recording, or for a nil input.
func (c *Call) Keep(inputs ...int) {
	for _, i := range inputs {
		if c.recording && c.Has(i) && !c.inputs[i].kept {
			in := &c.inputs[i]
			in.held, in.kept = true, true
			in.store.refs++
			c.scope.noteSaved(in.store)
		}
	}
}

// KeepOutput lets backward read output i.
func (c *Call) KeepOutput(i int) {
	if c.recording {
		c.outputs[i].kept = true
		c.scope.noteSaved(c.outputs[i].store)
	}
}

// OnBackward gives the function that turns the outputs' gradients into the
// inputs'. It runs only if some output has a gradient and some input needs one.
func (c *Call) OnBackward(backward func(*Call)) { c.backward = backward }

// AddFlops counts floating-point operations for the profile.
func (c *Call) AddFlops(flops float64) { c.flops += flops }

// Dropout returns the next random mask of the pass. Outside training its rate is 0.
func (c *Call) Dropout(rate float64) backend.Dropout {
	if !(rate >= 0 && rate <= 1) {
		c.Fail("the dropout rate %v is not between 0 and 1", rate)
	}
	t := c.tape
	if rate == 0 || !t.training {
		return backend.Dropout{}
	}
	t.site++
	return backend.Dropout{Rate: rate, Key: random.Key(t.options.Seed, t.step, t.site), FirstRow: t.firstRow}
}

// CheckCancelled ends the pass if its context is done. Long operations call it now and then.
func (c *Call) CheckCancelled() { Stop(c.tape.ctx.Err()) }

// Fail ends the pass with an error that names the operation and its inputs' shapes.
func (c *Call) Fail(format string, args ...any) {
	var shapes [][]int
	for i, in := range c.inputs {
		if c.Has(i) {
			shapes = append(shapes, in.layout.Shape)
		}
	}
	Fail(c.name, shapes, format, args...)
}

// Check is Fail for an error that may be nil.
func (c *Call) Check(err error) {
	if err != nil {
		c.Fail("%v", err)
	}
}

// WantShape fails unless input i, if there, has that shape.
func (c *Call) WantShape(i int, role string, shape ...int) {
	if c.Has(i) && !slices.Equal(c.Shape(i), shape) {
		c.Fail("%s must have the shape %v", role, slices.Clone(shape))
	}
}
