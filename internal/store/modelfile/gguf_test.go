package modelfile

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

// That llama.cpp reads these files rightly is for .ci/checks/gguf.sh to show.

var (
	ggufGPT2  = gpt2.Config{Layers: 2, Heads: 2, Width: 32, MLPWidth: 40, Vocab: 256, Context: 8}
	ggufLlama = llama.Config{Layers: 11, Heads: 6, KeyValueHeads: 2, Width: 24, MLPWidth: 8, Vocab: 256, Context: 8}
)

// countingModel gives each row of each parameter its own number as its values.
func countingModel(t *testing.T, config arch.Config) arch.Model {
	model, err := config.Build()
	check(t, err)
	for _, p := range nn.Parameters(model) {
		var values []float32
		for row := range p.Shape()[0] {
			values = append(values, slices.Repeat([]float32{float32(row)}, array.Size(p.Shape()[1:]))...)
		}
		check(t, p.Set(tensor.New(values, p.Shape()...)))
	}
	return model
}

func ggufOf(t *testing.T, config arch.Config) (gguf.Metadata, map[string]gguf.Tensor) {
	t.Helper()
	sources, err := sourcesOf(config, countingModel(t, config))
	check(t, err)
	e := export{ExportOptions: ExportOptions{Quantize: "q8_0"}, bundle: BundleOf(tokenizer.Bytes()), config: config, sources: sources}
	metadata, list, err := e.ggufContents(t.Context(), "name")
	check(t, err)
	tensors := map[string]gguf.Tensor{}
	for _, tensor := range list {
		tensors[tensor.Name] = tensor
	}
	return metadata, tensors
}

func expectPairs(t *testing.T, metadata gguf.Metadata, want ...gguf.Pair) {
	t.Helper()
	for _, pair := range want {
		if !slices.ContainsFunc(metadata, func(p gguf.Pair) bool { return reflect.DeepEqual(p, pair) }) {
			t.Errorf("the metadata lacks %.60v", pair)
		}
	}
}

func firstColumn(t *testing.T, tensor gguf.Tensor) (column []float32) {
	var all []float32
	check(t, tensor.Values(func(piece []float32) error {
		all = append(all, piece...)
		return nil
	}))
	for row := range slices.Chunk(all, len(all)/tensor.Shape[0]) {
		column = append(column, row[0])
	}
	return column
}

func TestGGUFTypesOfTensors(t *testing.T) {
	_, tensors := ggufOf(t, builtin.GPT2(ggufGPT2))
	for name, want := range map[string]string{
		"token_embd.weight": "q8_0", "blk.1.ffn_up.weight": "q8_0", "blk.1.ffn_down.weight": "f16",
		"position_embd.weight": "f32", "blk.0.attn_qkv.bias": "f32", "output_norm.weight": "f32",
		"output.weight": "", // tied
	} {
		if got := tensors[name].Type.String(); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestGGUFRotaryLayouts(t *testing.T) {
	plain, paired := []float32{0, 1, 2, 3, 4, 5, 6, 7}, []float32{0, 2, 1, 3, 4, 6, 5, 7}
	for _, c := range []struct {
		change       func(*llama.Config)
		architecture string
		keys         []float32
		pair         gguf.Pair
	}{
		{func(c *llama.Config) { c.AttentionBias = true }, "llama", paired, gguf.Uint32("llama.attention.head_count_kv", 2)},
		{func(c *llama.Config) { c.Family, c.RopeScaling.Factor = llama.Qwen2, 3 }, "qwen2", plain, gguf.Float32("qwen2.rope.scaling.factor", 3)},
		{func(c *llama.Config) { c.Family, c.Width, c.HeadSize = llama.Qwen2, 10, 4 }, "llama", paired, gguf.Uint32("llama.attention.key_length", 4)},
		{func(c *llama.Config) { c.Family, c.RopeTheta = llama.Qwen3, 50 }, "qwen3", plain, gguf.Float32("qwen3.rope.freq_base", 50)},
	} {
		config := ggufLlama
		c.change(&config)
		metadata, tensors := ggufOf(t, builtin.Llama(config))
		expectPairs(t, metadata, gguf.String("general.architecture", c.architecture), c.pair)
		want := map[string][]float32{"attn_k.weight": c.keys, "attn_q.weight": c.keys, "attn_v.weight": plain}
		if config.Family != llama.Qwen3 {
			want["attn_k.bias"], want["attn_q.bias"], want["attn_v.bias"] = c.keys, c.keys, plain
		}
		for name, rows := range want {
			if got := firstColumn(t, tensors["blk.10."+name])[:8]; !slices.Equal(got, rows) {
				t.Errorf("%+v: the rows of %s are %v, want %v", config, name, got, rows)
			}
		}
	}
}

func TestGGUFHasLlama3ScalingAsDivisors(t *testing.T) {
	config := ggufLlama
	config.RopeScaling = llama.RopeScaling{Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 64}
	_, tensors := ggufOf(t, builtin.Llama(config))
	// The wavelengths are 6 and 628: one is spared, and one is stretched in full.
	if got := firstColumn(t, tensors["rope_freqs.weight"]); !slices.Equal(got, []float32{1, 8}) {
		t.Errorf("got %v", got)
	}
}

func TestGGUFIsTheSameFromEveryFormat(t *testing.T) {
	for _, kind := range []string{"dense", "sparse"} {
		run, _ := recipetest.Run(t, recipetest.Kinds()[kind], 1)
		sources := []string{run, filepath.Join(t.TempDir(), "folder"), filepath.Join(t.TempDir(), "model.bin")}
		var first []byte
		for _, source := range sources {
			if source != run {
				check(t, open(t, run).Convert(t.Context(), source, ExportOptions{}))
			}
			out := filepath.Join(t.TempDir(), "new", "model.GGUF")
			check(t, open(t, source).Convert(t.Context(), out, ExportOptions{Quantize: "f32"}))
			if source == run {
				first = contents(t, out)
			} else if !bytes.Equal(contents(t, out), first) {
				t.Errorf("%s: the file from %s differs from the run's", kind, filepath.Base(source))
			}
		}
	}
}

func TestGGUFRefusalsLeaveNothing(t *testing.T) {
	asGPT2 := func(change func(*gpt2.Config)) arch.Config {
		c := ggufGPT2
		change(&c)
		return builtin.GPT2(c)
	}
	asQwen3 := func(change func(*llama.Config)) arch.Config {
		c := ggufLlama
		c.Family = llama.Qwen3
		change(&c)
		return builtin.Llama(c)
	}
	plain, usual := builtin.GPT2(ggufGPT2), ExportOptions{Tokenizer: tokenizer.Bytes()}
	llama3 := llama.RopeScaling{Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 64}
	for phrase, c := range map[string]struct {
		config  arch.Config
		options ExportOptions
	}{
		"scale_attn_weights":              {asGPT2(func(c *gpt2.Config) { c.UnscaledAttention = true }), usual},
		"scale_attn_by_inverse_layer_idx": {asGPT2(func(c *gpt2.Config) { c.ScaleByLayer = true }), usual},
		"activation_function":             {asGPT2(func(c *gpt2.Config) { c.ExactGELU = true }), usual},
		"attention_bias":                  {asQwen3(func(c *llama.Config) { c.AttentionBias = true }), usual},
		"rope_type":                       {asQwen3(func(c *llama.Config) { c.RopeScaling = llama3 }), usual},
		"gru model":                       {recipetest.Kinds()["gru"].Config, usual},
		"it has no tokenizer":             {plain, ExportOptions{}},
		"50257 tokens":                    {plain, ExportOptions{Tokenizer: tokenizer.GPT2()}},
		"bfloat16":                        {plain, ExportOptions{Tokenizer: tokenizer.Bytes(), BF16: true}},
		"f32, f16, q8_0":                  {plain, ExportOptions{Tokenizer: tokenizer.Bytes(), Quantize: "q4_0"}},
	} {
		dir := t.TempDir()
		err := Export(t.Context(), builtin.Table(), filepath.Join(dir, "new", "x.gguf"), c.config, countingModel(t, c.config), c.options)
		expectError(t, err, "x.gguf: ", phrase)
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			t.Errorf("%s: %v is left", phrase, entries)
		}
	}
}

func TestGGUFReplacesOnlyItsOwnKindAndOnlyWhole(t *testing.T) {
	config, dir := builtin.GPT2(ggufGPT2), t.TempDir()
	model, path := countingModel(t, config), filepath.Join(dir, "x.gguf")
	write := func(ctx context.Context, path string, options ExportOptions) error {
		options.Tokenizer = tokenizer.Bytes()
		return Export(ctx, builtin.Table(), path, config, model, options)
	}
	force := ExportOptions{Overwrite: true}
	check(t, write(t.Context(), path, ExportOptions{}))
	old := contents(t, path)
	if err := write(t.Context(), path, ExportOptions{}); !errors.Is(err, ErrModelExists) {
		t.Errorf("got %v", err)
	}

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := write(cancelled, path, force); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	positions, weight := model.(*gpt2.Model).Positions.Weight, model.(*gpt2.Model).Tokens.Weight
	check(t, weight.Set(tensor.New(slices.Repeat([]float32{7e4}, 256*32), 256, 32)))
	expectError(t, write(t.Context(), path, force), "x.gguf: token_embd.weight holds 70000", "f32")
	check(t, write(t.Context(), path, ExportOptions{Quantize: "f32", Discard: true}))
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || !bytes.Equal(contents(t, path), old) {
		t.Errorf("the old file was changed, or others were left: %v", entries)
	}
	force.Quantize = "f32"
	check(t, write(t.Context(), path, force))
	if len(contents(t, path)) <= len(old) {
		t.Error("the file was not replaced")
	}

	notes, folder := filepath.Join(dir, "notes.gguf"), filepath.Join(dir, "folder.gguf")
	check(t, os.WriteFile(notes, []byte("mine"), 0o666))
	check(t, os.Mkdir(folder, 0o777))
	for _, taken := range []string{notes, folder} {
		if err := write(t.Context(), taken, force); !errors.Is(err, fs.ErrExist) || errors.Is(err, ErrModelExists) {
			t.Errorf("%s: got %v", taken, err)
		}
	}
	check(t, positions.Set(tensor.New(slices.Repeat([]float32{float32(math.NaN())}, 8*32), 8, 32)))
	expectError(t, write(t.Context(), path, force), "position_embd.weight holds NaN")
}
