package tape

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// deferredGradient is a contribution that is added once the backward function has returned.
type deferredGradient struct {
	input  int
	values array.Buffer
}

// OutGrad returns the gradient of output i in row-major order, read-only. With
// several outputs it is the zero Buffer for one that the loss doesn't depend on.
func (c *Call) OutGrad(i int) array.Buffer { return c.outGrad(c.on, i) }

// InGrad returns the gradient of input i in row-major order, which is empty if it needs
// none. If add, the operation adds to it; if not, it must overwrite all of it.
// Gradients of different inputs never overlap, even if those are the same value.
func (c *Call) InGrad(i int) (gradient array.Buffer, add bool) { return c.inGrad(c.on, c.DType(0), i) }

// InGradZeroed is [Call.InGrad] for an operation that can only add.
func (c *Call) InGradZeroed(i int) array.Buffer { return c.inGradZeroed(c.on, c.DType(0), i) }

// InGradBlank is [Call.InGrad] for an operation that can only overwrite.
func (c *Call) InGradBlank(i int) array.Buffer { return c.inGradBlank(c.on, c.DType(0), i) }

// PassGrad adds the gradient of the first output to that of input i, which has
// as many elements. Where it is the first contribution, nothing is copied.
func (c *Call) PassGrad(i int) {
	if !c.NeedsGrad(i) {
		return
	}
	from := c.outputs[0].gradient.store
	switch to := c.inputs[i].gradient; {
	case c.handedOut(i):
		c.deferred = append(c.deferred, deferredGradient{i, from.buffer})
	case to.param == nil && to.store == nil:
		to.store = from
		from.refs++
	default:
		c.accumulate(i, from.buffer)
	}
}

func (c *Call) outGrad(on backend.Backend, i int) array.Buffer {
	if g := c.outputs[i].gradient; g != nil && g.store != nil {
		return c.fetch(on, g.store.buffer)
	}
	return array.Buffer{}
}

func (c *Call) inGrad(on backend.Backend, dtype array.DType, i int) (gradient array.Buffer, add bool) {
	if !c.NeedsGrad(i) {
		return array.Buffer{}, false
	}
	c.wantType(dtype, i)
	if c.handedOut(i) || c.runsUserCode && c.inputs[i].gradient.param != nil || c.gradientHolder(i, on) != on {
		return c.deferredGradient(on, i), false
	}
	c.inputs[i].gradient.writer = c
	return c.openGradient(on, i)
}

func (c *Call) inGradZeroed(on backend.Backend, dtype array.DType, i int) array.Buffer {
	gradient, add := c.inGrad(on, dtype, i)
	if !add && gradient.Len() > 0 {
		on.Math(dtype).Fill(gradient, 0)
	}
	return gradient
}

func (c *Call) inGradBlank(on backend.Backend, dtype array.DType, i int) array.Buffer {
	gradient, add := c.inGrad(on, dtype, i)
	if add {
		return c.deferredGradient(on, i)
	}
	return gradient
}

func (c *Call) handedOut(i int) bool { return c.inputs[i].gradient.writer == c }

func (c *Call) deferredGradient(on backend.Backend, i int) array.Buffer {
	values := c.temp(on, c.DType(i), c.Layout(i).Size())
	c.deferred = append(c.deferred, deferredGradient{i, values})
	return values
}

// gradientHolder returns where input i's gradient lives. An activation's lives with its first writer.
func (c *Call) gradientHolder(i int, writer backend.Backend) backend.Backend {
	runtime := c.tape.runtime()
	switch g := c.inputs[i].gradient; {
	case g.param != nil:
		return runtime.For(g.param.DType())
	case g.store != nil:
		return runtime.Holder(g.store.buffer)
	}
	return writer
}

// openGradient returns memory of input i's gradient that may be written, given its holder.
func (c *Call) openGradient(on backend.Backend, i int) (buffer array.Buffer, add bool) {
	t, g := c.tape, c.inputs[i].gradient
	switch p := g.param; {
	case p != nil && p.Keeper() != nil:
		buffer, add, err := p.Keeper().Gradient(p)
		Stop(err)
		if !on.Holds(buffer) {
			c.Fail("the module was placed for another device: give Place the tape's Runtime")
		}
		return buffer, add
	case p != nil:
		add = p.HasGrad()
		p.SetHasGrad(true)
		return p.MemoryOn(on, param.Gradient), add
	case g.store == nil:
		g.store = t.newStore(on, c.DType(i), c.Layout(i).Size())
		return g.store.buffer, false
	case g.store.refs > 1:
		shared := g.store
		g.store = t.newStore(on, c.DType(i), shared.buffer.Len())
		on.Math(c.DType(i)).Scale(g.store.buffer, shared.buffer, 1, false)
		t.release(shared)
	}
	return g.store.buffer, true
}

func (c *Call) accumulate(i int, values array.Buffer) {
	on := c.gradientHolder(i, c.tape.runtime().Holder(values))
	gradient, add := c.openGradient(on, i)
	on.Math(c.DType(i)).Scale(gradient, c.fetch(on, values), 1, add)
}
