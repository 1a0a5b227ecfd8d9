package gru

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/nn"
)

// Cell holds one GRU's weights, and takes single steps. Make one with [NewCell].
type Cell struct {
	InputWeight     *nn.Param // W: [3, I, H]
	RecurrentWeight *nn.Param // U: [3, H, H]
	Bias            *nn.Param // b: [3, H]
	RecurrentBias   *nn.Param // e: [3, H] with ResetAfter, and otherwise nil

	options Options
}

// NewCell returns a cell whose weights start, like PyTorch's, uniform within ±1/√width.
func NewCell(inputs, width int, options Options) (*Cell, error) {
	if err := checkLimits(limit{"input size", inputs, maxInputs}, limit{"width", width, maxWidth}); err != nil {
		return nil, err
	}
	if err := checkMatrix(3*width, max(inputs, width)); err != nil {
		return nil, err
	}
	if _, err := options.formulas(); err != nil {
		return nil, err
	}
	bound := 1 / math.Sqrt(float64(width))
	uniform := nn.Uniform(-bound, bound)
	c := &Cell{
		InputWeight:     nn.NewParam(uniform, 3, inputs, width),
		RecurrentWeight: nn.NewParam(uniform, 3, width, width),
		Bias:            nn.NewParam(uniform, 3, width),
		options:         options,
	}
	if options.ResetAfter {
		c.RecurrentBias = nn.NewParam(uniform, 3, width)
	}
	return c, nil
}

func checkMatrix(rows, cols int) error {
	if size := int64(rows) * int64(cols); size > math.MaxInt/8 {
		return fmt.Errorf("a matrix of %d weights is too large for a 32-bit program", size)
	}
	return nil
}

// Options returns the cell's settings, with the defaults filled in.
func (c *Cell) Options() Options { return c.options.withDefaults() }

// sizes returns I and H, once it has checked the fields, which a user may have replaced.
func (c *Cell) sizes() (inputs, width int, err error) {
	switch after := c.options.ResetAfter; {
	case c.InputWeight == nil || c.RecurrentWeight == nil || c.Bias == nil:
		return 0, 0, errors.New("InputWeight, RecurrentWeight and Bias must all be set")
	case after && c.RecurrentBias == nil:
		return 0, 0, errors.New("RecurrentBias is nil, and ResetAfter needs it")
	case !after && c.RecurrentBias != nil:
		return 0, 0, errors.New("RecurrentBias must be nil without ResetAfter")
	}
	shape := c.InputWeight.Shape()
	if len(shape) != 3 || shape[0] != 3 || min(shape[1], shape[2]) < 1 {
		return 0, 0, fmt.Errorf("InputWeight has the shape %v, and must have [3 inputs width], with sizes of at least 1", shape)
	}
	inputs, width = shape[1], shape[2]
	return inputs, width, cmp.Or(
		checkShape("RecurrentWeight", c.RecurrentWeight, 3, width, width),
		checkShape("Bias", c.Bias, 3, width),
		checkShape("RecurrentBias", c.RecurrentBias, 3, width))
}

func checkShape(name string, p *nn.Param, shape ...int) error {
	if p != nil && !slices.Equal(p.Shape(), shape) {
		return fmt.Errorf("%s has the shape %v, and must have %v", name, p.Shape(), shape)
	}
	return nil
}

// Step returns the state [B, H] that follows state [B, H] on reading x [B, I], under the attention
// scores [B]. A nil state means zeros, and nil scores mean none. When the inputs of all steps are known
// beforehand, a [Layer] is much faster.
func (c *Cell) Step(x, state, scores *autograd.Var) *autograd.Var {
	_, next := c.apply(x, Inputs{State: state, Scores: scores}, mode{oneStep: true, lastOnly: true})
	return next
}

// Inputs holds what a sequence may have besides its values. Each may be nil.
type Inputs struct {
	// State is the initial state, by default zeros: [B, H], or for a Stack [layers × directions, B, H].
	State *autograd.Var
	// Scores are the attention scores, [B, T] with the batch first. They are not clamped, and get a gradient.
	Scores *autograd.Var
	// Lengths is int32 [B], or [1] for all rows alike, from 0 to T. Past its length a row's state
	// stays as it is and its outputs are 0. Its inputs and scores there are never read.
	Lengths *autograd.Var
}

// Layer runs a cell over sequences. Make one with [NewLayer].
type Layer struct {
	Cell

	// Reverse reads each row from its last live step to its first. Outputs stay at their inputs' steps.
	Reverse bool
	// BatchFirst makes the inputs [B, T, I] and the outputs [B, T, H].
	BatchFirst bool
}

// NewLayer returns a layer around a [NewCell].
func NewLayer(inputs, width int, options Options) (*Layer, error) {
	cell, err := NewCell(inputs, width, options)
	if err != nil {
		return nil, err
	}
	return &Layer{Cell: *cell}, nil
}

// Forward maps x [T, B, I] to the state after each step, [T, B, H], starting from zeros.
func (l *Layer) Forward(x *autograd.Var) *autograd.Var {
	outputs, _ := l.Run(x, Inputs{})
	return outputs
}

// Run maps x [T, B, I] to the state after each step, [T, B, H], and the final state [B, H]: each
// row's after its last live step, or its initial one if its length is 0.
func (l *Layer) Run(x *autograd.Var, in Inputs) (outputs, final *autograd.Var) {
	return l.apply(x, in, mode{reverse: l.Reverse, batchFirst: l.BatchFirst})
}

// Last returns only the final state of [Layer.Run].
func (l *Layer) Last(x *autograd.Var, in Inputs) *autograd.Var {
	_, final := l.apply(x, in, mode{reverse: l.Reverse, batchFirst: l.BatchFirst, lastOnly: true})
	return final
}
