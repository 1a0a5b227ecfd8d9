package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// ConvOptions configures a convolution. Each slice has one number for all axes, or one for each, the height first.
// The zero value gives PyTorch's defaults.
type ConvOptions struct {
	// Stride is the distance between outputs; nil means 1.
	Stride []int
	// Padding is how many zeros are added at both ends; nil means 0.
	Padding []int
	// Dilation is the distance between a kernel's taps; nil means 1.
	Dilation []int
	// Groups divides the channels into that many separate convolutions; 0 means 1.
	// With as many as the input has channels, the convolution is depthwise.
	Groups int
}

// Conv1d slides weight [out, in/groups, k] along x [batch, in, length], and adds bias [out], which may be nil.
// As in PyTorch, the kernel is not flipped.
func (x *Var) Conv1d(weight, bias *Var, options ConvOptions) *Var {
	return apply("Conv1d", convArguments{1, options}, conv[float32], conv[float64], x, weight, bias)
}

// Conv2d is [Var.Conv1d] for x [batch, in, height, width] and weight [out, in/groups, kh, kw].
func (x *Var) Conv2d(weight, bias *Var, options ConvOptions) *Var {
	return apply("Conv2d", convArguments{2, options}, conv[float32], conv[float64], x, weight, bias)
}

type convArguments struct {
	axes int
	ConvOptions
}

func conv[T float](c *tape.Call, args convArguments) {
	plan, shape := planConv(c, args)
	x, w, bias := tape.In[T](c, 0), tape.In[T](c, 1), tape.In[T](c, 2)
	cpu.Convolve(c.Engine(), plan, tape.Out[T](c, shape...), x, w, bias)
	c.AddFlops(plan.Flops())
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		var others [2][]T
		for i := range others {
			if c.NeedsGrad(1 - i) {
				others[i] = tape.In[T](c, i)
				c.AddFlops(plan.Flops())
			}
		}
		dx, addX := tape.InGrad[T](c, 0)
		dw, addW := tape.InGrad[T](c, 1)
		cpu.ConvolveGrad(c.Engine(), plan, dx, dw, tape.InGradZeroed[T](c, 2), tape.OutGrad[T](c, 0), others[0], others[1], addX, addW)
	})
}

// planConv checks a convolution, and returns it with its output's shape. One over a single axis has a height of 1.
func planConv(c *tape.Call, args convArguments) (cpu.Conv, []int) {
	x, w, groups := imageShape(c, args.axes), c.Shape(1), max(args.Groups, 1)
	switch {
	case args.Groups < 0:
		c.Fail("Groups is %d, and must be 1 or more", args.Groups)
	case len(w) != len(x) || slices.Contains(w, 0):
		c.Fail("the weight must have %d axes, none of them empty: [out in/groups] and the kernel's", len(x))
	case x[1]%groups != 0 || w[0]%groups != 0:
		c.Fail("%d groups must divide both the %d input channels and the %d output channels", groups, x[1], w[0])
	case w[1] != x[1]/groups:
		c.Fail("the weight takes %d channels, and the input has %d on axis 1", w[1]*groups, x[1])
	}
	c.WantShape(2, "the bias", w[0])
	unit := cpu.ConvAxis{In: 1, Out: 1, Kernel: 1, Stride: 1, Dilation: 1}
	axes, shape := [2]cpu.ConvAxis{unit, unit}, []int{x[0], w[0]}
	for i := range args.axes {
		a := cpu.ConvAxis{
			In: x[2+i], Kernel: w[2+i],
			Stride:   perAxis(c, "Stride", args.Stride, i, 1, 1),
			Padding:  perAxis(c, "Padding", args.Padding, i, 0, 0),
			Dilation: perAxis(c, "Dilation", args.Dilation, i, 1, 1),
		}
		if a.Kernel-1 > (a.In+2*a.Padding-1)/a.Dilation {
			c.Fail("the kernel is larger than axis %d with its padding: give a larger input, or more Padding", 2+i)
		}
		a.Out = (a.In+2*a.Padding-1-(a.Kernel-1)*a.Dilation)/a.Stride + 1
		axes[2-args.axes+i], shape = a, append(shape, a.Out)
	}
	return cpu.Conv{Images: x[0], Groups: groups, In: w[1], Out: w[0] / groups, Y: axes[0], X: axes[1]}, shape
}

// imageShape returns the shape of input 0, which must have a batch, channels, and 1 or 2 more axes.
func imageShape(c *tape.Call, axes int) []int {
	shape := c.Shape(0)
	if len(shape) != 2+axes || slices.Contains(shape[1:], 0) {
		c.Fail("the input must be [batch channels %s], and only the batch may be empty", [...]string{1: "length", 2: "height width"}[axes])
	}
	return shape
}

// mostWindow keeps the arithmetic on windows far from overflowing.
const mostWindow = 1 << 24

// perAxis returns an option's number for one of the axes after the channels.
func perAxis(c *tape.Call, name string, values []int, axis, fallback, least int) int {
	if len(values) == 0 {
		return fallback
	}
	if axes := len(c.Shape(0)) - 2; len(values) != 1 && len(values) != axes {
		c.Fail("%s is %v, and must have one number, or one for each axis after the channels", name, values)
	}
	value := values[min(axis, len(values)-1)]
	if value < least || value > mostWindow {
		c.Fail("%s is %v, and must be from %d to %d", name, values, least, mostWindow)
	}
	return value
}
