package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/nn"
)

const fixtures = "../../internal/store/modelfile/testdata/"

func run(t *testing.T, args ...string) clitest.Result { return clitest.Run(t, command(), args...) }

func TestInfo(t *testing.T) {
	for name, phrases := range map[string][]string{
		"bf16.bin": {"llm.c checkpoint, version 5", "layers 2, heads 2, width 6, context 5, vocabulary 11", "1,128 (BF16)"},
		"unusual":  {"Hugging Face", "MLP width of 10", "untied head", "tokenizer   unknown"},
	} {
		output := run(t, "info", fixtures+name).OK(t).Stdout
		for _, phrase := range phrases {
			if !strings.Contains(output, phrase) {
				t.Errorf("%s: the output lacks %q:\n%s", name, phrase, output)
			}
		}
	}
}

func TestInfoOfTheBestWeightsHasTheirLoss(t *testing.T) {
	r := recipetest.Kinds()["dense"]
	dir, model := recipetest.Run(t, r, 1)
	w, err := runstore.Create(t.TempDir(), runstore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	weights := runstore.File{Name: runstore.ModelFile, Write: func(w io.Writer) error { return nn.Save(w, model) }}
	best, err := w.SaveBest(runstore.Contents{Model: r, Files: []runstore.File{weights}}, 2.34567)
	if err != nil {
		t.Fatal(err)
	}
	if output := run(t, "info", best).OK(t).Stdout; !strings.Contains(output, "val loss    2.3457\n") {
		t.Errorf("got %s", output)
	}
	if output := run(t, "info", dir).OK(t).Stdout; strings.Contains(output, "val loss") {
		t.Errorf("got %s", output)
	}
}

func TestConvert(t *testing.T) {
	type infoLine struct {
		Format                  string
		Version, Layers, Params int
		DTypes                  []string
	}
	out := filepath.Join(t.TempDir(), "out.bin")
	expect := func(version int, dtype string) {
		t.Helper()
		lines := clitest.JSONLines[infoLine](t, run(t, "info", "-json", out).OK(t))
		if got := lines[0]; got.Format != "llm.c" || got.Version != version || got.Layers != 2 || got.Params != 1128 ||
			!slices.Equal(got.DTypes, []string{dtype}) {
			t.Errorf("got %+v", got)
		}
	}
	lines := clitest.JSONLines[convertLine](t, run(t, "convert", "-json", fixtures+"plain", out).OK(t))
	if !slices.Equal(lines, []convertLine{{"llm.c", out}}) {
		t.Errorf("got %+v", lines)
	}
	run(t, "convert", fixtures+"plain", out, "-bf16").Fails(t, 1, "already exists", "-force")
	expect(3, "F32")
	run(t, "convert", fixtures+"plain", out, "-bf16", "-force").OK(t)
	expect(5, "BF16")
}

func TestInfoFailsOnWeightsThatAreNotFinite(t *testing.T) {
	for out, file := range map[string]string{"out.bin": "", "folder": "model.safetensors"} {
		for _, value := range []string{"\x00\x00\xc0\x7f", "\x00\x00\x80\xff"} {
			model := filepath.Join(t.TempDir(), out)
			run(t, "convert", fixtures+"plain", model).OK(t)
			path := filepath.Join(model, file)
			weights, _ := os.ReadFile(path)
			copy(weights[len(weights)-4:], value)
			if err := os.WriteFile(path, weights, 0o666); err != nil {
				t.Fatal(err)
			}
			run(t, "info", "-json", model).Fails(t, 1, "damaged", "ln_f.bias")
		}
	}
}

func TestFailures(t *testing.T) {
	run(t, "info", fixtures+"logits.json").Fails(t, 1, "logits.json: it is a JSON file, not a model")
	run(t, "convert", fixtures+"unusual", filepath.Join(t.TempDir(), "out.bin")).Fails(t, 1, "n_inner")
	run(t, "convert", fixtures+"plain").Fails(t, 2)
}
