package tape

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/param"
)

// backward sends a gradient of 1 from loss back through the recorded calls.
func (t *Tape) backward(loss *Var) {
	seed := t.begin("Backward", loss)
	seed.OutBuffer(loss.dtype)
	seed.OnBackward(func(c *Call) { c.PassGrad(0) })
	seed.quiet = true
	root := seed.End()[0].gradient
	root.store = t.newStore(loss.dtype, 1)
	array.Convert(root.store.buffer, array.Wrap([]float64{1}))
	t.releaseFrom(0, nil)

	for _, use := range t.used {
		use.discards = use.param.Discards()
	}
	t.checkGradients()
	var expected []*param.Param
	for _, use := range t.used {
		if use.pending > 0 && use.param.Keeper() != nil {
			expected = append(expected, use.param)
		}
	}
	if t.keeper != nil {
		Stop(t.keeper.BeginBackward(expected))
	}
	t.unwind(0)
	t.checkGradients() // Backward runs users' code too.
}

// unwind runs the backward of the calls recorded after the first mark, newest first.
func (t *Tape) unwind(mark int) {
	for len(t.calls) > mark {
		last := len(t.calls) - 1
		c := t.calls[last]
		t.prefetchFor(last)
		c.reverse()
		c.discard()
		t.calls[last], t.calls = nil, t.calls[:last]
		for _, in := range c.inputs {
			if g := in.gradient; g != nil {
				if g.pending--; g.pending == 0 && g.param != nil && g.param.Keeper() != nil {
					Stop(g.param.Keeper().GradientDone(g.param))
				}
			}
		}
	}
}

func (c *Call) reverse() {
	if !slices.ContainsFunc(c.outputs, func(out operand) bool { return out.gradient != nil && out.gradient.store != nil }) {
		return
	}
	if c.backward == nil {
		c.Fail("the operation has no backward: give it one, or Detach its inputs")
	}
	c.reversed = true
	var room [4]*param.Param
	if !c.lends {
		defer unlockGradients(c.lockGradients(room[:0]))
	}
	c.enter()
	c.backward(c)
	if c.lends {
		defer unlockGradients(c.lockGradients(room[:0]))
	}
	for _, late := range c.late {
		c.accumulate(late.input, late.values)
	}
	c.exit()
}

// lateGradient is a contribution that is added once the backward function has returned.
type lateGradient struct {
	input  int
	values array.Buffer
}

// OutGrad returns the gradient of output i in row-major order, read-only. With
// several outputs it is nil for one that the loss doesn't depend on.
func OutGrad[T kernel.Float](c *Call, i int) []T {
	if g := c.outputs[i].gradient; g != nil && g.store != nil {
		return array.Elements[T](g.store.buffer)
	}
	return nil
}

// InGrad returns the gradient of input i in row-major order, or nil if it needs
// none. If add, the operation adds to it; if not, it must overwrite all of it.
// Gradients of different inputs never overlap, even if those are the same value.
func InGrad[T kernel.Float](c *Call, i int) (gradient []T, add bool) {
	if !c.NeedsGrad(i) {
		return nil, false
	}
	wantType[T](c, i)
	if c.handedOut(i) || c.lends && c.inputs[i].gradient.param != nil {
		return array.Elements[T](c.lateGradient(i)), false
	}
	c.inputs[i].gradient.writer = c
	buffer, add := c.openGradient(i)
	return array.Elements[T](buffer), add
}

// InGradZeroed is [InGrad] for an operation that can only add.
func InGradZeroed[T kernel.Float](c *Call, i int) []T {
	gradient, add := InGrad[T](c, i)
	if !add {
		kernel.Fill(c.Engine(), gradient, 0)
	}
	return gradient
}

// InGradBlank is [InGrad] for an operation that can only overwrite.
func InGradBlank[T kernel.Float](c *Call, i int) []T {
	gradient, add := InGrad[T](c, i)
	if add {
		return array.Elements[T](c.lateGradient(i))
	}
	return gradient
}

// PassGrad adds the gradient of the first output to that of input i, which has
// as many elements. Where it is the first contribution, nothing is copied.
func (c *Call) PassGrad(i int) {
	if !c.NeedsGrad(i) {
		return
	}
	from := c.outputs[0].gradient.store
	switch to := c.inputs[i].gradient; {
	case c.handedOut(i):
		c.late = append(c.late, lateGradient{i, from.buffer})
	case to.param == nil && to.store == nil:
		to.store = from
		from.refs++
	default:
		c.accumulate(i, from.buffer)
	}
}

func (c *Call) handedOut(i int) bool { return c.inputs[i].gradient.writer == c }

func (c *Call) lateGradient(i int) array.Buffer {
	values := c.temp(c.DType(i), c.Layout(i).Size())
	c.late = append(c.late, lateGradient{i, values})
	return values
}

// openGradient returns memory of input i's gradient that may be written.
func (c *Call) openGradient(i int) (buffer array.Buffer, add bool) {
	t, g := c.tape, c.inputs[i].gradient
	switch p := g.param; {
	case p != nil && p.Keeper() != nil:
		buffer, add, err := p.Keeper().Gradient(p)
		Stop(err)
		return buffer, add
	case p != nil:
		add = p.HasGrad()
		p.SetHasGrad(true)
		return p.Memory(param.Gradient), add
	case g.store == nil:
		g.store = t.newStore(c.DType(i), c.Layout(i).Size())
		return g.store.buffer, false
	case g.store.refs > 1:
		shared := g.store
		g.store = t.newStore(c.DType(i), shared.buffer.Len())
		combine(c.Engine(), g.store.buffer, shared.buffer, false)
		t.release(shared)
	}
	return g.store.buffer, true
}

func (c *Call) accumulate(i int, values array.Buffer) {
	gradient, add := c.openGradient(i)
	combine(c.Engine(), gradient, values, add)
}

func combine(e *kernel.Engine, dst, src array.Buffer, add bool) {
	if dst.DType() == array.Float32 {
		kernel.Scale(e, array.Elements[float32](dst), array.Elements[float32](src), 1, add)
	} else {
		kernel.Scale(e, array.Elements[float64](dst), array.Elements[float64](src), 1, add)
	}
}
