// Package nn provides layers, and works with the parameters of any module.
//
// A module is a pointer to a struct whose exported fields hold parameters,
// other modules, or slices, arrays or string-keyed maps of them. There is
// nothing to embed or register:
//
//	type Classifier struct {
//		Hidden *nn.Linear
//		Out    *nn.Linear `nn:"head"`
//	}
//
//	func (m *Classifier) Forward(x *autograd.Var) *autograd.Var {
//		return m.Out.Forward(m.Hidden.Forward(x).ReLU())
//	}
//
// Its parameters are named by their path: hidden.weight, hidden.bias,
// head.weight and head.bias. A field's name is its `nn` tag, or else its Go name
// in snake case; the tag "-" leaves a field out. A parameter that stands in
// several fields is tied: it counts once, under its first name.
//
// Constructors record only shapes, since a model may be larger than memory.
// [Init] or [Load] then gives the values. Layers store their parameters as
// PyTorch's do, so files pass between the two.
package nn

import (
	"fmt"
	"reflect"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// Param is a weight of a module.
type Param = autograd.Param

// NewParam returns a float32 parameter of that shape, which has no values until [Init] or [Load].
func NewParam(initializer Initializer, shape ...int) *Param {
	return (*Param)(param.New(array.Float32, initializer.forShape("NewParam", shape), shape...))
}

// NewBuffer is [NewParam] for a value that is saved and loaded with the weights but never trained, such as a running
// mean or a fixed table. It gets no gradient, even after [Unfreeze], and optimizers pass over it.
func NewBuffer(initializer Initializer, shape ...int) *Param {
	return (*Param)(param.NewBuffer(array.Float32, initializer.forShape("NewBuffer", shape), shape...))
}

// forShape fails in op's name if the shape is impossible.
func (i Initializer) forShape(op string, shape []int) param.Initializer {
	if _, err := array.Count(shape); err != nil {
		tape.Fail(op, [][]int{shape}, "%v", err)
	}
	if i.fill == nil { // Init would take it for one from autograd.ParamOf.
		return Constant(0).fill
	}
	return i.fill
}

// Layer is a module with one input and one output.
type Layer interface {
	Forward(x *autograd.Var) *autograd.Var
}

// NamedParam is a parameter with its dotted name.
type NamedParam struct {
	Name string
	*Param
}

// Parameters lists a module's parameters and buffers in the order of its fields. It panics
// with a *tensor.OpError if two have one name, or one can be reached only through
// an unexported field; the functions that return errors return that.
func Parameters(module any) []NamedParam {
	tree, err := param.Walk(module)
	if err != nil {
		tape.Fail("Parameters", nil, "%v", err)
	}
	named := make([]NamedParam, len(tree.Params))
	for i, p := range tree.Params {
		named[i] = NamedParam{p.Name, (*Param)(p.Field)}
	}
	return named
}

// Count returns the number of weights in a module: the elements of its float parameters, without its buffers.
func Count(module any) int64 {
	var count int64
	for _, p := range Parameters(module) {
		if p.DType() != tensor.Int32 && !(*param.Param)(p.Param).Original().IsBuffer() {
			count += int64(p.Size())
		}
	}
	return count
}

// Freeze stops the training of a module, or of one parameter. Frozen weights
// cost no gradient work, and an optimizer makes no state for them. A frozen [BatchNorm] keeps its statistics too.
func Freeze(module any) { setFrozen(module, true) }

// Unfreeze undoes [Freeze].
func Unfreeze(module any) { setFrozen(module, false) }

func setFrozen(module any, frozen bool) {
	for _, p := range Parameters(module) {
		(*param.Param)(p.Param).Original().SetFrozen(frozen)
	}
}

// Trainable returns those of a module's parameters and buffers that are not frozen, under their names. That is a module too:
// give it to [Save], [Load] or package trainer to store just what training changes, such as an adapter.
func Trainable(module any) map[string]*Param {
	trainable := map[string]*Param{}
	for _, p := range Parameters(module) {
		if inner := (*param.Param)(p.Param).Original(); inner.Trainable() || inner.IsBuffer() && !inner.Frozen() {
			trainable[p.Name] = p.Param
		}
	}
	return trainable
}

// Replace offers replace each layer that a module holds in a field, slice or map of type [Layer], by its dotted name,
// and puts the result in its place; nil leaves it. Do so before making an optimizer or placing the module.
// After an error, the layers before it stay replaced.
func Replace(module any, replace func(name string, layer Layer) (Layer, error)) error {
	fields, err := param.Fields(module)
	if err != nil {
		return err
	}
	for _, field := range fields {
		layer, ok := field.Get().Interface().(Layer)
		if !ok || !reflect.TypeFor[Layer]().AssignableTo(field.Get().Type()) {
			continue
		}
		other, err := replace(field.Name, layer)
		if err != nil {
			return fmt.Errorf("%s: %w", field.Name, err)
		}
		if other != nil {
			field.Set(reflect.ValueOf(other))
		}
	}
	return nil
}

// Convert changes the element type of a module's float parameters, to
// tensor.Float64 for a gradient check and back. Gradients are lost, and
// an optimizer goes on with fresh state.
func Convert(module any, dtype tensor.DType) error {
	tree, err := param.Walk(module)
	if err != nil {
		return err
	}
	for _, p := range tree.Params {
		if !p.Param.DType().IsFloat() {
			continue
		}
		if err := p.Param.Convert(array.DType(dtype)); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
	}
	return nil
}
