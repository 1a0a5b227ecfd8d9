package gpt2_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// cases are those of testdata/make.py.
var cases = map[string]func(*gpt2.Config){
	"plain":              func(c *gpt2.Config) { *c = gpt2.Config{Layers: 3, Heads: 3, Width: 15, Vocab: 37, Context: 11} },
	"one_token":          func(c *gpt2.Config) { c.Layers = 1 },
	"long":               func(c *gpt2.Config) { c.Layers, c.Width, c.Vocab, c.Context = 1, 6, 5, 301 },
	"mlp_width":          func(c *gpt2.Config) { c.MLPWidth = 13 },
	"epsilon":            func(c *gpt2.Config) { c.Epsilon = 0.05 },
	"exact_gelu":         func(c *gpt2.Config) { c.ExactGELU = true },
	"unscaled_attention": func(c *gpt2.Config) { c.UnscaledAttention = true },
	"scale_by_layer":     func(c *gpt2.Config) { c.ScaleByLayer = true },
	"untied_head":        func(c *gpt2.Config) { c.UntiedHead = true },
}

// reference returns one case's model, and its part of the fixture. The changes apply after the case's own.
func reference(t *testing.T, name string, changes ...func(*gpt2.Config)) (*gpt2.Model, fixture.File) {
	config := gpt2.Config{Layers: 2, Heads: 2, Width: 10, Vocab: 23, Context: 9}
	for _, change := range slices.Insert(changes, 0, cases[name]) {
		change(&config)
	}
	model, file := mt.Must(gpt2.New(config)), mt.Under(fixture.Load(t, "testdata/transformers.safetensors"), name+"/")
	mt.Set(t, model, mt.Under(file, "weight/"))
	return model, file
}

func initialized(t testing.TB, config gpt2.Config) *gpt2.Model {
	model := mt.Must(gpt2.New(config))
	mt.OK(t, nn.Init(model, 1))
	return model
}

func newTape() *autograd.Tape { return autograd.NewTape(autograd.TapeOptions{}) }

func randomIDs(seed uint64, vocab, rows, length int) *tensor.Tensor {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]int32, rows*length)
	for i := range ids {
		ids[i] = random.Int32N(int32(vocab))
	}
	return tensor.New(ids, rows, length)
}

func predict(t testing.TB, tape *autograd.Tape, model *gpt2.Model, ids *tensor.Tensor) (*tensor.Tensor, error) {
	return tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(ids)) })
}

func backward(t testing.TB, tape *autograd.Tape, model *gpt2.Model, ids, targets *tensor.Tensor) (float64, error) {
	return tape.Backward(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(ids), tape.Input(targets)) })
}

func TestMatchesTransformers(t *testing.T) {
	for name := range cases {
		for _, kernel := range []string{"", "portable"} {
			t.Run(name+"/"+kernel, func(t *testing.T) {
				model, want := reference(t, name)
				tape := autograd.NewTape(autograd.TapeOptions{Runtime: mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: kernel}))})
				fixture.Close(t, "logits", mt.Must(predict(t, tape, model, want["ids"])), want["logits"], 1e-5)
				loss := mt.Must(backward(t, tape, model, want["ids"], want["targets"]))
				fixture.Close(t, "loss", tensor.Scalar(loss), want["loss"], 1e-6)
				mt.Close(t, "gradient", mt.Gradients(model), mt.Under(want, "grad/"), 1e-5)
			})
		}
	}
}

// A switch that the tolerance couldn't see would be untested.
func TestTheFixturesShowEachSwitch(t *testing.T) {
	for _, name := range []string{"epsilon", "exact_gelu", "unscaled_attention", "scale_by_layer", "untied_head"} {
		model, want := reference(t, name, func(c *gpt2.Config) {
			*c = gpt2.Config{Layers: c.Layers, Heads: c.Heads, Width: c.Width, Vocab: c.Vocab, Context: c.Context}
		})
		if fixture.Compare(mt.Must(predict(t, newTape(), model, want["ids"])), want["logits"], 5e-5) == nil {
			t.Errorf("%s makes no difference", name)
		}
	}
}

func TestTwentyStepsMatchTransformers(t *testing.T) {
	model, _ := reference(t, "plain")
	want, tape := mt.Under(fixture.Load(t, "testdata/transformers.safetensors"), "train/"), newTape()
	opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-2, Betas: [2]float64{0.9, 0.95}, WeightDecay: 0.1, MaxNorm: 1}))
	var losses, norms []float64
	for step := range 20 {
		losses = append(losses, mt.Must(backward(t, tape, model, mt.Row(want["ids"], step), mt.Row(want["targets"], step))))
		mt.OK(t, opt.Step())
		norms = append(norms, opt.GradNorm())
	}
	fixture.Close(t, "losses", tensor.New(losses), want["losses"], 1e-5)
	fixture.Close(t, "norms", tensor.New(norms), want["norms"], 1e-5)
	mt.Close(t, "weight", withoutKeyBias(mt.Weights(model)), withoutKeyBias(mt.Under(want, "end/")), 1e-5)
}

// The key bias's true gradient is zero, so AdamW moves it by the sign of rounding noise.
func withoutKeyBias(weights fixture.File) fixture.File {
	for name, bias := range weights {
		if strings.HasSuffix(name, "c_attn.bias") {
			weights[name] = tensor.New(slices.Delete(tensor.Values[float32](bias), bias.Size()/3, 2*bias.Size()/3))
		}
	}
	return weights
}

func TestTheSameBitsOnAnyThreadsAndWhenRecomputing(t *testing.T) {
	config := gpt2.Config{Layers: 2, Heads: 3, Width: 66, Vocab: 301, Context: 70, Dropout: 0.1} // large enough to be cut into tasks
	train := func(threads int, options autograd.TapeOptions) fixture.File {
		options.Runtime = mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Threads: threads}))
		model, tape := initialized(t, config), autograd.NewTape(options)
		opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-2, MaxNorm: 1, Runtime: options.Runtime}))
		var losses []float64
		for step, rows := range []int{4, 1, 2} {
			ids := randomIDs(uint64(step), config.Vocab, rows, 66)
			losses = append(losses, mt.Must(backward(t, tape, model, ids.Slice(1, 0, 65), ids.Slice(1, 1, 66))))
			mt.OK(t, opt.Step())
		}
		result := mt.Weights(model)
		result["losses"] = tensor.New(losses)
		return result
	}
	want := train(1, autograd.TapeOptions{})
	mt.Close(t, "2 threads", train(2, autograd.TapeOptions{}), want, 0)
	mt.Close(t, "7 threads", train(7, autograd.TapeOptions{}), want, 0)
	mt.Close(t, "recomputing", train(2, autograd.TapeOptions{Recompute: true}), want, 0)
	if fixture.Compare(train(1, autograd.TapeOptions{Seed: 1})["losses"], want["losses"], 0) == nil {
		t.Error("the seed doesn't change the dropout")
	}
}

func TestPredictionsHaveNoDropout(t *testing.T) {
	model, want := reference(t, "plain", func(c *gpt2.Config) { c.Dropout = 0.5 })
	fixture.Close(t, "logits", mt.Must(predict(t, newTape(), model, want["ids"])), want["logits"], 1e-5)
}

// Rows are independent and attention is causal, so the reference also holds for any rows of it, cut anywhere.
func TestAnyBatchShapeFromCallToCall(t *testing.T) {
	model, want := reference(t, "plain")
	tape := newTape()
	proptest.Check(t, func(rt *rapid.T) {
		row, rows, length := rapid.IntRange(0, 2).Draw(rt, "row"), rapid.IntRange(0, 9).Draw(rt, "copies"), rapid.IntRange(0, 7).Draw(rt, "length")
		ids := want["ids"].Slice(0, row, row+1).Slice(1, 0, length).Expand(rows, length)
		logits := want["logits"].Slice(0, row, row+1).Slice(1, 0, length).Expand(rows, length, 37)
		fixture.Close(rt, "logits", mt.Must(predict(t, tape, model, ids)), logits, 1e-5)
		if ids.Size() == 0 {
			return
		}
		wantLoss := 0.0
		for i := range length {
			sum := 0.0
			for class := range 37 {
				sum += math.Exp(logits.At(0, i, class))
			}
			wantLoss += (math.Log(sum) - logits.At(0, i, int(ids.At(0, i)))) / float64(length)
		}
		fixture.Close(rt, "loss", tensor.Scalar(mt.Must(backward(t, tape, model, ids, ids))), tensor.Scalar(wantLoss), 1e-5)
	})
}

func TestLossUsesABiasAddedToTheHead(t *testing.T) {
	model, want := reference(t, "one_token")
	bias := make([]float32, 23)
	bias[int(want["targets"].At(0, 0))] = 50
	model.Head.Bias = autograd.ParamOf(tensor.New(bias))
	if loss := mt.Must(backward(t, newTape(), model, want["ids"], want["targets"])); loss > 1e-6 {
		t.Errorf("the loss of a certain target is %v", loss)
	}
}

func TestBadBatchesAreErrors(t *testing.T) {
	model, want := reference(t, "plain")
	tape, zeros := newTape(), func(shape ...int) *tensor.Tensor { return tensor.Zeros(tensor.Int32, shape...) }
	for _, c := range []struct {
		ids, targets *tensor.Tensor
		want         []string
	}{
		{zeros(1, 12), zeros(1, 12), []string{"[1 12]", "context of 11"}},
		{zeros(3), zeros(3), []string{"[rows, length]"}},
		{zeros(2, 3), zeros(3, 2), []string{"CrossEntropy", "[2 3 15]", "[3 2]"}},
		{zeros(1, 1).Convert(tensor.Float32), zeros(1, 1), []string{"Embedding", "int32"}},
		{tensor.New([]int32{37}, 1, 1), zeros(1, 1), []string{"Embedding", "37"}},
		{tensor.New([]int32{-1}, 1, 1), zeros(1, 1), []string{"Embedding", "-1"}},
		{zeros(1, 1), tensor.New([]int32{37}, 1, 1), []string{"CrossEntropy", "37"}},
	} {
		_, err := backward(t, tape, model, c.ids, c.targets)
		mt.WantError(t, err, c.want...)
	}
	mt.Must(backward(t, tape, model, want["ids"], want["targets"]))
	mt.Close(t, "gradient after the errors", mt.Gradients(model), mt.Under(want, "grad/"), 1e-5)
}

func TestInitialWeightsAreGPT2s(t *testing.T) {
	for name, weight := range mt.Weights(initialized(t, gpt2.Config{Layers: 2, Heads: 1, Width: 64, Vocab: 64, Context: 64, UntiedHead: true})) {
		wantMean, wantStd := 0.0, 0.02
		switch {
		case strings.HasSuffix(name, "bias"):
			wantStd = 0
		case strings.Contains(name, "ln_"):
			wantMean, wantStd = 1, 0
		case strings.Contains(name, "c_proj"):
			wantStd = 0.01 // over √(2 × layers)
		}
		mean, std := stat.MeanStdDev(tensor.Values[float64](weight), nil)
		if math.Abs(mean-wantMean) > 0.06*wantStd || math.Abs(std-wantStd) > 0.05*wantStd {
			t.Errorf("%s has the mean %v and the deviation %v, want %v and %v", name, mean, std, wantMean, wantStd)
		}
	}
}

func TestOpenAISizes(t *testing.T) {
	for want, config := range map[int64]gpt2.Config{
		124_439_808: gpt2.Small(), 354_823_168: gpt2.Medium(), 774_030_080: gpt2.Large(), 1_557_611_200: gpt2.XL(),
	} {
		if model := mt.Must(gpt2.New(config)); nn.Count(model) != want || model.Config() != config {
			t.Errorf("%+v has %d weights, want %d", model.Config(), nn.Count(model), want)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*gpt2.Config){
		"layers is 0":          func(c *gpt2.Config) { c.Layers = 0 },
		"heads is 0":           func(c *gpt2.Config) { c.Heads = 0 },
		"5 heads don't divide": func(c *gpt2.Config) { c.Heads = 5 },
		"width is -768":        func(c *gpt2.Config) { c.Width = -768 },
		"vocabulary is":        func(c *gpt2.Config) { c.Vocab = math.MaxInt },
		"context is 0":         func(c *gpt2.Config) { c.Context = 0 },
		"MLP width is -1":      func(c *gpt2.Config) { c.MLPWidth = -1 },
		"epsilon is NaN":       func(c *gpt2.Config) { c.Epsilon = math.NaN() },
		"dropout rate is 1":    func(c *gpt2.Config) { c.Dropout = 1 },
	} {
		config := gpt2.Small()
		change(&config)
		_, err := gpt2.New(config)
		mt.WantError(t, err, want)
	}
}
