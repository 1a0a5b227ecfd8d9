package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestASaveHoldsOnlyTheAdapter(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "chat"), newWorkDir(t)
	const scoring = "-seq 8 -steps 0 -no-save -sample-every 0"
	got := d.run("-ckpt", c.Dir, "-seq 8 -lora 2 -lora-alpha 5 -lora-targets q_proj,down_proj -steps 4 -out @run")
	const want = 2*(12+12) + 2*(8+12)
	if base := d.run("-ckpt", c.Dir, scoring); got[0].Trainable != want || got[0].Params != base[0].Params+want || got[1].Loss != base[1].Loss {
		t.Errorf("it began %+v, and the base %+v", got[:2], base[:2])
	}
	for _, run := range []string{"run", "run/best"} {
		if saved := d.tensors(run); len(saved) != 4 || len(saved["layers.0.mlp.down_proj.lora_B.weight"]) != 24 {
			t.Errorf("%s has %v", run, saved)
		}
	}

	moduletest.OK(t, d.openModel("run").ConvertAdapter(t.Context(), d.path("adapter"), modelfile.ExportOptions{}))
	trained := got.only("val").last().Loss
	for _, model := range []string{"@run", "@adapter", d.export("run")} {
		if loss := d.run("-ckpt", model, scoring).only("val")[0].Loss; !near(loss, trained) || loss == got[1].Loss {
			t.Errorf("%s has the loss %v, and the run %v", model, loss, trained)
		}
	}
	d.run("-ckpt @adapter -seq 8 -steps 1 -out @more")
	if len(d.tensors("more")) != 4 {
		t.Error("a run from an adapter trains more than that")
	}
	d.try("-ckpt @run -lora 3").Fails(t, cli.StatusUsage, "has an adapter", "merge")
	d.try("-resume @run -lora 3").Fails(t, cli.StatusUsage, "keeps its model")
	d.run("-resume @run -lora 2 -lora-alpha 5 -lora-targets q_proj,down_proj -steps 5")
}

func TestARunFailsClearlyIfItsBaseHasChanged(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "chat"), newWorkDir(t)
	d.run("-ckpt", c.Dir, "-seq 8 -lora 2 -steps 1 -out @run", quiet)
	for name, change := range map[string]func(string) string{
		"model.safetensors": func(text string) string { return text[:len(text)-2] + "\x01\x02" },
		"config.json":       func(text string) string { return strings.Replace(text, "10000.0", "500.0", 1) },
	} {
		original := string(moduletest.Must(os.ReadFile(c.Dir + "/" + name)))
		c.Write(t, name, change(original))
		d.try("-resume @run -steps 2").Fails(t, cli.StatusFailure, c.Dir, "has changed", map[string]string{"model.safetensors": "restore its weights", "config.json": "restore its config"}[name])
		d.try("-ckpt @run -no-save").Fails(t, cli.StatusFailure, c.Dir, "has changed")
		c.Write(t, name, original)
	}
	d.run("-resume @run -steps 2")
	moduletest.OK(t, os.RemoveAll(c.Dir))
	d.try("-resume @run -steps 3").Fails(t, cli.StatusFailure, c.Dir, "missing")
}

func TestWrongUseOfLoRA(t *testing.T) {
	d := newWorkDir(t)
	d.run(models["gru"], quiet, "-steps 1 -out @gru")
	d.run(models["sparse"], quiet, "-steps 1 -out @sparse")
	for flags, want := range map[string]string{
		"-lora 2":                                      "-ckpt",
		models["llama"] + " -lora-alpha 2":             "need -lora",
		models["llama"] + " -lora-alpha 0":             "need -lora",
		models["lora"] + " -lora-targets ,":            "is empty",
		models["lora"] + " -lora-alpha -1":             "alpha",
		models["lora"] + " -lora-targets lm_head":      "lm_head can't take",
		models["lora"] + " -lora-targets q_proj,query": "k_proj",
		models["lora"] + " -density 0.5 -block 2":      "sparse",
		"-ckpt @gru -lora 2":                           "GRU",
		"-ckpt @sparse -lora 2":                        "dense",
	} {
		d.try(flags, "-no-save").Fails(t, cli.StatusUsage, want)
	}
}

func TestAnAdapterNamesItsBaseWhereThatIsNow(t *testing.T) {
	c, d := recipetest.CopyCarried(t, "chat"), newWorkDir(t)
	moduletest.OK(t, os.CopyFS(d.path("old/base"), os.DirFS(c.Dir)))
	t.Chdir(d.path("old"))
	d.run("-ckpt base -seq 8 -lora 2 -steps 1 -out run", quiet)
	moduletest.OK(t, os.Rename(d.path("old"), d.path("new")))
	t.Chdir(d.path("new"))
	moduletest.OK(t, d.openModel("new/run").ConvertAdapter(t.Context(), d.path("adapter"), modelfile.ExportOptions{}))
	d.openModel("adapter")
}

func TestARunKeepsTheSavesThatAreAnAdaptersBase(t *testing.T) {
	d := newWorkDir(t)
	d.run(small, "-steps 2 -sample-every 0 -val-share 0.1 -out @base")
	d.run("-ckpt @base -lora 2 -steps 1 -out @of-save", quiet)
	d.run("-resume @base -steps 4 -val-every 1")
	d.run("-ckpt @base/best -lora 2 -steps 1 -out @of-best", quiet)
	d.run("-resume @base -steps 9 -save-every 1 -keep 1")
	kept, _ := filepath.Glob(d.path("base/base-*"))
	if len(kept) < 2 {
		t.Errorf("it kept %v", kept)
	}
	for _, adapter := range []string{"@of-save", "@of-best"} {
		d.run("-steps 2 -resume", adapter)
	}
}
