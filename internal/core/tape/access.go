package tape

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// These methods serve an operation that computes through [Call.Math]. Its buffers are in that back end's
// memory and have the type of input 0. They are valid until the forward or the backward that asked for
// them ends, and only its goroutine may ask.

// Backend returns where the call computes: the tape's back end, or the CPU for a type which that lacks.
func (c *Call) Backend() backend.Backend { return c.on }

// MoveToCPU makes the CPU the call's back end, in both directions. It must come before the call asks for any memory.
func (c *Call) MoveToCPU() { c.on = c.Engine() }

// Math returns the arithmetic for the type of input 0, which must be a float type.
func (c *Call) Math() backend.Math { return c.on.Math(c.DType(0)) }

// In returns input i in row-major order, read-only, copying it if it is a
// view with gaps. A nil input gives the zero Buffer. Backward may read only kept inputs.
func (c *Call) In(i int) array.Buffer { return c.in(c.on, c.DType(0), i) }

// Ints is [Call.In] for an input that must be int32.
func (c *Call) Ints(i int) array.Buffer { return c.in(c.on, array.Int32, i) }

// Strided returns input i without closing its gaps.
func (c *Call) Strided(i int) backend.View { return c.strided(c.on, c.DType(0), i) }

// Weights is [Call.Strided] for an input that only [backend.Math.Multiply] or Embed reads, and so may stay bfloat16.
func (c *Call) Weights(i int) backend.View {
	in := c.input(i)
	if (in.kept || !c.reversed) && in.gradient == nil && in.layout.Contiguous() {
		if p := in.store.param; p != nil && p.Keeper() == nil && in.dtype == c.DType(0) {
			return backend.View{Data: p.WeightsOn(c.on), Layout: in.layout}
		}
	}
	return c.Strided(i)
}

// Out adds an output, and returns its undefined elements, all of which must be written.
func (c *Call) Out(shape ...int) array.Buffer { return c.out(c.on, c.DType(0), shape) }

// Output returns output i to backward, if it was kept.
func (c *Call) Output(i int) array.Buffer { return c.output(c.on, i) }

// Temp returns n undefined elements of any type.
func (c *Call) Temp(dtype array.DType, n int) array.Buffer { return c.temp(c.on, dtype, n) }

// Save returns n undefined elements that backward gets back from [Call.Saved], by their order.
func (c *Call) Save(n int) array.Buffer { return c.save(c.on, c.DType(0), n) }

// Saved returns what the i-th call of [Call.Save] holds. Backward may overwrite it.
func (c *Call) Saved(i int) array.Buffer { return c.fetch(c.on, c.pin(c.saved[i])) }

// View adds an output that is the memory of input i under another layout.
func (c *Call) View(i int, layout array.Layout) {
	in := c.input(i)
	in.store.refs++
	c.outputs = append(c.outputs, operand{value: value{layout: layout, dtype: in.dtype, store: in.store}, held: true})
}

func (c *Call) in(on backend.Backend, dtype array.DType, i int) array.Buffer {
	if !c.Has(i) {
		return array.Buffer{}
	}
	return c.contiguous(on, c.strided(on, dtype, i))
}

func (c *Call) strided(on backend.Backend, dtype array.DType, i int) backend.View {
	c.wantType(dtype, i)
	in := c.input(i)
	if c.reversed && !in.kept {
		c.Fail("backward read input %d, which forward did not keep", i)
	}
	return backend.View{Data: c.fetch(on, c.pin(in.store)), Layout: in.layout}
}

func (c *Call) out(on backend.Backend, dtype array.DType, shape []int) array.Buffer {
	n, err := array.Count(shape)
	c.Check(err)
	s := c.tape.newStore(on, dtype, n)
	c.outputs = append(c.outputs, operand{value: value{layout: array.RowMajor(shape...), dtype: dtype, store: s}, held: true})
	return s.buffer
}

func (c *Call) output(on backend.Backend, i int) array.Buffer {
	out := &c.outputs[i]
	if c.reversed && !out.kept {
		c.Fail("backward read output %d, which forward did not keep", i)
	}
	return c.contiguous(on, backend.View{Data: c.fetch(on, c.pin(out.store)), Layout: out.layout})
}

func (c *Call) save(on backend.Backend, dtype array.DType, n int) array.Buffer {
	s := c.tape.newStore(on, dtype, n)
	c.saved = append(c.saved, s)
	if c.recording {
		c.scope.noteSaved(s)
	}
	return s.buffer
}

func (c *Call) contiguous(on backend.Backend, v backend.View) array.Buffer {
	n := v.Size()
	if v.Contiguous() {
		return v.Data.Range(v.Offset, v.Offset+n)
	}
	copied := c.temp(on, v.Data.DType(), n)
	on.Copy(backend.Contiguous(copied, v.Shape...), v)
	return copied
}

// fetch returns the buffer if it is in that back end's memory, and otherwise a copy that is.
func (c *Call) fetch(on backend.Backend, buffer array.Buffer) array.Buffer {
	if on.Holds(buffer) {
		return buffer
	}
	copied := c.temp(on, buffer.DType(), buffer.Len())
	array.Convert(copied, buffer)
	return copied
}

func (c *Call) temp(on backend.Backend, dtype array.DType, n int) array.Buffer {
	buffer := c.tape.borrow(on, dtype, n)
	c.borrowed = append(c.borrowed, buffer)
	return buffer
}

func (c *Call) pin(s *store) array.Buffer {
	buffer := c.tape.pin(s)
	if s.param != nil && s.param.Keeper() != nil {
		c.pinned = append(c.pinned, s)
	}
	return buffer
}

func (c *Call) wantType(want array.DType, i int) {
	if got := c.DType(i); got != want {
		c.Fail("input %d is %v, and must be %v", i, got, want)
	}
}
