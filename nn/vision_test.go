package nn_test

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/backendtest"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// convolutional is the model of testdata/make_vision.py.
func convolutional() nn.Sequential {
	plain, untracked, last := nn.NewBatchNorm(3), nn.NewBatchNorm(3), nn.NewBatchNorm(21)
	plain.Weight, plain.Bias, plain.Momentum = nil, nil, 0.3
	untracked.RunningMean, untracked.RunningVar, untracked.NumBatchesTracked = nil, nil, nil
	last.Epsilon = 0.01
	return nn.Sequential{
		nn.NewConv2d(2, 4, 3, 2, autograd.ConvOptions{Stride: []int{2}, Padding: []int{1}, Groups: 2}),
		nn.NewBatchNorm(4),
		nn.Func(func(x *autograd.Var) *autograd.Var { return x.Reshape(x.Dim(0), 4, -1) }),
		nn.NewConv1d(4, 3, 2, autograd.ConvOptions{Dilation: []int{2}}),
		plain, nn.Func((*autograd.Var).Tanh), untracked,
		nn.Func(func(x *autograd.Var) *autograd.Var { return x.Reshape(x.Dim(0), -1) }),
		last,
	}
}

func TestAConvolutionalModelTrainsAsInPyTorch(t *testing.T) {
	file := fixture.Load(t, "testdata/vision.safetensors")
	for _, on := range mt.Must(backendtest.All(cpu.Options{Threads: 1})) {
		for _, recompute := range []bool{false, true} {
			model, runtime := convolutional(), (*tensor.Runtime)(on.Runtime)
			mt.Set(t, model, mt.Under(file, "before/"))
			opt := mt.Must(optim.NewSGD(model, optim.SGDOptions{Rate: 0.1, WeightDecay: 0.1, Runtime: runtime}))
			tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Recompute: recompute})
			predict := func(model nn.Layer) *tensor.Tensor {
				return mt.Must(tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(mt.Row(file["images"], 0))) }))
			}
			for step := range 4 {
				if step == 3 {
					nn.Freeze(model[1].(*nn.BatchNorm).RunningMean)
				}
				mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
					return model.Forward(tape.Input(mt.Row(file["images"], step))).MeanSquaredError(tape.Input(file["targets"]))
				}))
				mt.OK(t, opt.Step())
				predict(model) // which moves the buffers to the back end, and must change none
			}
			mt.Close(t, on.Name, mt.Weights(model), mt.Under(file, "after/"), 1e-5)

			var saved bytes.Buffer
			loaded := convolutional()
			mt.OK(t, nn.Save(&saved, model))
			mt.OK(t, nn.Load(&saved, loaded))
			mt.Close(t, on.Name+", loaded", mt.Weights(loaded), mt.Weights(model), 0)
			fixture.Close(t, on.Name+", prediction", predict(loaded), file["predicted"], 1e-4)
		}
	}
}

func TestVisionLayersStartAsInPyTorch(t *testing.T) {
	model, want := convolutional(), mt.Under(fixture.Load(t, "testdata/vision.safetensors"), "before/")
	mt.OK(t, nn.Init(model, 1))
	for name, got := range mt.Weights(model) {
		if !strings.HasPrefix(name, "0.") && !strings.HasPrefix(name, "3.") {
			fixture.Close(t, name, got, want[name], 0)
		}
	}
	conv := nn.NewConv2d(12, 300, 2, 3, autograd.ConvOptions{Groups: 2})
	mt.OK(t, nn.Init(conv, 1))
	for name, got := range mt.Weights(conv) {
		values := tensor.Values[float64](got)
		if low, high := 6*slices.Min(values), 6*slices.Max(values); low < -1 || low > -0.9 || high < 0.9 || high > 1 {
			t.Errorf("%s is from %v to %v times PyTorch's bound", name, low, high)
		}
	}
	tape := newTape()
	for cause, groups := range map[string]int{"must divide": 4, "1 or more": -1} {
		_, err := tape.Predict(t.Context(), func() *autograd.Var {
			return nn.NewConv1d(6, 4, 1, autograd.ConvOptions{Groups: groups}).Forward(nil)
		})
		mt.WantError(t, err, "NewConv1d", cause)
	}
}

// normalizing returns a layer of one channel, and a training pass in which its input is 1 and then value.
func normalizing(t *testing.T) (*nn.BatchNorm, func(tape *autograd.Tape, value float32, then func(*autograd.Var) *autograd.Var) error) {
	layer := nn.NewBatchNorm(1)
	mt.OK(t, nn.Init(layer, 1))
	return layer, func(tape *autograd.Tape, value float32, then func(*autograd.Var) *autograd.Var) error {
		_, err := tape.Backward(t.Context(), func() *autograd.Var {
			return then(layer.Forward(tape.Input(tensor.New([]float32{1, value}, 2, 1)))).Sum()
		})
		return err
	}
}

func unchanged(x *autograd.Var) *autograd.Var { return x }

func wantStatistics(t *testing.T, what string, layer *nn.BatchNorm, mean, variance, batches float64) {
	t.Helper()
	for p, want := range map[*nn.Param]float64{layer.RunningMean: mean, layer.RunningVar: variance, layer.NumBatchesTracked: batches} {
		fixture.Close(t, what, mt.Must(p.Value()).Reshape(1), tensor.New([]float64{want}), 1e-6)
	}
}

func TestOnlyAGoodPassMovesTheStatistics(t *testing.T) {
	layer, pass := normalizing(t)
	tape := newTape()
	mt.WantError(t, pass(tape, 3, func(y *autograd.Var) *autograd.Var { return y.Reshape(7) }), "Reshape")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := tape.Backward(ctx, func() *autograd.Var {
		defer cancel() // between forward and backward
		return layer.Forward(tape.Input(tensor.New([]float32{1, 3}, 2, 1))).Sum()
	})
	mt.WantError(t, err, "canceled")
	for _, value := range []float64{math.NaN(), math.Inf(1), 1e30} {
		mt.OK(t, pass(tape, float32(value), unchanged))
	}
	wantStatistics(t, "after bad passes", layer, 0, 1, 0)

	mt.OK(t, pass(tape, 3, unchanged))
	wantStatistics(t, "after a good one", layer, 0.2, 1.1, 1)
	layer.Epsilon = 0 // so that the second use meets −1 and 1
	mt.OK(t, pass(tape, 3, func(y *autograd.Var) *autograd.Var {
		return y.Recompute(func(y *autograd.Var) *autograd.Var { return y.Recompute(layer.Forward) })
	}))
	wantStatistics(t, "used twice, and recomputed twice", layer, 0.342, 1.271, 3)

	layer.Epsilon = 0.1
	mt.OK(t, nn.Convert(layer, tensor.Float64))
	mt.OK(t, autograd.CheckGradients(t.Context(), func(tape *autograd.Tape) *autograd.Var {
		return layer.Forward(tape.Input(tensor.New([]float64{1, 3}, 2, 1)))
	}, layer.Weight))
	wantStatistics(t, "after checking gradients", layer, 0.342, 1.271, 3)
	mt.OK(t, nn.Init(layer, 1))
	wantStatistics(t, "started again", layer, 0, 1, 0)

	layer.RunningVar = nn.NewBuffer(nn.Constant(1), 1)
	mt.OK(t, nn.Convert(layer, tensor.Float32))
	mt.WantError(t, pass(tape, 3, unchanged), "no values")
}

func TestBuffersAreNeverTrained(t *testing.T) {
	model := &struct {
		Norm  *nn.BatchNorm
		Table *nn.Param
	}{nn.NewBatchNorm(1), nn.NewBuffer(nn.Constant(2), 2, 1)}
	mt.OK(t, nn.Init(model, 1))
	opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.1, WeightDecay: 0.5}))
	nn.Freeze(model)
	if len(nn.Trainable(model)) != 0 {
		t.Errorf("training changes %v of a frozen model", nn.Trainable(model))
	}
	nn.Unfreeze(model)
	tape := newTape()
	mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
		return model.Norm.Forward(tape.Use(model.Table)).Mul(tape.Use(model.Table)).Sum()
	}))
	if gradients := mt.Gradients(model); len(gradients) != 2 || nn.Count(model) != 2 || nn.Trainable(model)["norm.running_mean"] == nil {
		t.Errorf("%d weights have the gradients %v, and training changes %v", nn.Count(model), gradients, nn.Trainable(model))
	}
	mt.OK(t, opt.Step())
	fixture.Close(t, "the table", mt.Must(model.Table.Value()), tensor.New([]float32{2, 2}, 2, 1), 0)
	wantStatistics(t, "after a step", model.Norm, 0.2, 0.9, 1)
	var state bytes.Buffer
	if mt.OK(t, opt.Save(&state)); strings.Contains(state.String(), "table") || !strings.Contains(state.String(), "norm.bias") {
		t.Errorf("the optimizer's state is %q", state.String())
	}
}

func TestGoroutinesShareRunningStatistics(t *testing.T) {
	layer, pass := normalizing(t)
	const goroutines, passes = 4, 10
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			tape := newTape()
			for range passes {
				if err := pass(tape, 3, unchanged); err != nil {
					t.Error(err)
				}
				_, err := tape.Predict(t.Context(), func() *autograd.Var { return layer.Forward(tape.Input(tensor.New([]float32{1}, 1, 1))) })
				if err != nil {
					mt.WantError(t, err, "changed during the pass")
				}
			}
		})
	}
	group.Wait()
	left := math.Pow(0.9, goroutines*passes)
	wantStatistics(t, "after all passes", layer, 2-2*left, 2-left, goroutines*passes)
}
