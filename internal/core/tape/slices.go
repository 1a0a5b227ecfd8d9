package tape

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// These functions serve an operation that is written in Go, on slices. Each is the method of Call with
// the same name, on the CPU: what lies on a device is copied, and the profile says so.

// Engine returns the CPU's threads and kernels.
func (c *Call) Engine() *cpu.Engine { return c.tape.runtime().CPU() }

func (c *Call) cpu() backend.Backend {
	c.usedCPU = true
	return c.Engine()
}

// In returns input i. A nil input gives nil.
func In[T array.Element](c *Call, i int) []T {
	return array.Elements[T](c.in(c.cpu(), array.TypeOf[T](), i))
}

// Out adds an output.
func Out[T array.Element](c *Call, shape ...int) []T {
	return array.Elements[T](c.out(c.cpu(), array.TypeOf[T](), shape))
}

// Converted adds an output that is input 0 in another type.
func Converted(c *Call, dtype array.DType) {
	values := c.in(c.cpu(), c.DType(0), 0)
	c.Check(values.Fits(dtype))
	array.Convert(c.out(c.cpu(), dtype, c.Shape(0)), values)
}

// Output returns output i to backward.
func Output[T array.Element](c *Call, i int) []T { return array.Elements[T](c.output(c.cpu(), i)) }

// Temp returns n undefined elements.
func Temp[T array.Element](c *Call, n int) []T {
	return array.Elements[T](c.temp(c.cpu(), array.TypeOf[T](), n))
}

// Save returns n undefined elements for [Saved].
func Save[T array.Element](c *Call, n int) []T {
	return array.Elements[T](c.save(c.cpu(), array.TypeOf[T](), n))
}

// Saved returns what the i-th call of [Save] holds.
func Saved[T array.Element](c *Call, i int) []T {
	return array.Elements[T](c.fetch(c.cpu(), c.pin(c.saved[i])))
}

// OutGrad returns the gradient of output i, or nil.
func OutGrad[T cpu.Float](c *Call, i int) []T { return array.Elements[T](c.outGrad(c.cpu(), i)) }

// InGrad returns the gradient of input i, or nil.
func InGrad[T cpu.Float](c *Call, i int) (gradient []T, add bool) {
	buffer, add := c.inGrad(c.cpu(), array.TypeOf[T](), i)
	return array.Elements[T](buffer), add
}

// InGradZeroed is [InGrad] for an operation that can only add.
func InGradZeroed[T cpu.Float](c *Call, i int) []T {
	return array.Elements[T](c.inGradZeroed(c.cpu(), array.TypeOf[T](), i))
}

// InGradBlank is [InGrad] for an operation that can only overwrite.
func InGradBlank[T cpu.Float](c *Call, i int) []T {
	return array.Elements[T](c.inGradBlank(c.cpu(), array.TypeOf[T](), i))
}
