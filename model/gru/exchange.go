package gru

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// Format is another library's layout of one cell's weights.
type Format string

// The formats, with the names and shapes of their tensors.
const (
	// PyTorch is torch.nn.GRUCell, or one layer of torch.nn.GRU without its suffix: weight_ih [3H, I],
	// weight_hh [3H, H], bias_ih [3H] and bias_hh [3H]. It has only ResetAfter and the default activations.
	PyTorch Format = "PyTorch"
	// Keras has kernel [I, 3H], recurrent_kernel [H, 3H] and bias, which is [2, 3H] with ResetAfter and else [3H].
	Keras Format = "Keras"
	// ONNX has W [1, 3H, I], R [1, 3H, H] and B [1, 6H]. Its linear_before_reset=1 is ResetAfter.
	ONNX Format = "ONNX"
)

// The places of a cell's parameters in [Cell.params].
const (
	paramW = iota
	paramU
	paramBias
	paramRecurrentBias
)

func (c *Cell) params() [4]*nn.Param {
	return [...]*nn.Param{c.InputWeight, c.RecurrentWeight, c.Bias, c.RecurrentBias}
}

// A foreign tensor holds one parameter, or both biases, one after the other.
type foreign struct {
	name   string
	shape  []int
	params []int
}

func (f foreign) isBias() bool { return f.params[0] >= paramBias }

// A layout describes a format for one cell.
type layout struct {
	tensors    []foreign
	order      string
	transposed bool // matrices are [3H, depth], and not [depth, 3H]

	width    int
	ownOrder string
}

func (c *Cell) layout(format Format) (layout, error) {
	inputs, width, err := c.sizes()
	if err != nil {
		return layout{}, err
	}
	o, wide := c.Options(), 3*width
	w, u, biases := []int{paramW}, []int{paramU}, []int{paramBias, paramRecurrentBias}
	l := layout{width: width, ownOrder: o.Order, order: "zrc", transposed: format != Keras}
	switch format {
	case PyTorch:
		if !o.ResetAfter || o.Gate != Sigmoid || o.Candidate != Tanh {
			return l, fmt.Errorf("PyTorch's GRU has ResetAfter, sigmoid gates and a tanh candidate, and this cell has %+v", o)
		}
		l.order, l.tensors = "rzc", []foreign{
			{"weight_ih", []int{wide, inputs}, w}, {"weight_hh", []int{wide, width}, u},
			{"bias_ih", []int{wide}, biases[:1]}, {"bias_hh", []int{wide}, biases[1:]},
		}
	case Keras:
		bias := foreign{"bias", []int{2, wide}, biases}
		if !o.ResetAfter {
			bias = foreign{"bias", []int{wide}, biases[:1]}
		}
		l.tensors = []foreign{{"kernel", []int{inputs, wide}, w}, {"recurrent_kernel", []int{width, wide}, u}, bias}
	case ONNX:
		l.tensors = []foreign{{"W", []int{1, wide, inputs}, w}, {"R", []int{1, wide, width}, u}, {"B", []int{1, 2 * wide}, biases}}
	default:
		return l, fmt.Errorf("the format is %q, and must be %s, %s or %s", format, PyTorch, Keras, ONNX)
	}
	return l, nil
}

// pair calls fn with the position of each of a parameter's n values, in the cell and in the format.
func (l layout) pair(n int, fn func(ours, theirs int)) {
	depth := n / (3 * l.width)
	for own := range 3 {
		first := strings.IndexByte(l.order, l.ownOrder[own]) * l.width
		for i := range depth {
			for j := range l.width {
				theirs := i*3*l.width + first + j
				if l.transposed {
					theirs = (first+j)*depth + i
				}
				fn((own*depth+i)*l.width+j, theirs)
			}
		}
	}
}

// check reports tensors that don't suit the layout. Biases may be missing, if all are.
func (l layout) check(shapes map[string][]int) error {
	var names []string
	hasBias := slices.ContainsFunc(l.tensors, func(f foreign) bool { _, there := shapes[f.name]; return there && f.isBias() })
	for _, f := range l.tensors {
		names = append(names, f.name)
		switch shape, there := shapes[f.name]; {
		case !there && (hasBias || !f.isBias()):
			return fmt.Errorf("%s is missing, and must have the shape %v", f.name, f.shape)
		case there && !slices.Equal(shape, f.shape):
			return fmt.Errorf("%s has the shape %v, and must have %v", f.name, shape, f.shape)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%.80q is not one of %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// Export returns the weights under the format's names, in its layout. For a cell placed on replicas it is collective.
func (c *Cell) Export(format Format) (map[string]*tensor.Tensor, error) {
	l, err := c.layout(format)
	if err != nil {
		return nil, err
	}
	tensors := map[string]*tensor.Tensor{}
	for _, f := range l.tensors {
		n := c.params()[f.params[0]].Size()
		all := make([]float64, len(f.params)*n)
		for part, index := range f.params {
			p := c.params()[index]
			if p == nil { // Reset-before's recurrent bias counts as 0.
				continue
			}
			value, err := p.Value()
			if err != nil {
				return nil, err
			}
			values := tensor.Values[float64](value)
			l.pair(n, func(ours, theirs int) { all[part*n+theirs] = values[ours] })
		}
		tensors[f.name] = tensor.New(all, f.shape...).Convert(c.InputWeight.DType())
	}
	return tensors, nil
}

// Import sets the weights from tensors with the format's names and layout. Without any bias tensor the
// biases become 0. The cell's Options must match the source's settings, which the tensors don't record.
// If a name or a shape is wrong, the cell is unchanged.
func (c *Cell) Import(format Format, tensors map[string]*tensor.Tensor) error {
	l, err := c.layout(format)
	if err != nil {
		return err
	}
	shapes := map[string][]int{}
	for name, t := range tensors {
		if t != nil {
			shapes[name] = t.Shape()
		}
	}
	if err := l.check(shapes); err != nil {
		return fmt.Errorf("weights from %s, for a cell with ResetAfter %t: %w", format, c.options.ResetAfter, err)
	}
	for _, f := range l.tensors {
		if err := c.importOne(l, f, tensors[f.name]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cell) importOne(l layout, f foreign, t *tensor.Tensor) error {
	if t == nil {
		t = tensor.Zeros(tensor.Float64, f.shape...)
	}
	all, params := tensor.Values[float64](t), f.params
	n := len(all) / len(params)
	if len(params) == 2 && c.RecurrentBias == nil { // Under reset-before, ONNX's two biases simply add.
		for i := range n {
			all[i] += all[n+i]
		}
		params = params[:1]
	}
	values := make([]float64, n)
	for part, index := range params {
		l.pair(n, func(ours, theirs int) { values[ours] = all[part*n+theirs] })
		p := c.params()[index]
		if err := p.Set(tensor.New(values, p.Shape()...)); err != nil {
			return err
		}
	}
	return nil
}
