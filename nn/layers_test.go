package nn_test

import (
	"os"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func newTape() *autograd.Tape { return autograd.NewTape(autograd.TapeOptions{}) }

// pyTorchLayers loads the state_dict that testdata/make.py wrote.
func pyTorchLayers(t *testing.T) map[string]nn.Layer {
	attention := nn.NewMultiHeadAttention(9, 3)
	attention.InProjBias, attention.OutProj.Bias = nil, nil
	layers := map[string]nn.Layer{
		"linear":             nn.NewLinear(9, 4),
		"linear_no_bias":     &nn.Linear{Weight: nn.NewLinear(9, 1).Weight},
		"embedding":          nn.NewEmbedding(6, 9),
		"layer_norm":         nn.NewLayerNorm(9),
		"layer_norm_no_bias": &nn.LayerNorm{Weight: nn.NewLayerNorm(9).Weight, Epsilon: 0.1},
		"rms_norm":           nn.NewRMSNorm(9),
		"sequential":         nn.Sequential{nn.NewLinear(9, 11), nn.Func((*autograd.Var).Tanh), nn.Dropout{}, nn.Sequential{nn.NewLinear(11, 2)}},
		"attention":          nn.NewMultiHeadAttention(9, 3),
		"attention_no_bias":  attention,
	}
	file := mt.Must(os.Open("testdata/layers.safetensors"))
	defer file.Close()
	mt.OK(t, nn.Load(file, layers))
	return layers
}

func TestLayersMatchPyTorch(t *testing.T) {
	results := fixture.Load(t, "testdata/results.safetensors")
	type run func(l nn.Layer, x, memory *autograd.Var) *autograd.Var
	forward := func(l nn.Layer, x, _ *autograd.Var) *autograd.Var { return l.Forward(x) }
	lookUp := func(l nn.Layer, x, _ *autograd.Var) *autograd.Var { return l.Forward(x.Tape().Input(results["ids"])) }
	causal := func(l nn.Layer, x, _ *autograd.Var) *autograd.Var {
		l.(*nn.MultiHeadAttention).Causal = true
		return l.(*nn.MultiHeadAttention).Attend(x, x, autograd.AttentionOptions{})
	}
	causalOnCopy := func(l nn.Layer, x, _ *autograd.Var) *autograd.Var {
		l.(*nn.MultiHeadAttention).Causal = true
		return l.(*nn.MultiHeadAttention).Attend(x, x.Neg().Neg(), autograd.AttentionOptions{})
	}
	cross := func(l nn.Layer, x, memory *autograd.Var) *autograd.Var {
		return l.(*nn.MultiHeadAttention).Attend(x, memory, autograd.AttentionOptions{})
	}
	padded := func(l nn.Layer, x, memory *autograd.Var) *autograd.Var {
		mask := x.Tape().Input(results["padding"].Reshape(2, 1, 1, 7))
		return l.(*nn.MultiHeadAttention).Attend(x, memory, autograd.AttentionOptions{Mask: mask})
	}
	for name, c := range map[string]struct {
		layer string
		run   run
	}{
		"linear":             {"linear", forward},
		"linear_no_bias":     {"linear_no_bias", forward},
		"embedding":          {"embedding", lookUp},
		"layer_norm":         {"layer_norm", forward},
		"layer_norm_no_bias": {"layer_norm_no_bias", forward},
		"rms_norm":           {"rms_norm", forward},
		"sequential":         {"sequential", forward},
		"self":               {"attention", forward},
		"causal":             {"attention", causal},
		"causal, on a copy":  {"attention", causalOnCopy},
		"cross":              {"attention", cross},
		"cross_padded":       {"attention", padded},
		"self_no_bias":       {"attention_no_bias", forward},
		"cross_no_bias":      {"attention_no_bias", cross},
	} {
		t.Run(name, func(t *testing.T) {
			for _, recompute := range []bool{false, true} {
				recorded, _, _ := strings.Cut(name, ",")
				want, layer := mt.Under(results, recorded+"/"), pyTorchLayers(t)[c.layer]
				x, memory := autograd.ParamOf(results["x"]), autograd.ParamOf(results["memory"])
				tape := autograd.NewTape(autograd.TapeOptions{Recompute: recompute})
				mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
					out := tape.Use(x).Scope(layer, func(x *autograd.Var) *autograd.Var { return c.run(layer, x, tape.Use(memory)) })
					fixture.Close(t, "output", out.Tensor(), want["out"], 1e-5)
					return out.Mul(tape.Input(want["out_grad"])).Sum()
				}))
				got := mt.Gradients(map[string]any{"x": x, "memory": memory, "layer": layer})
				mt.Close(t, "gradient", got, mt.Under(want, "grad/"), 1e-5)
			}
		})
	}
}

func TestDropoutActsInTrainingAlone(t *testing.T) {
	attention := nn.NewMultiHeadAttention(9, 3)
	attention.Dropout = 0.5
	mt.OK(t, nn.Init(attention, 1))
	x := autograd.ParamOf(fixture.Load(t, "testdata/results.safetensors")["x"])
	for name, layer := range map[string]nn.Layer{
		"Dropout":        nn.Sequential{nn.Dropout{Rate: 0.5}},
		"self-attention": attention,
		"cross-attention": nn.Func(func(x *autograd.Var) *autograd.Var {
			return attention.Attend(x, x.Neg(), autograd.AttentionOptions{})
		}),
	} {
		tape := newTape()
		loss := func() *autograd.Var { return layer.Forward(tape.Use(x)).Abs().Sum() }
		first, second := mt.Must(tape.Predict(t.Context(), loss)).At(), mt.Must(tape.Predict(t.Context(), loss)).At()
		if trained := mt.Must(tape.Backward(t.Context(), loss)); first != second || trained == first {
			t.Errorf("%s: it predicts %v and %v, and gives %v in training", name, first, second, trained)
		}
	}
}

func TestConvertedLayersPassFiniteDifferences(t *testing.T) {
	model := nn.Sequential{nn.NewEmbedding(3, 4), nn.NewRMSNorm(4), nn.NewMultiHeadAttention(4, 2), nn.Dropout{Rate: 0.2}, nn.NewLayerNorm(4)}
	mt.OK(t, nn.Init(model, 1))
	before := mt.Weights(model)
	mt.OK(t, nn.Convert(model, tensor.Float64))
	var params []*nn.Param
	for _, p := range nn.Parameters(model) {
		params = append(params, p.Param)
	}
	mt.OK(t, autograd.CheckGradients(t.Context(), func(tape *autograd.Tape) *autograd.Var {
		return model.Forward(tape.Input(tensor.New([]int32{2, 0, 1, 2}, 1, 4)))
	}, params...))
	mt.OK(t, nn.Convert(model, tensor.Float32))
	mt.WantError(t, nn.Convert(model, tensor.Int32), "0.weight", "float types")
	mt.Close(t, "after converting back", mt.Weights(model), before, 0)
}

func TestFaultsComeBackAsErrors(t *testing.T) {
	layers, tape := pyTorchLayers(t), newTape()
	predict := func(layer nn.Layer, shape ...int) error {
		_, err := tape.Predict(t.Context(), func() *autograd.Var { return layer.Forward(tape.Input(tensor.Zeros(tensor.Float32, shape...))) })
		return err
	}
	cross := nn.Func(func(x *autograd.Var) *autograd.Var {
		return layers["attention"].(*nn.MultiHeadAttention).Attend(x, x.Slice(0, 0, 1), autograd.AttentionOptions{})
	})
	mt.WantError(t, predict(layers["sequential"], 2, 8), "Linear", "[2 8]", "[11 9]")
	mt.WantError(t, predict(layers["embedding"], 2), "Embedding", "int32")
	mt.WantError(t, predict(layers["attention"], 2, 9), "[batch, positions")
	mt.WantError(t, predict(cross, 2, 3, 9), "MultiHeadAttention", "[2 3 9]", "[1 3 9]")
	mt.WantError(t, predict(nn.NewLinear(2, 2), 2), "nn.Init")
	mt.WantError(t, predict(nn.Sequential{nil}, 2), "Sequential", "layer 0 is nil")
	mt.OK(t, predict(layers["sequential"], 0, 9))
	mt.OK(t, predict(cross, 1, 0, 9))
}
