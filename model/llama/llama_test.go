package llama_test

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// configs returns the config.json of each case of testdata/make.py.
func configs(t *testing.T) (texts map[string]json.RawMessage) {
	mt.OK(t, json.Unmarshal(mt.Must(os.ReadFile("testdata/configs.json")), &texts))
	return texts
}

func configOf(t *testing.T, name string) arch.HuggingFace {
	return mt.Must(builtin.Table().FromConfigJSON(configs(t)[name]))
}

// reference returns one case's model, and its part of the fixture.
func reference(t *testing.T, name string) (*llama.Model, fixture.File) {
	model := mt.Must(configOf(t, name).Build()).(*llama.Model)
	file := mt.Under(fixture.Load(t, "testdata/transformers.safetensors"), name+"/")
	mt.Set(t, model, mt.Under(file, "weight/"))
	return model, file
}

func initialized(t testing.TB, config llama.Config) *llama.Model {
	model := mt.Must(llama.New(config))
	mt.OK(t, nn.Init(model, 1))
	return model
}

func newTape() *autograd.Tape { return autograd.NewTape(autograd.TapeOptions{}) }

func someIDs(vocab, rows, length int) *tensor.Tensor {
	ids := make([]int32, rows*length)
	for i := range ids {
		ids[i] = int32((i*i + 7*i) % vocab)
	}
	return tensor.New(ids, rows, length)
}

func predict(t testing.TB, tape *autograd.Tape, model *llama.Model, ids *tensor.Tensor) (*tensor.Tensor, error) {
	return tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(ids)) })
}

func backward(t testing.TB, tape *autograd.Tape, model *llama.Model, ids, targets *tensor.Tensor) float64 {
	return mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(ids), tape.Input(targets)) }))
}

func TestMatchesTransformers(t *testing.T) {
	for name := range configs(t) {
		for _, kernel := range []string{"", "portable"} {
			t.Run(name+"/"+kernel, func(t *testing.T) {
				model, want := reference(t, name)
				tape := autograd.NewTape(autograd.TapeOptions{Runtime: mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: kernel}))})
				fixture.Close(t, "logits", mt.Must(predict(t, tape, model, want["ids"])), want["logits"], 1e-5)
				fixture.Close(t, "loss", tensor.Scalar(backward(t, tape, model, want["ids"], want["targets"])), want["loss"], 1e-6)
				mt.Close(t, "gradient", mt.Gradients(model), mt.Under(want, "grad/"), 1e-5)
			})
		}
	}
}

func TestDecoderMatchesTransformers(t *testing.T) {
	for name := range configs(t) {
		model, want := reference(t, name)
		ids, decoder := tensor.Values[int32](mt.Row(want["ids"], 0)), model.NewDecoder(nil)
		for start, end := 0, min(3, len(ids)); end <= len(ids); start, end = end, end+1 {
			got := mt.Must(decoder.Next(t.Context(), ids[start:end]))
			fixture.Close(t, name, tensor.New(got), mt.Row(mt.Row(want["logits"], 0), end-1), 1e-5)
		}
	}
}

// transformers 5 reads one form of the rotary keys first, and transformers 4 only the other.
func TestAWrittenConfigSaysTheSameInEitherForm(t *testing.T) {
	for name := range configs(t) {
		config := configOf(t, name)
		for _, ignored := range [][]string{{}, {"rope_parameters"}, {"rope_theta", "rope_scaling"}} {
			var keys map[string]any
			mt.OK(t, json.Unmarshal(mt.Must(json.Marshal(config.ConfigJSON(huggingface.CommonKeys{}))), &keys))
			for _, key := range ignored {
				delete(keys, key)
			}
			if got := mt.Must(builtin.Table().FromConfigJSON(mt.Must(json.Marshal(keys)))); got != config {
				t.Errorf("%s without %v: got %+v, want %+v", name, ignored, got, config)
			}
		}
	}
}

func TestPackedSequencesEqualSeparateRows(t *testing.T) {
	model, want := reference(t, "llama")
	rows, length := want["ids"].Shape()[0], want["ids"].Shape()[1]
	var positions, segments []int32
	for i := range rows * length {
		positions, segments = append(positions, int32(i%length)), append(segments, int32(i/length))
	}
	batch := nn.Batch{
		Inputs: want["ids"].Reshape(1, -1), Targets: want["targets"].Reshape(1, -1),
		Positions: tensor.New(positions, 1, rows*length), Segments: tensor.New(segments, 1, rows*length),
	}
	tape := newTape()
	loss := mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.BatchLoss(tape, batch) }))
	fixture.Close(t, "loss", tensor.Scalar(loss), want["loss"], 1e-6)
	mt.Close(t, "gradient", mt.Gradients(model), mt.Under(want, "grad/"), 1e-5)
}

func TestTheHeadComputesOnlyTrainedTokens(t *testing.T) {
	model, want := reference(t, "long")
	for _, trained := range []int{0, 1, 33, 290} {
		targets := tensor.Values[int32](want["ids"])
		for i := range targets {
			if i*97%len(targets) >= trained {
				targets[i] = autograd.IgnoredTarget
			}
		}
		batch, tape := nn.Batch{Inputs: want["ids"], Targets: tensor.New(targets, 1, len(targets))}, newTape()
		loss, gradients := backward(t, tape, model, batch.Inputs, batch.Targets), mt.Gradients(model)

		fresh, _ := reference(t, "long")
		got := mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return fresh.BatchLoss(tape, batch) }))
		fixture.Close(t, "loss", tensor.Scalar(got), tensor.Scalar(loss), 1e-6)
		mt.Close(t, "gradient", mt.Gradients(fresh), gradients, 1e-5)
		model, _ = reference(t, "long")
	}
}

func TestTheSameBitsOnAnyThreadsAndWhenRecomputing(t *testing.T) {
	config := llama.Config{Family: llama.Qwen3, Layers: 2, Heads: 6, KeyValueHeads: 2, Width: 96, MLPWidth: 130, Vocab: 50, Context: 128, Dropout: 0.1}
	ids := someIDs(config.Vocab, 1, config.Context)
	var want fixture.File
	for i, threads := range []int{1, 2, 3, 16} {
		runtime := mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Threads: threads}))
		model := initialized(t, config)
		backward(t, autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Recompute: i%2 == 1}), model, ids, ids)
		if want == nil {
			want = mt.Gradients(model)
		}
		mt.Close(t, "gradient", mt.Gradients(model), want, 0)
	}
}

func TestBadBatchesAreErrors(t *testing.T) {
	model, _ := reference(t, "llama")
	for want, ids := range map[string]*tensor.Tensor{
		"context of 12":  someIDs(11, 1, 13),
		"[rows, length]": tensor.New([]int32{1, 2}),
		"the id 11":      tensor.New([]int32{11}, 1, 1),
	} {
		_, err := predict(t, newTape(), model, ids)
		mt.WantError(t, err, want)
	}
}

// The counts are those of the models' cards and files.
func TestPublishedSizes(t *testing.T) {
	for want, config := range map[int64]llama.Config{
		134515008: {Layers: 30, Heads: 9, KeyValueHeads: 3, Width: 576, MLPWidth: 1536, Vocab: 49152, Context: 8192, TiedHead: true},
		494032768: {Family: llama.Qwen2, Layers: 24, Heads: 14, KeyValueHeads: 2, Width: 896, MLPWidth: 4864, Vocab: 151936, Context: 32768, TiedHead: true},
		596049920: {
			Family: llama.Qwen3, Layers: 28, Heads: 16, KeyValueHeads: 8, HeadSize: 128, Width: 1024, MLPWidth: 3072,
			Vocab: 151936, Context: 40960, TiedHead: true,
		},
	} {
		if got := nn.Count(mt.Must(llama.New(config))); got != want {
			t.Errorf("%d parameters, want %d", got, want)
		}
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*llama.Config){
		"MLP width is 0":       func(c *llama.Config) { c.MLPWidth = 0 },
		"number of heads is 0": func(c *llama.Config) { c.Heads = 0 },
		"divide the width":     func(c *llama.Config) { c.Width = 25 },
		"4 key-value heads":    func(c *llama.Config) { c.KeyValueHeads = 4 },
		"an even one":          func(c *llama.Config) { c.HeadSize = 3 },
		"mistral":              func(c *llama.Config) { c.Family = "mistral" },
		"no setting":           func(c *llama.Config) { c.Family, c.MLPBias = llama.Qwen3, true },
		"epsilon":              func(c *llama.Config) { c.Epsilon = math.NaN() },
		"theta":                func(c *llama.Config) { c.RopeTheta = math.Inf(1) },
		"scaling factor":       func(c *llama.Config) { c.RopeScaling.OriginalContext = 8 },
		"an original context": func(c *llama.Config) {
			c.RopeScaling = llama.RopeScaling{Factor: 2, LowFreqFactor: 1, HighFreqFactor: 4}
		},
		"the dropout rate is 1": func(c *llama.Config) { c.Dropout = 1 },
	} {
		config := llama.Config{Layers: 1, Heads: 6, Width: 24, MLPWidth: 8, Vocab: 5, Context: 4}
		change(&config)
		_, err := llama.New(config)
		mt.WantError(t, err, want)
	}
}

func TestKeysThatChangeTheLogitsAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ name, keys, want string }{
		{"llama", `"hidden_act": "gelu"`, `hidden_act "gelu"`},
		{"llama", `"rope_scaling": {"rope_type": "yarn", "factor": 4}`, `"yarn"`},
		{"llama", `"rope_parameters": {"type": "dynamic", "factor": 4}`, `"dynamic"`},
		{"llama", `"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}`, "needs a factor"},
		{"llama", `"rope_scaling": {"rope_type": "llama3", "factor": 8}`, "low_freq_factor"},
		{"llama", `"rope_scaling": {"rope_type": "linear", "Factor": 8}`, `"Factor"`},
		{"llama", `"rope_theta": 0`, "rope_theta"},
		{"llama", `"partial_rotary_factor": 0.5`, "partial_rotary_factor"},
		{"llama", `"rope_parameters": {"partial_rotary_factor": 0.5}`, "partial_rotary_factor"},
		{"llama", `"is_causal": false`, "is_causal"},
		{"llama", `"rms_norm_eps": 0`, "rms_norm_eps"},
		{"llama", `"head_dim": 0`, "head_dim"},
		{"llama", `"quantization_config": {}`, "quantization_config"},
		{"one_token", `"num_key_value_heads": 0`, "num_key_value_heads"},
		{"qwen2", `"max_window_layers": 0`, "use_sliding_window"},
		{"qwen3", `"layer_types": ["full_attention", "sliding_attention"]`, "sliding_attention"},
		{"qwen3", `"rope_parameters": {"full_attention": {"rope_theta": 5}}`, "by layer type"},
	} {
		_, err := builtin.Table().FromConfigJSON(slices.Concat([]byte("{"+c.keys+","), configs(t)[c.name][1:]))
		mt.WantError(t, err, c.want)
	}
}
