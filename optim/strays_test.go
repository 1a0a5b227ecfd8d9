package optim_test

import (
	"reflect"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// unit returns the layer x·1, so that a chain of them on the input 1 gives each a gradient of 1.
func unit(t *testing.T) *nn.Linear {
	layer := &nn.Linear{Weight: nn.NewParam(nn.Constant(1), 1, 1)}
	mt.OK(t, nn.Init(layer, 1))
	return layer
}

func halfSteps(module any) *optim.Optimizer {
	return mt.Must(optim.NewSGD(module, optim.SGDOptions{Rate: 0.5}))
}

func backwardThrough(t *testing.T, layers ...nn.Layer) {
	tape := autograd.NewTape(autograd.TapeOptions{})
	mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
		return nn.Sequential(layers).Forward(tape.Input(tensor.New([]float32{1})))
	}))
}

func wantWeight(t *testing.T, p *nn.Param, want float64) {
	t.Helper()
	fixture.Close(t, "the weight", mt.Must(p.Value()).Reshape(), tensor.Scalar(want), 0)
}

func TestAParamHeldByValueIsTrained(t *testing.T) {
	var model struct {
		W     nn.Param
		Array [1]nn.Param
		nn.Param
	}
	held := []*nn.Param{&model.W, &model.Array[0], &model.Param}
	var layers []nn.Layer
	for _, p := range held { // *p = *nn.NewParam(…), which go vet forbids
		reflect.ValueOf(p).Elem().Set(reflect.ValueOf(nn.NewParam(nn.Constant(1), 1, 1)).Elem())
		layers = append(layers, &nn.Linear{Weight: p})
	}
	mt.OK(t, nn.Init(&model, 1))
	opt := halfSteps(&model)
	backwardThrough(t, layers...)
	mt.OK(t, opt.Step())
	for i, p := range nn.Parameters(&model) {
		if want := []string{"w", "array.0", "param"}[i]; p.Name != want || p.Param != held[i] {
			t.Errorf("parameter %d is %s, want the field %s", i, p.Name, want)
		}
		wantWeight(t, held[i], 0.5)
	}

	mt.WantError(t, nn.Init(new(struct{ W nn.Param }), 1), `"w"`, "nn.NewParam")
	hidden := &struct{ w []nn.Param }{model.Array[:]}
	mt.WantError(t, nn.Init(hidden, 1), "not exported")
}

func TestAWeightThatWouldNeverBeTrainedFailsTheStep(t *testing.T) {
	type net struct {
		Body, Head nn.Layer
		Apply      func(*autograd.Var) *autograd.Var
	}
	for want, build := range map[string]func(body, head *nn.Linear) (*optim.Optimizer, nn.Layer){
		"head.weight joined the module": func(body, head *nn.Linear) (*optim.Optimizer, nn.Layer) {
			m := &net{Body: body, Head: unit(t)}
			opt := halfSteps(m)
			m.Head = head
			return opt, head
		},
		"newer than the optimizer": func(body, _ *nn.Linear) (*optim.Optimizer, nn.Layer) {
			return halfSteps(nn.Sequential{body}), unit(t)
		},
		"hidden in an nn.Func": func(body, head *nn.Linear) (*optim.Optimizer, nn.Layer) {
			return halfSteps(nn.Sequential{body, nn.Func(head.Forward)}), nn.Func(head.Forward)
		},
		"hidden behind apply": func(body, head *nn.Linear) (*optim.Optimizer, nn.Layer) {
			return halfSteps(&net{Body: body, Apply: head.Forward}), head
		},
		"hidden behind extra": func(body, head *nn.Linear) (*optim.Optimizer, nn.Layer) {
			return halfSteps(&struct {
				Body  nn.Layer
				extra any
			}{body, head}), head
		},
	} {
		body := unit(t)
		opt, head := build(body, unit(t))
		backwardThrough(t, body, head)
		backwardThrough(t, body)
		mt.WantError(t, opt.Step(), want, "never be trained")
		wantWeight(t, body.Weight, 1)
	}
}

func TestGradientsThatAreMeantToGoUnusedPass(t *testing.T) {
	for name, other := range map[string]func(*nn.Linear) nn.Layer{
		"the rest of the model": func(l *nn.Linear) nn.Layer { return l },
		"another optimizer's":   func(l *nn.Linear) nn.Layer { halfSteps(l); return nn.Func(l.Forward) },
		"frozen":                func(l *nn.Linear) nn.Layer { nn.Freeze(l); return nn.Func(l.Forward) },
		"an input": func(*nn.Linear) nn.Layer {
			return &nn.Linear{Weight: autograd.ParamOf(tensor.New([]float32{1}, 1, 1))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			body, last := unit(t), unit(t)
			head := nn.Sequential{nn.Func((*autograd.Var).ReLU), nn.Func(last.Forward)}
			opt := halfSteps([]any{head, last})
			backwardThrough(t, other(body), head)
			mt.OK(t, opt.Step())
			wantWeight(t, last.Weight, 0.5)
			wantWeight(t, body.Weight, 1)
		})
	}
}

func TestAStepDuringABackwardFailsAndLosesNothing(t *testing.T) {
	layer := unit(t)
	opt := halfSteps(layer)
	backwardThrough(t, layer)
	backwardThrough(t, layer, nn.Func(func(x *autograd.Var) *autograd.Var {
		mt.WantError(t, opt.Step(), "weight is in use by a Backward")
		return x
	}))
	mt.OK(t, opt.Step())
	wantWeight(t, layer.Weight, 0)
}

func TestANewTapeForEachStepDrawsThatStepsMasks(t *testing.T) {
	train := func(tapeFor func() *autograd.Tape) *tensor.Tensor {
		p := autograd.ParamOf(tensor.Zeros(tensor.Float32, 1, 64))
		opt := halfSteps(p)
		for range 3 {
			tape := tapeFor()
			mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return tape.Use(p).Dropout(0.5).Sum() }))
			mt.OK(t, opt.Step())
		}
		return mt.Must(p.Value())
	}
	fresh := func() *autograd.Tape { return autograd.NewTape(autograd.TapeOptions{}) }
	kept := fresh()
	fixture.Close(t, "the weights", train(fresh), train(func() *autograd.Tape { return kept }), 0)
}
