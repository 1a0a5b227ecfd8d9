package nn_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

type languageModel struct {
	Embed *nn.Embedding
	Norm  *nn.LayerNorm
	Head  *nn.Linear
}

func newLanguageModel(tied bool) *languageModel {
	m := &languageModel{nn.NewEmbedding(5, 3), nn.NewLayerNorm(3), nn.NewLinear(3, 5)}
	if tied {
		m.Head.Weight = m.Embed.Weight
	}
	return m
}

func initialized[M any](t *testing.T, module M, seed uint64) M {
	mt.OK(t, nn.Init(module, seed))
	return module
}

func (m *languageModel) backward(t *testing.T, tape *autograd.Tape) error {
	_, err := tape.Backward(t.Context(), func() *autograd.Var {
		ids, targets := tape.Input(tensor.New([]int32{0, 4, 4, 2})), tape.Input(tensor.New([]int32{4, 4, 2, 1}))
		return m.Head.Forward(m.Norm.Forward(m.Embed.Forward(ids))).CrossEntropy(targets)
	})
	return err
}

func TestATiedWeightCountsOnceAndSumsItsGradients(t *testing.T) {
	tied, untied := initialized(t, newLanguageModel(true), 1), initialized(t, newLanguageModel(false), 1)
	var names []string
	for _, p := range nn.Parameters(tied) {
		names = append(names, p.Name)
	}
	if !slices.Equal(names, []string{"embed.weight", "norm.weight", "norm.bias", "head.bias"}) || nn.Count(tied) != 26 || nn.Count(untied) != 41 {
		t.Errorf("the names are %v, with %d weights tied and %d untied", names, nn.Count(tied), nn.Count(untied))
	}

	mt.OK(t, untied.Head.Weight.Set(mt.Must(tied.Embed.Weight.Value())))
	mt.OK(t, errors.Join(tied.backward(t, newTape()), untied.backward(t, newTape())))
	sum := tensor.Values[float64](mt.Must(untied.Embed.Weight.Grad()))
	for i, g := range tensor.Values[float64](mt.Must(untied.Head.Weight.Grad())) {
		sum[i] += g
	}
	fixture.Close(t, "the tied gradient", mt.Must(tied.Embed.Weight.Grad()), tensor.New(sum, 5, 3), 1e-6)
}

func TestFrozenWeightsCostNoGradientWork(t *testing.T) {
	backward := func(freeze func(*languageModel)) (gradients fixture.File, calls map[string]int, flops float64) {
		m := initialized(t, newLanguageModel(false), 1)
		freeze(m)
		profile := autograd.NewProfile(autograd.ProfileOptions{})
		mt.OK(t, m.backward(t, autograd.NewTape(autograd.TapeOptions{Profile: profile})))
		calls = map[string]int{}
		for _, row := range profile.ByOperation(autograd.Backward) {
			calls[row.Name] = row.Calls
			if row.Name == "Linear" {
				flops = row.FLOPs
			}
		}
		return mt.Gradients(m), calls, flops
	}
	want, allCalls, allFlops := backward(func(m *languageModel) { nn.Freeze(m); nn.Unfreeze(m) })
	got, calls, flops := backward(func(m *languageModel) { nn.Freeze(m.Embed); nn.Freeze(m.Head.Weight) })
	if len(want) != 5 || allCalls["Embedding"] != 1 || calls["Embedding"] != 0 || flops == 0 || flops != allFlops/2 {
		t.Errorf("backward ran %v with %v operations in Linear, and unfrozen %v with %v", calls, flops, allCalls, allFlops)
	}
	delete(want, "embed.weight")
	delete(want, "head.weight")
	mt.Close(t, "gradient", got, want, 0)

	m := initialized(t, newLanguageModel(true), 1)
	mt.OK(t, m.backward(t, newTape()))
	nn.Freeze(m)
	if len(mt.Gradients(m)) > 0 {
		t.Error("freezing kept gradients")
	}
	mt.WantError(t, m.backward(t, newTape()), "no trainable parameter")
}

func TestFaultyConstructionPanicsWithAnOpError(t *testing.T) {
	for want, construct := range map[string]func(){
		"NewParam":           func() { nn.NewLinear(-1, 2) },
		"heads don't divide": func() { nn.NewMultiHeadAttention(10, 3) },
		"not exported":       func() { nn.Count(&struct{ inner *nn.Linear }{nn.NewLinear(1, 1)}) },
	} {
		func() {
			defer func() { mt.WantError(t, recover().(*tensor.OpError), want) }()
			construct()
		}()
	}
}
