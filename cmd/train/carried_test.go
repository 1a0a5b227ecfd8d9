package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

func (d workDir) openModel(name string) *modelfile.File {
	d.t.Helper()
	f, err := modelfile.Open(d.t.Context(), builtin.Table(), d.path(name), modelfile.Options{})
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(f.Close)
	return f
}

// export converts a run to a new folder.
func (d workDir) export(run string) string {
	d.t.Helper()
	dir := d.t.TempDir()
	if err := d.openModel(run).Convert(d.t.Context(), dir, modelfile.ExportOptions{}); err != nil {
		d.t.Fatal(err)
	}
	return dir
}

func TestARunCarriesItsModelsFiles(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "chat"), newWorkDir(t)
	job := "-ckpt " + c.Dir + " -seq 8 -decay-steps 6 -warmup 1 -save-every 1 -val-every 2 -sample-tokens 3"
	if samples := d.run(job, "-steps 6 -out @straight").only("sample"); len(samples) == 0 || !strings.Contains(d.contents("text.txt")[d.path("text.txt")], samples[0].Prompt) {
		t.Errorf("the samples are %+v", samples)
	}
	d.run(job, "-steps 3 -out @resumed")
	d.run(job, "-steps 2 -replicas 2 -zero 3 -out @replicas")
	hidden := c.Dir + "-moved"
	if err := os.Rename(c.Dir, hidden); err != nil {
		t.Fatal(err)
	}
	c.Dir = hidden
	d.run("-resume @resumed -steps 5 -out @branch")
	d.run("-resume @resumed -steps 6")
	d.wantSameBits("resumed", "straight")
	d.run("-ckpt @straight/best -seq 8 -steps 1 -out @second")
	for _, run := range []string{"resumed", "resumed/best", "replicas", "branch", "branch/best", "second"} {
		c.ExpectIn(t, d.open(run).Dir)
		c.ExpectIn(t, d.export(run))
		if ends := moduletest.Must(d.openModel(run).Tokenizer()).EndIDs(); !slices.Equal(ends, c.Ends) {
			t.Errorf("%s ends at %v", run, ends)
		}
	}
	if kept, _ := filepath.Glob(d.path("*/kept-*")); len(kept) > 0 {
		t.Errorf("pruning left %v", kept)
	}
	d.try("-ckpt @straight -preset llmc -i @text.txt").Fails(t, cli.StatusUsage, "only GPT-2", "Llama")
}

func TestAForeignTokenizerTravelsWithTokenFiles(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "added"), newWorkDir(t)
	c.MakeForeign(t)
	d.try("-ckpt", c.Dir, "-seq 8 -no-save").Fails(t, cli.StatusFailure, "SentencePiece", "token files")
	var ids []byte
	for i := range 300 {
		ids = binary.LittleEndian.AppendUint16(ids, uint16(i*7%271))
	}
	d.write("ids.bin", string(ids))
	d.run("-ckpt", c.Dir, "-data @ids.bin -seq 8 -steps 1 -out @run")
	d.run("-resume @run -steps 2")
	c.ExpectIn(t, d.export("run"))
	if _, err := d.openModel("run").Tokenizer(); err == nil || !strings.Contains(err.Error(), "SentencePiece") {
		t.Errorf("got %v", err)
	}
}

func TestANewModelTakesAnyTokenizer(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "added"), newWorkDir(t)
	for _, name := range []string{"model.safetensors", "config.json", "added_tokens.json"} {
		if err := os.Remove(filepath.Join(c.Dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	// With 16 bits, this id would be the end-of-text token's.
	c.Write(t, "vocab.json", strings.Replace(string(moduletest.Must(os.ReadFile(filepath.Join(c.Dir, "vocab.json")))), `"a":65,`, `"a":65536,`, 1))
	d.write("text.txt", strings.Repeat("a", 200))
	job := "-new tiny -layers 1 -heads 1 -width 4 -context 4 -batch 1 -lr 0.3 -val-every 0 -sample-tokens 3 -y 1 -out @run -tokenizer " + c.Dir
	d.run(job, "-steps 20 -schedule constant")
	if sample := d.run(job, "-steps 40").only("sample").last(); sample.Text != "aaa" {
		t.Errorf("got %+v", sample)
	}
	if vocab := d.openModel("run").Recipe.Sizes().Vocab; vocab != 65537 {
		t.Errorf("the vocabulary is %d", vocab)
	}
	c.ExpectIn(t, d.export("run"))
	d.try("-resume @run -tokenizer bytes").Fails(t, cli.StatusUsage, "keeps its model")
}

func TestAPadTokenAddedToGPT2IsKept(t *testing.T) {
	d := newWorkDir(t)
	c := recipetest.Carried{Dir: d.path("padded")}
	model := moduletest.Must(gpt2.New(gpt2.Config{Layers: 1, Heads: 1, Width: 2, Vocab: 50258, Context: 4}))
	if err := errors.Join(
		nn.Init(model, 1), checkpoint.Export(t.Context(), c.Dir, model, checkpoint.ExportOptions{Tokenizer: tokenizer.GPT2()}),
		os.Remove(d.path("padded/tokenizer.json")),
	); err != nil {
		t.Fatal(err)
	}
	c.Write(t, "added_tokens.json", `{"[PAD]": 50257}`)
	c.Write(t, "special_tokens_map.json", `{"pad_token": "[PAD]"}`)
	c.Write(t, "generation_config.json", `{"eos_token_id": 50256, "pad_token_id": 50257}`)
	for run, flag := range map[string]string{"own": "", "named": "-tokenizer gpt2"} {
		job := "-ckpt @padded -batch 1 -y 1 -out @" + run
		d.run(job, quiet, flag, "-steps 0")
		d.run(job, quiet, flag, "-steps 1")
		dir := d.export(run)
		c.ExpectIn(t, dir)
		config := moduletest.Must(os.ReadFile(filepath.Join(dir, "config.json")))
		if ids := moduletest.Must(tokenizer.Load(dir)).Encode("[PAD]"); !slices.Equal(ids, []int32{50257}) || !bytes.Contains(config, []byte(`"pad_token_id": 50257`)) {
			t.Errorf("%s: the pad token is %v, and the config %s", run, ids, config)
		}
	}
}
