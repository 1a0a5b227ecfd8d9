package gru_test

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	numbers "github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func newModel(dropout float64) *gru.LanguageModel {
	model := must(gru.NewLanguageModel(gru.Config{Layers: 2, Width: 6, Vocab: 7, Dropout: dropout}))
	check(nn.Init(model, 1))
	return model
}

func someIDs(n int) []int32 {
	ids := make([]int32, n)
	for i := range ids {
		ids[i] = int32((i*i + i/3) % 7)
	}
	return ids
}

func TestDecoderEqualsWholePassAndSurvivesErrors(t *testing.T) {
	model, ids := newModel(0.5), someIDs(600)
	want := must(predict(func(tape *autograd.Tape) *autograd.Var { return model.Forward(tape.Input(tensor.New(ids, 1, -1))) }))
	decoder, done := model.NewDecoder(nil), 0
	for _, end := range []int{1, 2, 5, 519, 520} { // One stretch is longer than a pass takes.
		_, err := decoder.Next(t.Context(), nil)
		moduletest.WantError(t, err, "at least one id")
		if _, err := decoder.Next(t.Context(), append(someIDs(520), 7)); err == nil {
			t.Fatal("an id outside the vocabulary was accepted")
		}
		got := must(decoder.Next(t.Context(), ids[done:end]))
		wantClose(t, "the logits", tensor.New(got, 1, 1, 7), want.Slice(1, end-1, end), 1e-5)
		done = end
	}
}

func TestLossIsTheCrossEntropyOfForward(t *testing.T) {
	ids, targets := tensor.New(someIDs(12), 3, 4), tensor.New(append(someIDs(12)[1:], autograd.IgnoredTarget), 3, 4)
	a, b := newModel(0.2), newModel(0.2)
	got := differentiate(autograd.TapeOptions{}, a, func(tape *autograd.Tape) *autograd.Var { return a.Loss(tape.Input(ids), tape.Input(targets)) })
	want := differentiate(autograd.TapeOptions{}, b, func(tape *autograd.Tape) *autograd.Var {
		return b.Forward(tape.Input(ids)).CrossEntropy(tape.Input(targets))
	})
	if len(want) != 1+len(nn.Parameters(b)) {
		t.Errorf("only %d results", len(want))
	}
	wantResults(t, "Loss", got, want, 1e-6)
}

func TestACopiedDecoderGoesOnByItself(t *testing.T) {
	model := newModel(0)
	decoder := model.NewDecoder(nil)
	must(decoder.Next(t.Context(), []int32{1, 2}))
	copied := *decoder
	for id, d := range []*gru.Decoder{decoder, &copied} {
		want := must(model.NewDecoder(nil).Next(t.Context(), []int32{1, 2, int32(id)}))
		numbers.Close(t, "the logits", tensor.New(must(d.Next(t.Context(), []int32{int32(id)}))), tensor.New(want), 1e-6)
	}
}

// With a weight of zeros the logits are the bias, so a bias of log(1, 1, 1, 1, 1, 1, 2) gives class 6 a quarter.
func TestTheLossCountsABiasOnTheHead(t *testing.T) {
	model, ids := newModel(0), tensor.New([]int32{6}, 1, 1)
	check(model.Head.Weight.Set(tensor.Zeros(tensor.Float32, 7, 6)))
	model.Head.Bias = autograd.ParamOf(tensor.New([]float32{6: math.Ln2}))
	loss := must(predict(func(tape *autograd.Tape) *autograd.Var { return model.Loss(tape.Input(ids), tape.Input(ids)) }))
	numbers.Close(t, "the loss", loss, tensor.Scalar(math.Log(4)), 1e-6)
}
