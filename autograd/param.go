package autograd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/tensor"
)

// Param is a value that outlives passes and collects gradients: a weight. It
// has no arithmetic of its own, and joins a pass through [Tape.Use]. Modules
// make theirs with nn.NewParam. To tie two weights, put one Param in both fields.
// A copy of a Param is the same parameter, so a module may also hold one by value.
//
// For a model placed on replicas, Value and Grad are collective: every replica calls them.
type Param opaqueParam

// opaqueParam keeps the internal type out of the documentation. Pointers to the two convert freely.
type opaqueParam = param.Param

func (p *Param) inner() *param.Param { return (*param.Param)(p).Original() }

// ParamOf returns a parameter that holds a copy of value. nn.Init leaves it as it is.
func ParamOf(value *tensor.Tensor) *Param {
	p := param.New(array.DType(value.DType()), nil, value.Shape()...)
	array.Convert(p.Memory(param.Values), (*array.Array)(value).Flat())
	p.SetOrigin(param.Loaded)
	p.Touch()
	return (*Param)(p)
}

// Shape returns the size of each axis.
func (p *Param) Shape() []int { return slices.Clone(p.inner().Shape()) }

// Size returns the number of elements.
func (p *Param) Size() int { return p.inner().Len() }

// DType returns the element type.
func (p *Param) DType() tensor.DType { return tensor.DType(p.inner().DType()) }

// Trainable reports whether it gets a gradient: it is of a float type, and neither frozen nor a buffer.
func (p *Param) Trainable() bool { return p.inner().Trainable() }

// Value returns a copy of the values.
func (p *Param) Value() (*tensor.Tensor, error) { return p.read(param.Values) }

// ErrNoGradient says that no backward pass has reached a parameter since the last step.
var ErrNoGradient = errors.New("the parameter has no gradient: no backward pass has reached it since the last step")

// Grad returns a copy of the gradient collected since the last step, or [ErrNoGradient].
func (p *Param) Grad() (*tensor.Tensor, error) {
	if keeper := p.inner().Keeper(); keeper != nil {
		if err := keeper.Settle(); err != nil {
			return nil, err
		}
	}
	p.inner().GradientLock().Lock()
	defer p.inner().GradientLock().Unlock()
	if !p.inner().HasGrad() {
		return nil, ErrNoGradient
	}
	return p.read(param.Gradient)
}

func (p *Param) read(slot param.Slot) (*tensor.Tensor, error) {
	values, err := p.inner().Read(slot)
	if err != nil {
		return nil, err
	}
	return (*tensor.Tensor)(array.New(values, array.RowMajor(p.inner().Shape()...))), nil
}

// Set replaces the values with those of a tensor of the same shape, converted to the parameter's type.
func (p *Param) Set(value *tensor.Tensor) error {
	if !slices.Equal(value.Shape(), p.inner().Shape()) {
		return fmt.Errorf("a parameter of shape %v can't be set from a tensor of shape %v", p.Shape(), value.Shape())
	}
	values := (*array.Array)(value).Flat()
	if err := values.Fits(p.inner().DType()); err != nil {
		return err
	}
	return p.inner().Write(param.Values, values)
}
