package gru

import (
	"cmp"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// StackOptions configures a Stack. The zero value is a single layer in one direction.
type StackOptions struct {
	Cell          Options
	Layers        int     // 0 means 1
	Bidirectional bool    // each layer also reads in reverse, with weights of its own
	BatchFirst    bool    // see [Layer]
	Dropout       float64 // between layers, in training
}

// Stack is layers that feed each other, as in torch.nn.GRU. Make one with [NewStack] or [LoadPyTorch].
//
// D below is the number of directions. With two, a layer's output is the forward one's followed by
// the reversed one's, and its two states lie in that order too. Scores and lengths apply to every layer.
type Stack struct {
	Layers   []*Layer
	Reversed []*Layer // the second direction of each layer, or none
	Dropout  float64
}

// NewStack returns layers of one width, the first of which reads inputs values a step.
func NewStack(inputs, width int, options StackOptions) (*Stack, error) {
	layers := cmp.Or(options.Layers, 1)
	if err := cmp.Or(checkLimits(limit{"number of layers", layers, maxLayers}), checkDropout(options.Dropout)); err != nil {
		return nil, err
	}
	s, directions := &Stack{Dropout: options.Dropout}, 1
	if options.Bidirectional {
		directions = 2
	}
	for range layers {
		for direction, list := range []*[]*Layer{&s.Layers, &s.Reversed}[:directions] {
			cell, err := NewCell(inputs, width, options.Cell)
			if err != nil {
				return nil, err
			}
			*list = append(*list, &Layer{Cell: *cell, Reverse: direction == 1, BatchFirst: options.BatchFirst})
		}
		inputs = directions * width
	}
	return s, nil
}

func checkDropout(rate float64) error {
	if !(rate >= 0 && rate < 1) {
		return fmt.Errorf("the dropout rate is %v, and must be at least 0 and below 1", rate)
	}
	return nil
}

// Forward maps x [T, B, I] to the top layer's outputs [T, B, D·H], starting from zeros.
// Each layer is a block: see [autograd.Var.Scope].
func (s *Stack) Forward(x *autograd.Var) *autograd.Var {
	s.check(Inputs{})
	for level, layer := range s.Layers {
		x = x.Scope(layer, func(x *autograd.Var) *autograd.Var {
			outputs, _ := s.runLevel(level, x, Inputs{}, false)
			return outputs
		})
	}
	return x
}

// Run maps x [T, B, I] to the top layer's outputs [T, B, D·H] and all the final states, [layers × D, B, H].
func (s *Stack) Run(x *autograd.Var, in Inputs) (outputs, final *autograd.Var) {
	return s.run(x, in, false)
}

// Last returns only the final states of [Stack.Run].
func (s *Stack) Last(x *autograd.Var, in Inputs) *autograd.Var {
	_, final := s.run(x, in, true)
	return final
}

func (s *Stack) run(x *autograd.Var, in Inputs, lastOnly bool) (outputs, final *autograd.Var) {
	s.check(in)
	var all, finals []*autograd.Var
	for level := range s.Layers {
		x, finals = s.runLevel(level, x, in, lastOnly && level == len(s.Layers)-1)
		all = append(all, finals...)
	}
	return x, autograd.Stack(0, all...)
}

func (s *Stack) check(in Inputs) {
	if err := s.checkLayers(); err != nil {
		tape.Fail(opName, nil, "%v", err)
	}
	if in.State == nil {
		return
	}
	if shape, states := in.State.Shape(), len(s.Layers)+len(s.Reversed); len(shape) != 3 || shape[0] != states {
		tape.Fail(opName, [][]int{shape}, "the stack's initial state must have the shape [%d batch width]", states)
	}
}

func (s *Stack) checkLayers() error {
	if len(s.Layers) == 0 || len(s.Reversed) != 0 && len(s.Reversed) != len(s.Layers) {
		return fmt.Errorf("the stack has %d layers and %d reversed ones: it needs at least one, and none or as many reversed", len(s.Layers), len(s.Reversed))
	}
	return nil
}

// directions returns the one or two layers of a level.
func (s *Stack) directions(level int) []*Layer {
	if len(s.Reversed) == 0 {
		return s.Layers[level : level+1]
	}
	return []*Layer{s.Layers[level], s.Reversed[level]}
}

func (s *Stack) runLevel(level int, x *autograd.Var, in Inputs, lastOnly bool) (*autograd.Var, []*autograd.Var) {
	layers := s.directions(level)
	switch {
	case level == 0 || s.Dropout == 0:
	case layers[0].BatchFirst:
		x = x.Dropout(s.Dropout)
	default: // Dropout keys its masks on the first axis, which must be the batch.
		x = x.Transpose(0, 1).Dropout(s.Dropout).Transpose(0, 1)
	}
	outputs, finals := make([]*autograd.Var, len(layers)), make([]*autograd.Var, len(layers))
	for direction, layer := range layers {
		own := in
		if at := level*len(layers) + direction; in.State != nil {
			own.State = in.State.Slice(0, at, at+1).Squeeze(0)
		}
		if lastOnly {
			finals[direction] = layer.Last(x, own)
		} else {
			outputs[direction], finals[direction] = layer.Run(x, own)
		}
	}
	if lastOnly || len(layers) == 1 {
		return outputs[0], finals
	}
	return autograd.Concat(2, outputs...), finals
}
