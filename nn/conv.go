package nn

import (
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Conv1d is [autograd.Var.Conv1d] as a layer.
type Conv1d struct {
	Weight  *Param // [out, in/groups, kernel]
	Bias    *Param // [out]; set it to nil for none
	Options autograd.ConvOptions
}

// NewConv1d returns a layer that starts, like PyTorch's, uniform within ±1/√n, where n inputs reach each output.
func NewConv1d(in, out, kernel int, options autograd.ConvOptions) *Conv1d {
	weight, bias := convParams("NewConv1d", in, out, options.Groups, kernel)
	return &Conv1d{weight, bias, options}
}

// Forward maps [batch, in, length] to [batch, out, another length].
func (c *Conv1d) Forward(x *autograd.Var) *autograd.Var {
	return x.Conv1d(x.Tape().Use(c.Weight), x.Tape().Use(c.Bias), c.Options)
}

// Conv2d is [autograd.Var.Conv2d] as a layer.
type Conv2d struct {
	Weight  *Param // [out, in/groups, height, width]
	Bias    *Param // [out]; set it to nil for none
	Options autograd.ConvOptions
}

// NewConv2d is [NewConv1d] for a kernel of that height and width.
func NewConv2d(in, out, height, width int, options autograd.ConvOptions) *Conv2d {
	weight, bias := convParams("NewConv2d", in, out, options.Groups, height, width)
	return &Conv2d{weight, bias, options}
}

// Forward maps [batch, in, height, width] to [batch, out, another height, another width].
func (c *Conv2d) Forward(x *autograd.Var) *autograd.Var {
	return x.Conv2d(x.Tape().Use(c.Weight), x.Tape().Use(c.Bias), c.Options)
}

func convParams(op string, in, out, groups int, kernel ...int) (weight, bias *Param) {
	if min(in, out, slices.Min(kernel)) < 1 || groups < 0 {
		tape.Fail(op, nil, "the channels %d and %d, the kernel %v and the groups must be 1 or more", in, out, kernel)
	}
	if groups = max(groups, 1); in%groups != 0 || out%groups != 0 {
		tape.Fail(op, nil, "%d groups must divide both the %d input channels and the %d output channels", groups, in, out)
	}
	shape := append([]int{out, in / groups}, kernel...)
	bound := 1 / math.Sqrt(max(fanIn(shape), 1))
	return NewParam(Uniform(-bound, bound), shape...), NewParam(Uniform(-bound, bound), out)
}
