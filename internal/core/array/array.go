package array

// Array is a buffer seen through a layout. tensor.Tensor is this type under
// another name, so the two convert for free. Its fields are hidden from there.
type Array struct {
	buffer Buffer
	layout Layout
}

// New returns the array that layout describes in buffer.
func New(buffer Buffer, layout Layout) *Array { return &Array{buffer, layout} }

// Of wraps values, which fill shape, without copying them.
func Of[T Element](values []T, shape ...int) *Array { return New(Wrap(values), RowMajor(shape...)) }

// Buffer returns the memory that the layout refers to.
func (a *Array) Buffer() Buffer { return a.buffer }

// Layout returns the shape and strides.
func (a *Array) Layout() Layout { return a.layout }

// Flat returns the elements in row-major order: the array's own memory if it
// is contiguous, and otherwise a copy.
func (a *Array) Flat() Buffer {
	if a.layout.Contiguous() {
		return a.buffer.Range(a.layout.Offset, a.layout.Offset+a.layout.Size())
	}
	return a.Clone().buffer
}

// Clone returns a contiguous copy.
func (a *Array) Clone() *Array {
	n := a.layout.Size()
	out := New(Alloc(a.buffer.dtype, n), RowMajor(a.layout.Shape...))
	NewWalk(out.layout, a.layout).Copy(out.buffer, a.buffer, 0, n)
	return out
}
