package checkpoint_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
)

func TestALlamaGoesInAndOutWithItsFiles(t *testing.T) {
	c, out := recipetest.CopyCarried(t, "chat"), t.TempDir()
	model, tok, err := checkpoint.LoadLlama(t.Context(), c.Dir, checkpoint.Options{})
	check(t, err)
	check(t, checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{Tokenizer: tok}))
	c.ExpectIn(t, out)
	back, tok, err := checkpoint.LoadLlama(t.Context(), out, checkpoint.Options{})
	check(t, err)
	ids := tok.EncodePrompt(c.Prompt)
	if logits := recipetest.NextLogits(t, back, ids); logits[c.Greedy[0]] != slices.Max(logits) ||
		!slices.Equal(logits, recipetest.NextLogits(t, model, ids)) || !slices.Equal(tok.EndIDs(), c.Ends) {
		t.Errorf("the model or its ends, %v, changed", tok.EndIDs())
	}

	_, _, notGPT2 := checkpoint.LoadGPT2(t.Context(), out, checkpoint.Options{})
	_, _, notLlama := checkpoint.LoadLlama(t.Context(), plain, checkpoint.Options{})
	gru := moduletest.Must(recipetest.Kinds()["gru"].Build())
	for want, err := range map[string]error{
		"not a GPT-2":     notGPT2,
		"ends in .gguf":   checkpoint.Export(t.Context(), t.TempDir(), model, checkpoint.ExportOptions{Quantize: "f32"}),
		"not a Llama":     notLlama,
		"only GPT-2":      checkpoint.Export(t.Context(), out+"/a.bin", model, checkpoint.ExportOptions{}),
		"would delete it": checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{Overwrite: true}),
		"nn.Save":         checkpoint.Export(t.Context(), t.TempDir(), gru, checkpoint.ExportOptions{}),
		"nil":             checkpoint.Export(t.Context(), t.TempDir(), (*gpt2.Model)(nil), checkpoint.ExportOptions{}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATokenizerOfAnotherKindIsExportedFromItsCheckpoint(t *testing.T) {
	c, out := recipetest.CopyCarried(t, "chat"), t.TempDir()
	c.MakeForeign(t)
	stored, err := checkpoint.Open(t.Context(), c.Dir, checkpoint.Options{})
	check(t, err)
	model, err := stored.NewModel()
	check(t, err)
	check(t, errors.Join(stored.Load(t.Context(), model), stored.Close()))
	check(t, checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{TokenizerFrom: stored}))
	c.ExpectIn(t, out)
}

func TestQuantizeChoosesTheTypeOfAGGUFFile(t *testing.T) {
	model, tok, err := checkpoint.LoadLlama(t.Context(), recipetest.CopyCarried(t, "chat").Dir, checkpoint.Options{})
	check(t, err)
	size := func(quantize string) int64 {
		path := filepath.Join(t.TempDir(), "a.gguf")
		check(t, checkpoint.Export(t.Context(), path, model, checkpoint.ExportOptions{Tokenizer: tok, Quantize: quantize}))
		return moduletest.Must(os.Stat(path)).Size()
	}
	if usual, half, full := size(""), size("f16"), size("f32"); usual != half || full <= half {
		t.Errorf("the sizes are %d, %d and %d", usual, half, full)
	}
}
