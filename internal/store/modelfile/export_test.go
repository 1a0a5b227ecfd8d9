package modelfile

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

func convert(t *testing.T, from, to string, bf16 bool) string {
	t.Helper()
	to = filepath.Join(t.TempDir(), "new", to)
	check(t, open(t, from).Convert(t.Context(), to, ExportOptions{BF16: bf16}))
	return to
}

func TestLLMCFilesAreTheReferencesByteForByte(t *testing.T) {
	for _, c := range []struct{ from, want string }{
		{"plain", "plain.bin"}, {"plain.bin", "plain.bin"}, {"unpadded.bin", "plain.bin"},
		{"plain", "bf16.bin"}, {"bf16.bin", "bf16.bin"}, {"sharded-bf16", "bf16.bin"},
	} {
		from, bf16 := filepath.Join("testdata", c.from), c.want == "bf16.bin"
		for _, source := range []string{from, convert(t, from, "folder", false), convert(t, from, "folder", bf16)} {
			if !bytes.Equal(contents(t, convert(t, source, "out.bin", bf16)), contents(t, "testdata", c.want)) {
				t.Errorf("%s, by way of %s, is not %s", c.from, source, c.want)
			}
		}
	}
}

func TestFoldersHoldWhatTransformersWrites(t *testing.T) {
	for from, want := range map[string]string{"testdata/plain.bin": "testdata/plain", "testdata/unusual": "testdata/unusual"} {
		exported := t.TempDir()
		check(t, exportGPT2(t, exported, load(t, from).(*gpt2.Model), ExportOptions{}))
		for _, dir := range []string{exported, convert(t, from, "folder", false)} {
			if !reflect.DeepEqual(readFolder(t, dir).tensors(t), readFolder(t, want).tensors(t)) || open(t, dir).Recipe != open(t, want).Recipe {
				t.Errorf("%s did not become %s", from, want)
			}
		}
	}
}

func TestAnyModelSurvivesExport(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		size := func(name string) int { return rapid.IntRange(1, 3).Draw(r, name) }
		config := gpt2.Config{Layers: size("layers"), Heads: size("heads"), Vocab: 64 * size("vocab"), Context: size("context")}
		config.Width = config.Heads * rapid.IntRange(1, 12).Draw(r, "head size")
		var saved [2]bytes.Buffer
		model, err := gpt2.New(config)
		check(t, err)
		check(t, errors.Join(nn.Init(model, 1), nn.Save(&saved[0], model)))
		dir := t.TempDir()
		check(t, exportGPT2(t, dir, model, ExportOptions{}))
		back := load(t, dir)
		check(t, nn.Save(&saved[1], back))
		if !bytes.Equal(saved[0].Bytes(), saved[1].Bytes()) {
			r.Fatal("the weights changed")
		}
	})
}

func TestWhatAFormatCannotDescribeIsRefused(t *testing.T) {
	dir := t.TempDir()
	err := open(t, "testdata/unusual").Convert(t.Context(), filepath.Join(dir, "out.bin"), ExportOptions{})
	expectError(t, err, "n_inner", "layer_norm_epsilon", "activation_function", "scale_attn_weights", "inverse_layer_idx", "tie_word_embeddings")

	model, out := load(t, "testdata/plain").(*gpt2.Model), filepath.Join(dir, "out")
	expectError(t, exportGPT2(t, out, model, ExportOptions{Tokenizer: tokenizer.Bytes()}), "256 tokens")
	expectError(t, exportGPT2(t, out+".safetensors", model, ExportOptions{}), "name the folder")
	model.Blocks[0].Mix.(*nn.Linear).Bias = nil
	expectError(t, exportGPT2(t, out, model, ExportOptions{}), "h.0.attn.c_proj.bias")
	empty, _ := gpt2.New(model.Config())
	expectError(t, exportGPT2(t, out, empty, ExportOptions{}), "no values")
	if left := readFolder(t, dir); len(left) > 0 {
		t.Errorf("refusals left %v", left)
	}
}

func TestNothingIsLostOrLeftBehind(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"out.bin", "."} {
		dir := t.TempDir()
		path, source := filepath.Join(dir, name), open(t, "testdata/bare-f16")
		check(t, open(t, "testdata/plain").Convert(t.Context(), path, ExportOptions{}))
		before := readFolder(t, dir)
		if err := source.Convert(t.Context(), path, ExportOptions{}); !errors.Is(err, fs.ErrExist) {
			t.Errorf("%s: got %v", name, err)
		}
		if err := source.Convert(cancelled, path, ExportOptions{Overwrite: true}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
		check(t, source.Convert(t.Context(), path, ExportOptions{Discard: true}))
		if !reflect.DeepEqual(readFolder(t, dir), before) {
			t.Errorf("%s changed", name)
		}
		check(t, source.Convert(t.Context(), path, ExportOptions{Overwrite: true}))
		expectLogits(t, path, transformersLogits(t, "bare-f16"))
	}
}

// saveRun makes a run with saves at steps 1 and 2, and returns the model of the last.
func saveRun(t *testing.T, r arch.Recipe) (dir string, model arch.Model) {
	dir = filepath.Join(t.TempDir(), "run")
	writer, err := runstore.Create(dir, runstore.Options{})
	check(t, err)
	defer writer.Close()
	model, err = r.Build()
	check(t, err)
	for step := 1; step <= 2; step++ {
		check(t, nn.Init(model, uint64(step)))
		_, err := writer.Save(runstore.Contents{Step: step, Model: r, Files: []runstore.File{
			{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }},
		}})
		check(t, err)
	}
	return dir, model
}

func smallRecipe() arch.Recipe {
	return arch.NewRecipe(builtin.GPT2(gpt2.Config{Layers: 2, Heads: 2, Width: 16, Vocab: 256, Context: 4}))
}

func TestDenseAndSparseRunsConvert(t *testing.T) {
	for _, r := range []arch.Recipe{smallRecipe(), smallRecipe().WithDensity(0.25, 4)} {
		dir, model := saveRun(t, r)
		f, want := open(t, dir), logitsOf(t, model)
		if f.Step != 2 || f.Recipe != r || f.Parameters() != nn.Count(model) {
			t.Errorf("got %+v", f)
		}
		check(t, f.Check(t.Context()))
		folder := convert(t, dir, "folder", false)
		for _, name := range []string{dir, f.Path, filepath.Join(f.Path, runstore.ModelFile), folder, convert(t, dir, "out.bin", false)} {
			expectLogits(t, name, want)
		}
		if got := open(t, folder).Recipe; got != smallRecipe() {
			t.Errorf("the folder holds %+v", got)
		}
		expectError(t, f.Convert(t.Context(), f.Path, ExportOptions{Overwrite: true}), "holds a run")
	}
}

func TestGRURunLoadsButDoesNotConvert(t *testing.T) {
	dir, model := saveRun(t, recipetest.Kinds()["gru"])
	expectLogits(t, dir, logitsOf(t, model))
	expectError(t, open(t, dir).Convert(t.Context(), t.TempDir(), ExportOptions{}), "gru", "only GPT-2")
}

func TestDamagedRunOffersTheSaveBefore(t *testing.T) {
	dir, _ := saveRun(t, smallRecipe())
	path := filepath.Join(open(t, dir).Path, runstore.ModelFile)
	good := contents(t, path)
	for _, at := range []int{8, bytes.Index(good, []byte("wpe")), len(good) - 1} {
		bad := slices.Clone(good)
		bad[at] ^= 1
		check(t, os.WriteFile(path, bad, 0o666))
		f, err := Open(t.Context(), builtin.Table(), dir, Options{})
		if err == nil {
			expectError(t, f.Check(t.Context()), "damaged", "step-1")
			_, err = f.Model(t.Context())
			f.Close()
		}
		expectError(t, err, "damaged", "step-1")
	}
}

func TestConfigSuitsStrictReaders(t *testing.T) {
	config := contents(t, convert(t, "testdata/plain", "folder", false), "config.json")
	for _, want := range []string{`"n_ctx": 5,`, `"embd_pdrop": 0.0,`, `"attn_pdrop": 0.0,`, `"resid_pdrop": 0.0,`} {
		if !bytes.Contains(config, []byte(want)) {
			t.Errorf("no %s in %s", want, config)
		}
	}
}
