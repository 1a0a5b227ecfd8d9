package arch_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

func withToy() arch.Table { return append(builtin.Table(), toy{}) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func toyRecipe() arch.Recipe {
	return must(withToy().Named("toy-small")).Resize(func(s *arch.Sizes) { s.Layers, s.Width = 2, 16 })
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

// alphabet has rows of "abcdef", to be followed by "bcdefa".
type alphabet struct{}

func (alphabet) Targets(_ int64, n int) int64 { return 6 * int64(n) }

func (alphabet) Batch(_ int64, n int) (inputs, targets *tensor.Tensor, err error) {
	rows := func(text string) *tensor.Tensor { return tensor.New([]int32(strings.Repeat(text, n)), n, 6) }
	return rows("abcdef"), rows("bcdefa"), nil
}

// trainRun teaches a new model the alphabet, and returns its run folder.
func trainRun(t *testing.T, r arch.Recipe) string {
	dir, model := t.TempDir(), must(r.Build())
	must(0, nn.Init(model, 1))
	folder := must(trainer.Create(dir, trainer.FolderOptions{Description: r}))
	defer folder.Close()
	optimizer := must(optim.NewAdamW(model, optim.AdamWOptions{Rate: r.Config.Rate()}))
	must(0, trainer.Train(t.Context(), model, nil, optimizer, trainer.Options{
		Rows: alphabet{}, Batch: 1, Steps: 60, BatchLoss: model.BatchLoss, Folder: folder,
	}))
	return dir
}

// openAndContinue checks that a stored model has that recipe, and knows the alphabet.
func openAndContinue(t *testing.T, name string, want arch.Recipe) *modelfile.File {
	t.Helper()
	f := must(modelfile.Open(t.Context(), withToy(), name, modelfile.Options{Warn: func(message string) { t.Error(message) }}))
	t.Cleanup(f.Close)
	session := arch.NewSession(f.Recipe.Config, must(f.Model(t.Context())), must(f.Tokenizer()), nil)
	result := must(session.Generate(t.Context(), sampling.Request{Prompt: []int32("ab"), Tokens: 7}))
	if f.Recipe != want || result.Text != "cdefabc" {
		t.Errorf("%s is %#v, and wrote %q", name, f.Recipe, result.Text)
	}
	return f
}

func TestANewEntryTrainsReopensDecodesAndConverts(t *testing.T) {
	tied := toyRecipe()
	untied := arch.NewRecipe(tied.Config.(toy).Untied())
	for _, r := range []arch.Recipe{tied, untied, tied.WithDensity(0.5, 4)} {
		run, out := openAndContinue(t, trainRun(t, r), r), t.TempDir()
		must(0, run.Convert(t.Context(), out, modelfile.ExportOptions{}))
		folder := openAndContinue(t, out, r.WithDensity(1, 0))
		expectError(t, folder.Convert(t.Context(), filepath.Join(out, "a.bin"), modelfile.ExportOptions{}), "a toy model, and llm.c's files describe only GPT-2")

		// The tensors have the entry's names, and lie as it says.
		weights := bytes.NewReader(must(os.ReadFile(filepath.Join(out, huggingface.WeightsFile))))
		shapes := map[string]string{}
		for _, e := range must(safetensors.ReadHeader(weights, weights.Size())).Entries {
			shapes[e.Name] = fmt.Sprint(e.Shape)
		}
		if shapes["model.layers.1.up.weight"] != "[32 16]" || (shapes["out.weight"] != "") != (r == untied) {
			t.Errorf("%v has the tensors %v", r, shapes)
		}

		// No table but this test's has the entry.
		_, err := modelfile.Open(t.Context(), builtin.Table(), out, modelfile.Options{})
		expectError(t, err, `model_type is "toy2", and only gpt2, llama, qwen2 and qwen3 are supported`)
	}
}

func TestANewEntryComesFromTheHub(t *testing.T) {
	r, out, files := toyRecipe(), t.TempDir(), map[string][]byte{}
	must(0, openAndContinue(t, trainRun(t, r), r).Convert(t.Context(), out, modelfile.ExportOptions{BF16: true}))
	for _, entry := range must(os.ReadDir(out)) {
		files[entry.Name()] = must(os.ReadFile(filepath.Join(out, entry.Name())))
	}
	hubtest.Start(t, "owner/toy", files)
	openAndContinue(t, "owner/toy", r)
}

func TestANewEntryIsDescribedAndForecast(t *testing.T) {
	r := toyRecipe().WithDensity(0.5, 4)
	const stored = `{"kind":"toy","layers":2,"width":16,"vocab":256,"row":6,"fan":2,"tied":true,"density":0.5,"block":4,"tokenizer":"bytes"}`
	if got := string(must(json.Marshal(r))); got != stored || r.String() != "Toy: 2 by 16, MLP density 0.5 in 4×4 blocks" {
		t.Errorf("%v is stored as %s", r, got)
	}
	for recompute, floatsPerToken := range map[bool]int64{false: 2 * (16 + 32), true: 2 * 16} {
		w := forecast.Workload{Model: r, Batch: 100, Seq: 6, Accum: 1, Threads: 1, Replicas: 1, InProcess: 1, Recompute: recompute}
		if got := must(forecast.Make(w)).Activations; got != 4*600*floatsPerToken {
			t.Errorf("recompute %v: %d bytes of activations", recompute, got)
		}
	}
}

func TestMessagesListTheTable(t *testing.T) {
	_, err := withToy().Named("huge")
	expectError(t, err, "gru, llama, toy-small")
	_, err = withToy().Parse([]byte(`{"kind":"mamba"}`))
	expectError(t, err, "knows gpt2, gru, llama and toy")
	_, err = withToy().Parse([]byte(`{"kind":"toy","heads":1}`))
	expectError(t, err, `unknown field "heads"`)
	_, err = withToy().FromConfigJSON([]byte(`{"model_type":"bert"}`))
	expectError(t, err, "only gpt2, llama, qwen2, qwen3, toy and toy2 are supported")
	_, err = withToy().FromConfigJSON([]byte(`{"model_type":"toy","quantization_config":{}}`))
	expectError(t, err, "quantization_config")
	expectError(t, toyRecipe().WithDensity(0.5, 3).Validate(), "blocks of 3 don't divide the MLP's 32×16")
}

func TestOnlyTheEntriesImportModels(t *testing.T) {
	allowed := []string{
		"internal/arch/builtin/", "model/", "examples/",
		"checkpoint/checkpoint.go", "cmd/verify/", // LoadGPT2, Export and verify are GPT-2's by contract.
		"cmd/bench/gru.go", // It times the GRU layer, which is no architecture.
	}
	root, importers := os.DirFS("../.."), 0
	must(0, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file := must(parser.ParseFile(token.NewFileSet(), path, must(fs.ReadFile(root, path)), parser.ImportsOnly))
		for _, spec := range file.Imports {
			if !strings.HasPrefix(spec.Path.Value, `"github.com/gradus-ml/gradus/model/`) {
				continue
			}
			importers++
			if !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("%s imports %s: ask the model's arch.Config instead", path, spec.Path.Value)
			}
		}
		return nil
	}))
	if importers == 0 {
		t.Error("not even the entries were found")
	}
}
