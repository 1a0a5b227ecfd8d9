package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Float is the element types that have gradients.
type Float interface{ float32 | float64 }

// Op is an operation of your own. Write its [Rule] once, in a generic function:
// models run the float32 instance, and [CheckGradients] the float64 one.
type Op struct {
	Name    string // for errors and profiles
	Float32 Rule[float32]
	Float64 Rule[float64]
}

// Rule computes an operation for one element type.
type Rule[T Float] struct {
	// Forward reads the inputs, and fills one [Call.NewOutput].
	Forward func(*Call[T])
	// Backward fills the inputs' gradients. If it is nil, a gradient that
	// reaches the operation is an error.
	Backward func(*Call[T])
}

// Apply runs the operation. The first input's type chooses the rule.
func (op Op) Apply(inputs ...*Var) *Var {
	return apply(op.Name, none{}, op.Float32.run, op.Float64.run, inputs...)
}

func (r Rule[T]) run(c *tape.Call, _ none) {
	if r.Forward == nil {
		c.Fail("the operation has no forward for %v", c.DType(0))
	}
	forward := &Call[T]{call: c}
	forward.runUserCode(r.Forward)
	if !forward.hasOutput {
		c.Fail("the forward must call NewOutput")
	}
	for i := range c.Inputs() {
		c.Keep(i)
	}
	c.KeepOutput(0)
	if r.Backward != nil {
		c.OnBackward(func(c *tape.Call) {
			backward := &Call[T]{call: c, hasOutput: true, gradients: make([][]T, c.Inputs())}
			backward.runUserCode(r.Backward)
			for i, gradient := range backward.gradients {
				if gradient == nil && c.NeedsGrad(i) {
					c.Fail("the backward gave input %d no gradient: fill its InputGrad, or Detach it", i)
				}
			}
		})
	}
}

// Call gives a [Rule] its numbers, in row-major order. The slices are the
// operation's real memory: they are valid only until the rule's function
// returns, and those of inputs and of the output's gradient must not be changed.
type Call[T Float] struct {
	call      *tape.Call
	hasOutput bool
	gradients [][]T // nil in forward
}

// runUserCode runs fn, and closes c however fn ends.
func (c *Call[T]) runUserCode(fn func(*Call[T])) {
	defer func() { c.call = nil }()
	c.call.RunUserCode(func() { fn(c) })
}

func (c *Call[T]) open() *tape.Call {
	if c.call == nil {
		tape.Fail("Call", nil, "it was used after its function returned")
	}
	return c.call
}

// enter is open for a method that takes memory from the tape. The caller defers Leave.
func (c *Call[T]) enter() *tape.Call {
	c.open().Enter()
	return c.call
}

func (c *Call[T]) inBackward(method string) *tape.Call {
	c.open()
	if c.gradients == nil {
		c.Fail("%s is for the backward", method)
	}
	return c.call
}

// Shape returns the shape of input i.
func (c *Call[T]) Shape(i int) []int { return slices.Clone(c.open().Shape(i)) }

// Input returns input i.
func (c *Call[T]) Input(i int) []T {
	defer c.enter().Leave()
	c.call.Layout(i)
	return tape.In[T](c.call, i)
}

// Ints returns input i, which is int32.
func (c *Call[T]) Ints(i int) []int32 {
	defer c.enter().Leave()
	c.call.Layout(i)
	return tape.In[int32](c.call, i)
}

// NewOutput makes the output, filled with zeros. Forward calls it once.
func (c *Call[T]) NewOutput(shape ...int) []T {
	defer c.enter().Leave()
	if c.hasOutput {
		c.Fail("NewOutput is called once, in the forward")
	}
	c.hasOutput = true
	out := tape.Out[T](c.call, shape...)
	cpu.Fill(c.call.Engine(), out, 0)
	return out
}

// Output returns to backward what forward computed.
func (c *Call[T]) Output() []T {
	defer c.enter().Leave()
	return tape.Output[T](c.inBackward("Output"), 0)
}

// OutputGrad returns to backward the gradient of the output.
func (c *Call[T]) OutputGrad() []T { return tape.OutGrad[T](c.inBackward("OutputGrad"), 0) }

// NeedsGrad reports whether input i needs a gradient, so that backward may skip the work.
func (c *Call[T]) NeedsGrad(i int) bool { return i >= 0 && c.open().NeedsGrad(i) }

// InputGrad returns zeros, for backward to fill with the gradient of input i.
func (c *Call[T]) InputGrad(i int) []T {
	defer c.enter().Leave()
	size := c.inBackward("InputGrad").Layout(i).Size()
	if c.gradients[i] == nil {
		gradient := tape.InGradBlank[T](c.call, i)
		if gradient == nil {
			gradient = tape.Temp[T](c.call, size)
		}
		cpu.Fill(c.call.Engine(), gradient, 0)
		c.gradients[i] = gradient
		if gradient == nil {
			c.gradients[i] = []T{}
		}
	}
	return c.gradients[i]
}

// Parallel calls work for ranges that together cover 0 to n, on the runtime's
// threads. The ranges depend on n alone. work must not call the Call's methods.
func (c *Call[T]) Parallel(n int, work func(lo, hi int)) {
	c.open().Engine().Split(n, 1+n/256, work)
}

// Fail ends the pass with a *tensor.OpError that names the operation and its inputs' shapes.
func (c *Call[T]) Fail(format string, args ...any) { c.open().Fail(format, args...) }
