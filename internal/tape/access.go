package tape

import (
	"github.com/gradus-ml/gradus/internal/array"
)

// The slices that these functions return are valid until the forward or the
// backward that asked for them ends. Call them from that goroutine alone.

// In returns input i in row-major order, read-only, copying it if it is a
// view with gaps. A nil input gives nil. Backward may read only kept inputs.
func In[T array.Element](c *Call, i int) []T {
	if !c.Has(i) {
		return nil
	}
	wantType[T](c, i)
	return array.Elements[T](c.InBuffer(i))
}

// Strided returns input i without copying: the whole memory that its layout refers to.
func Strided[T array.Element](c *Call, i int) ([]T, array.Layout) {
	wantType[T](c, i)
	return array.Elements[T](c.Memory(i)), c.Layout(i)
}

// Out adds an output, and returns its undefined elements, all of which must be written.
func Out[T array.Element](c *Call, shape ...int) []T {
	return array.Elements[T](c.OutBuffer(array.TypeOf[T](), shape...))
}

// Output returns output i to backward, if it was kept.
func Output[T array.Element](c *Call, i int) []T {
	out := &c.outputs[i]
	if c.reversed && !out.kept {
		c.Fail("backward read output %d, which forward did not keep", i)
	}
	return array.Elements[T](c.flat(c.pin(out.store), out.layout))
}

// Temp returns n undefined elements.
func Temp[T array.Element](c *Call, n int) []T {
	return array.Elements[T](c.temp(array.TypeOf[T](), n))
}

// Save returns n undefined elements that backward gets back from [Saved], by their order.
func Save[T array.Element](c *Call, n int) []T {
	s := c.tape.newStore(array.TypeOf[T](), n)
	c.saved = append(c.saved, s)
	if c.recording {
		c.scope.noteSaved(s)
	}
	return array.Elements[T](s.buffer)
}

// Saved returns what the i-th call of [Save] holds. Backward may overwrite it.
func Saved[T array.Element](c *Call, i int) []T { return array.Elements[T](c.pin(c.saved[i])) }

// Memory is [Strided] for any element type.
func (c *Call) Memory(i int) array.Buffer {
	in := c.input(i)
	if c.reversed && !in.kept {
		c.Fail("backward read input %d, which forward did not keep", i)
	}
	return c.pin(in.store)
}

// InBuffer is [In] for any element type.
func (c *Call) InBuffer(i int) array.Buffer { return c.flat(c.Memory(i), c.Layout(i)) }

// OutBuffer is [Out] for any element type.
func (c *Call) OutBuffer(dtype array.DType, shape ...int) array.Buffer {
	n, err := array.Count(shape)
	c.Check(err)
	s := c.tape.newStore(dtype, n)
	c.outputs = append(c.outputs, operand{value: value{layout: array.RowMajor(shape...), dtype: dtype, store: s}, held: true})
	return s.buffer
}

// View adds an output that is the memory of input i under another layout.
func (c *Call) View(i int, layout array.Layout) {
	in := c.input(i)
	in.store.refs++
	c.outputs = append(c.outputs, operand{value: value{layout: layout, dtype: in.dtype, store: in.store}, held: true})
}

func (c *Call) flat(memory array.Buffer, layout array.Layout) array.Buffer {
	n := layout.Size()
	if layout.Contiguous() {
		return memory.Range(layout.Offset, layout.Offset+n)
	}
	gapless := c.temp(memory.DType(), n)
	CopyStrided(c.Engine(), gapless, array.RowMajor(layout.Shape...), memory, layout)
	return gapless
}

func (c *Call) temp(dtype array.DType, n int) array.Buffer {
	buffer := c.tape.borrow(dtype, n)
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

func wantType[T array.Element](c *Call, i int) {
	if got, want := c.DType(i), array.TypeOf[T](); got != want {
		c.Fail("input %d is %v, and must be %v", i, got, want)
	}
}
