package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// PoolOptions configures pooling.
type PoolOptions struct {
	// Size is the window: a length for x [batch, channels, length], or a height and a width for x [batch, channels, height, width].
	Size []int
	// Stride is the distance between windows; nil means Size. Like Padding it has one number for all axes, or one for each.
	Stride []int
	// Padding is added at both ends, and is at most half of Size. It is never a maximum, and counts as zeros in an average.
	Padding []int
	// Ceil keeps a last window that reaches past the padding, as PyTorch's ceil_mode does.
	Ceil bool
}

// MaxPool returns the largest element of each window. NaN wins, and the first of equal ones gets the gradient.
func (x *Var) MaxPool(options PoolOptions) *Var {
	return apply("MaxPool", options.windows(), maxPool[float32], maxPool[float64], x)
}

// AvgPool returns the average of each window.
func (x *Var) AvgPool(options PoolOptions) *Var {
	return apply("AvgPool", options.windows(), avgPool[float32], avgPool[float64], x)
}

// AdaptiveMaxPool is [Var.MaxPool] with windows that give an output of that length, or of that height and width.
func (x *Var) AdaptiveMaxPool(size ...int) *Var {
	return apply("AdaptiveMaxPool", adaptiveWindows(size), maxPool[float32], maxPool[float64], x)
}

// AdaptiveAvgPool is [Var.AdaptiveMaxPool] for averages.
func (x *Var) AdaptiveAvgPool(size ...int) *Var {
	return apply("AdaptiveAvgPool", adaptiveWindows(size), avgPool[float32], avgPool[float64], x)
}

// windows says how many axes are pooled, and cuts one of them, which has that length.
type windows struct {
	axes  int
	along func(c *tape.Call, axis, length int) []cpu.Window
}

func (o PoolOptions) windows() windows {
	return windows{len(o.Size), func(c *tape.Call, axis, length int) []cpu.Window {
		size := perAxis(c, "Size", o.Size, axis, 0, 1)
		stride, padding := perAxis(c, "Stride", o.Stride, axis, size, 1), perAxis(c, "Padding", o.Padding, axis, 0, 0)
		if padding > size/2 {
			c.Fail("Padding is %v, and must be at most half of Size %v", o.Padding, o.Size)
		}
		lastStart := length + padding - size
		if o.Ceil {
			lastStart = min(lastStart+stride-1, length-1)
		}
		if lastStart < -padding {
			c.Fail("the window is larger than axis %d with its padding: give a larger input, or a smaller Size", 2+axis)
		}
		all := make([]cpu.Window, (lastStart+padding)/stride+1)
		for i := range all {
			start := i*stride - padding
			all[i] = cpu.Window{Lo: max(start, 0), Hi: min(start+size, length), Size: min(size, length+padding-start)}
		}
		return all
	}}
}

func adaptiveWindows(size []int) windows {
	return windows{len(size), func(c *tape.Call, axis, length int) []cpu.Window {
		all := make([]cpu.Window, perAxis(c, "the size", size, axis, 0, 1))
		for i := range all {
			n, start := int64(len(all)), int64(i)*int64(length)
			lo, hi := int(start/n), int((start+int64(length)+n-1)/n)
			all[i] = cpu.Window{Lo: lo, Hi: hi, Size: hi - lo}
		}
		return all
	}}
}

// plan checks a pooling, and returns it with its output's shape. One over a single axis has a height of 1.
func (w windows) plan(c *tape.Call) (cpu.Pooling, []int) {
	if rank := len(c.Shape(0)); w.axes != rank-2 || w.axes != 1 && w.axes != 2 {
		c.Fail("the size must have one number for [batch channels length], or two for [batch channels height width], and has %d", w.axes)
	}
	x := imageShape(c, w.axes)
	if array.Size(x[2:]) > math.MaxInt32 {
		c.Fail("a channel has more than %d elements", math.MaxInt32)
	}
	p := cpu.Pooling{Height: 1, Width: x[len(x)-1], Rows: []cpu.Window{{Hi: 1, Size: 1}}}
	p.Cols = w.along(c, w.axes-1, p.Width)
	if w.axes == 1 {
		return p, []int{x[0], x[1], len(p.Cols)}
	}
	p.Height, p.Rows = x[2], w.along(c, 0, x[2])
	return p, []int{x[0], x[1], len(p.Rows), len(p.Cols)}
}

func maxPool[T float](c *tape.Call, w windows) {
	plan, shape := w.plan(c)
	y := tape.Out[T](c, shape...)
	cpu.MaxPool(c.Engine(), plan, y, tape.Save[int32](c, len(y)), tape.In[T](c, 0))
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		cpu.MaxPoolGrad(c.Engine(), plan, dx, tape.OutGrad[T](c, 0), tape.Saved[int32](c, 0), add)
	})
}

func avgPool[T float](c *tape.Call, w windows) {
	plan, shape := w.plan(c)
	cpu.AveragePool(c.Engine(), plan, tape.Out[T](c, shape...), tape.In[T](c, 0))
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		cpu.AveragePoolGrad(c.Engine(), plan, dx, tape.OutGrad[T](c, 0), add)
	})
}
