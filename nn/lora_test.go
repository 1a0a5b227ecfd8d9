package nn_test

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// adaptable holds its layers in each way that can be replaced, one of them twice, and a head that can't be.
type adaptable struct {
	First, Again nn.Layer
	Stack        nn.Sequential
	Named        map[string]nn.Layer
	Head         *nn.Linear
}

func newAdaptable(t *testing.T) *adaptable {
	first := nn.NewLinear(4, 4)
	m := &adaptable{
		First: first, Again: first, Stack: nn.Sequential{nn.NewLinear(4, 5), nn.Func((*autograd.Var).Tanh)},
		Named: map[string]nn.Layer{"mix": nn.NewLinear(5, 3)}, Head: nn.NewLinear(3, 2),
	}
	mt.OK(t, nn.Init(m, 1))
	return m
}

func (m *adaptable) forward(tape *autograd.Tape) *autograd.Var {
	x := tape.Input(tensor.New([]float32{1, -2, 3, 0.5, 0, 1, -1, 2}, 2, 4))
	return m.Head.Forward(m.Named["mix"].Forward(m.Stack.Forward(m.Again.Forward(m.First.Forward(x)))))
}

func (m *adaptable) output(t *testing.T) *tensor.Tensor {
	tape := autograd.NewTape(autograd.TapeOptions{})
	return mt.Must(tape.Predict(t.Context(), func() *autograd.Var { return m.forward(tape) }))
}

func TestLoRATrainsOnlyItselfAndMerges(t *testing.T) {
	m, options := newAdaptable(t), nn.LoRAOptions{Rank: 2, Alpha: 7}
	before, base := m.output(t), mt.Weights(m)
	mt.OK(t, errors.Join(nn.AddLoRA(m, options), nn.Init(m, 2)))
	fixture.Close(t, "with a new adapter", m.output(t), before, 0)
	want := []string{
		"first.lora_A.weight", "first.lora_B.weight", "named.mix.lora_A.weight", "named.mix.lora_B.weight",
		"stack.0.lora_A.weight", "stack.0.lora_B.weight",
	}
	if got := slices.Sorted(maps.Keys(nn.Trainable(m))); !slices.Equal(got, want) || m.First != m.Again || m.First.(*nn.LoRA).Scale != 3.5 {
		t.Fatalf("it trains %v", got)
	}

	opt, tape := mt.Must(optim.NewAdamW(m, optim.AdamWOptions{Rate: 0.05, WeightDecay: 0.1})), autograd.NewTape(autograd.TapeOptions{})
	for range 3 {
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return m.forward(tape).CrossEntropy(tape.Input(tensor.New([]int32{0, 1}))) }))
		mt.OK(t, opt.Step())
	}
	trained, now := m.output(t), mt.Weights(m)
	if fixture.Compare(trained, before, 0.01) == nil {
		t.Error("training changed nothing")
	}
	for name, value := range base {
		fixture.Close(t, name, now[name], value, 0)
	}

	var file bytes.Buffer
	other := newAdaptable(t)
	mt.OK(t, errors.Join(nn.Save(&file, nn.Trainable(m)), nn.AddLoRA(other, options), nn.Load(&file, nn.Trainable(other))))
	fixture.Close(t, "with the saved adapter", other.output(t), trained, 0)
	mt.OK(t, nn.MergeLoRA(other))
	fixture.Close(t, "merged", other.output(t), trained, 1e-6)
	if got := nn.Trainable(other); len(got) != len(base) || other.First != other.Again {
		t.Errorf("the merged module trains %v", got)
	}
}

func TestLoRATargets(t *testing.T) {
	m := newAdaptable(t)
	mt.OK(t, nn.AddLoRA(m, nn.LoRAOptions{Rank: 1, Targets: []string{"mix", "stack.0"}}))
	if got := nn.Trainable(m); len(got) != 4 || got["named.mix.lora_A.weight"] == nil || m.Stack[0].(*nn.LoRA).Scale != 2 {
		t.Errorf("it trains %v", got)
	}
	mt.WantError(t, nn.AddLoRA(m, nn.LoRAOptions{Rank: 1}), "stack.0", "adapter already")
	mt.WantError(t, nn.AddLoRA(nn.NewLinear(2, 2), nn.LoRAOptions{Rank: 1}), "nn.Layer")

	for want, options := range map[string]nn.LoRAOptions{
		"rank":                     {},
		"alpha":                    {Rank: 1, Alpha: -1},
		`"ix": choose from 0, aga`: {Rank: 1, Targets: []string{"first", "ix"}},
		"head can't take":          {Rank: 1, Targets: []string{"head"}},
	} {
		m := newAdaptable(t)
		mt.WantError(t, nn.AddLoRA(m, options), want)
		if len(nn.Trainable(m)) != 8 {
			t.Errorf("%s: the module has changed", want)
		}
	}
}
