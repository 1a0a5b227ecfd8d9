package gru_test

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func newStack(options gru.StackOptions) *gru.Stack {
	stack := must(gru.NewStack(2, 2, options))
	check(nn.Init(stack, 1))
	return stack
}

func TestAttentionStackMatchesFiniteDifferences(t *testing.T) {
	stack := newStack(gru.StackOptions{Layers: 2, Bidirectional: true, BatchFirst: true})
	x, state, scores := autograd.ParamOf(random(1, 3, 4, 2)), autograd.ParamOf(random(2, 4, 3, 2)), autograd.ParamOf(random(3, 3, 4))
	check(nn.Convert([]any{stack, x, state, scores}, tensor.Float64))
	err := autograd.CheckGradients(t.Context(), func(tape *autograd.Tape) *autograd.Var {
		return stack.Last(tape.Use(x), gru.Inputs{State: tape.Use(state), Scores: tape.Use(scores), Lengths: tape.Input(tensor.New([]int32{3, 0, 4}))})
	}, x, state, scores, stack.Reversed[0].RecurrentWeight)
	if err != nil {
		t.Error(err)
	}
}

func TestStackDropoutFollowsTheBatchRow(t *testing.T) {
	x := random(1, 5, 4, 2)
	run := func(rate float64, firstRow int) *tensor.Tensor {
		stack, tape := newStack(gru.StackOptions{Layers: 2, Dropout: rate}), autograd.NewTape(autograd.TapeOptions{})
		tape.Seek(0, firstRow)
		var last *tensor.Tensor
		must(tape.Backward(t.Context(), func() *autograd.Var {
			y := stack.Forward(tape.Input(x.Slice(1, firstRow, 4)))
			last = y.Tensor().Slice(1, 3-firstRow, 4-firstRow)
			return y.Sum()
		}))
		return last
	}
	wantClose(t, "the last row alone", run(0.5, 3), run(0.5, 0), 1e-6)
	if run(0.5, 0).At(4, 0, 0) == run(0, 0).At(4, 0, 0) {
		t.Error("nothing was dropped")
	}
}

func TestRecomputingChangesNoBit(t *testing.T) {
	run := func(recompute bool) results {
		stack := newStack(gru.StackOptions{Layers: 3, Bidirectional: true, Dropout: 0.3})
		return differentiate(autograd.TapeOptions{Recompute: recompute}, stack, func(tape *autograd.Tape) *autograd.Var {
			return stack.Forward(tape.Input(random(1, 5, 4, 2)))
		})
	}
	wantResults(t, "recomputed", run(true), run(false), 0)
}

func TestStackChecksItsStateAndLayers(t *testing.T) {
	stack := newStack(gru.StackOptions{Layers: 2, Bidirectional: true})
	run := func(tape *autograd.Tape) *autograd.Var {
		return stack.Last(tape.Input(random(1, 5, 3, 2)), gru.Inputs{State: tape.Input(random(1, 2, 3, 2))})
	}
	_, err := predict(run)
	moduletest.WantError(t, err, "must have the shape [4 batch width]")
	stack.Reversed = stack.Reversed[:1]
	_, err = predict(run)
	moduletest.WantError(t, err, "2 layers and 1 reversed")
}
