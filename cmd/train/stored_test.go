package main

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/tensor"
)

type object = map[string]any

// settings reads a save's settings as jq and JavaScript do, with every number a float64.
func (d workDir) settings(run string) (settings object) {
	d.t.Helper()
	moduletest.OK(d.t, json.Unmarshal(d.open(run).Settings, &settings))
	return settings
}

// rewrite copies a run as if a release with other settings had made it.
func (d workDir) rewrite(run, to string, changes object) {
	d.t.Helper()
	save, settings := d.open(run), d.settings(run)
	maps.Copy(settings, changes)
	contents := runstore.Contents{Step: save.Step, Model: save.Model, Settings: settings, State: save.State}
	for _, name := range []string{runstore.ModelFile, runstore.OptimizerFile} {
		contents.Files = append(contents.Files, runstore.File{Name: name, Write: func(w io.Writer) error {
			_, err := w.Write(d.file(run, name))
			return err
		}})
	}
	w := moduletest.Must(runstore.Create(d.path(to), runstore.Options{}))
	defer w.Close()
	moduletest.Must(w.Save(contents))
}

func (d workDir) moment(run, name string) []float64 {
	r := bytes.NewReader(d.file(run, runstore.OptimizerFile))
	header := moduletest.Must(safetensors.ReadHeader(r, r.Size()))
	entry := header.Entries[slices.IndexFunc(header.Entries, func(e safetensors.Entry) bool { return e.Name == name })]
	values := make([]float64, entry.Len())
	moduletest.OK(d.t, safetensors.ReadValues(io.NewSectionReader(r, header.DataStart+entry.Begin, r.Size()), entry.DType, values))
	return values
}

func TestStoredSettings(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run(small, quiet, "-steps 1 -val-share 0.1 -keep 0 -out @run -seed 18446744073709551615 -max-time 90m")
	d.run("-resume @run -steps 2")
	got := d.settings("run")
	for key, want := range (object{
		"seed": "18446744073709551615", "max_time": "1h30m0s", "save_interval": "10m0s",
		"beta1": 0.9, "beta2": 0.99, "epsilon": 1e-8, "regrow_fraction": 0.3, "regrow_span": 0.75,
		"held_out_tokens": 56.0, "held_out_seq": 8.0, "data_version": 1.0, "val_share": 0.1, "keep": 0.0,
		"relative_paths": object{d.path("text.txt"): "../text.txt"},
	}) {
		if !reflect.DeepEqual(got[key], want) {
			t.Errorf("%s is %#v, want %#v", key, got[key], want)
		}
	}
	if got["written_by"] == "" {
		t.Error("the release is not named")
	}
}

func TestResumingUsesTheStoredOptimizerConstants(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run(small, quiet, "-steps 0 -schedule constant -lr 0.01 -out @start")
	d.rewrite("start", "run", object{"beta1": 0.5, "beta2": 0.75, "epsilon": 0.01})
	d.run("-resume @run -steps 1")
	// After one step, m = (1−β₁)g and v = (1−β₂)g², and a weight has moved by rate·g/(|g|+ε).
	const name = "ln_f.bias"
	m, v := d.moment("run", name+".exp_avg"), d.moment("run", name+".exp_avg_sq")
	for i, weight := range d.tensors("run")[name] {
		g := m[i] / 0.5
		if !near(v[i]/(g*g), 0.25) || !near(weight/0.01, -g/(math.Abs(g)+0.01)) {
			t.Errorf("element %d: moments %v and %v, weight %v", i, m[i], v[i], weight)
		}
	}
}

func TestResumingUsesTheStoredRegrowth(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run(models["sparse"], quiet, "-steps 1 -decay-steps 20 -out @start")
	const columns = "h.0.mlp.c_fc.columns"
	for name, c := range map[string]struct {
		changes object
		moves   bool
	}{
		"usual": {nil, true},
		"over":  {object{"regrow_span": 0.1}, false},      // at step 2
		"few":   {object{"regrow_fraction": 0.03}, false}, // under one of the 26 blocks
	} {
		d.rewrite("start", name, c.changes)
		d.run("-steps 3 -resume @" + name)
		if moved := !slices.Equal(d.tensors(name)[columns], d.tensors("start")[columns]); moved != c.moves {
			t.Errorf("with %v, blocks moved: %v", c.changes, moved)
		}
	}
}

// released makes a run look like one of data version 0, which held out a tail.
func released(tail int) object {
	return object{"data_version": nil, "held_out_seq": nil, "held_out_of": nil, "held_out_sum": nil, "held_out_tokens": tail}
}

func TestAReleasedRunKeepsItsTailAndOrder(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run(small, "-sample-every 0 -steps 0 -lr 0 -val-batches 1 -out @start")
	d.rewrite("start", "run", released(190))
	got := d.run("-resume @run -steps 3")

	// At a rate of 0 the weights stay, so the losses show which rows were taken.
	model, tok, err := checkpoint.LoadGPT2(t.Context(), d.path("start"), checkpoint.Options{})
	moduletest.OK(t, err)
	corpus := moduletest.Must(data.Open(t.Context(), []string{d.path("text.txt")}, data.Options{Tokenizer: tok, ScratchDir: d.dir}))
	defer corpus.Close()
	loss := func(rows *data.Rows, first int) float64 {
		x, y, err := rows.Batch(int64(first), 4)
		moduletest.OK(t, err)
		tape := autograd.NewTape(autograd.TapeOptions{})
		return tensor.Values[float64](moduletest.Must(tape.Predict(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(x), tape.Input(y)) })))[0]
	}
	for i, step := range got.only("step") {
		if want := loss(moduletest.Must(corpus.Slice(0, 401).Shuffled(8, 1337)), 4*i); !near(step.Loss, want) {
			t.Errorf("step %d has the loss %v, want %v", step.Step, step.Loss, want)
		}
	}
	if want := loss(moduletest.Must(corpus.Slice(401, 591).InOrder(8)), 0); !near(got.last().BestLoss, want) || got[0].ValTokens != 190 {
		t.Errorf("got %+v and %+v, want the loss %v", got[0], got.last(), want)
	}
}

func TestAReleasedRunOnMisreadDataGoesOnInANewFolder(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("jokes.csv", "id,text\n"+strings.Repeat("7,\"A joke, of a kind.\"\n", 30))
	job := small + " -data @jokes.csv -sample-every 0 -decay-steps 9"
	d.run(job, "-data-format text -steps 2 -out @start")
	asReleased := released(70)
	asReleased["reading"] = object{"format": "auto", "field": "text"}
	d.rewrite("start", "run", asReleased)
	before := d.contents("run")

	wantPhrases(t, d.try(job, "-out @run -y 1 -steps 3").OK(t).Stderr, "misread", "jokes.csv", "run-from-2")
	if steps := d.run(job, "-out @run -y 1 -steps 4").only("step").steps(); !slices.Equal(steps, []int{4}) || d.open("run-from-2").Step != 4 {
		t.Errorf("the repeated command made the steps %v", steps)
	}
	if !maps.Equal(d.contents("run"), before) {
		t.Error("the run has changed")
	}
	if d.run("-resume @run -data-format text -steps 3").last().Step != 3 || d.open("run").Step != 3 {
		t.Error("as plain text it did not go on in its own folder")
	}

	d.rewrite("start", "shortened", asReleased)
	d.write("jokes.csv", "id,text\n"+strings.Repeat("7,\"A joke, of a kind.\"\n", 20))
	d.try("-resume @shortened -steps 3").Fails(t, 1, "has changed")

	d.run(small, quiet, "-steps 1 -out @plain")
	d.rewrite("plain", "edited", released(0))
	d.write("text.txt", strings.Repeat("other words ", 20))
	d.try("-resume @edited -steps 2").Fails(t, 1, "has changed")
}

func TestStrangeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.run(small, quiet, "-steps 1 -out @run")
	for name, c := range map[string]struct {
		changes object
		want    string
	}{
		"newer":   {object{"label_smoothing": 0.1}, `newer gradus, or from another program: unknown field "label_smoothing"`},
		"nested":  {object{"reading": object{"lowercase": true}}, `unknown field "lowercase"`},
		"lacking": {object{"epsilon": nil}, "missing or impossible"},
		"long":    {released(1000), "the 1000 that are held out"},
		"order":   {object{"data_version": 2}, "newer gradus"},
	} {
		d.rewrite("run", name, c.changes)
		d.try("-steps 2 -resume @"+name).Fails(t, 1, c.want)
	}
	d.run("-ckpt @newer -steps 1 -no-save", quiet)
}

func TestAMovedRunFindsItsData(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	move := func(from, to string) { moduletest.OK(t, os.Rename(d.path(from), d.path(to))) }
	moduletest.OK(t, os.Mkdir(d.path("a"), 0o777))
	move("text.txt", "a/text.txt")
	d.write("a/val.txt", "words to validate on")
	common := small + " -data @a/t*.txt -val-data @a/val.txt -sample-every 0 -decay-steps 9"
	d.run(common, "-steps 4 -out @straight")
	d.run(common, "-steps 1 -out @a/runs/run")

	move("a", "b")
	if r := d.try("-resume @b/runs/run -steps 2").OK(t); !strings.Contains(r.Stderr, "moved with the run") || strings.Contains(r.Stderr, "warning") {
		t.Errorf("it said %q", r.Stderr)
	}
	move("b", "c")
	d.run("-resume @c/runs/run/save-0002-step-2 -steps 3 -out @c/branch")

	move("c/branch", "alone")
	move("c", "d")
	d.try("-resume @alone -steps 4").Fails(t, 1, "t*.txt", "where it is now with -data")
	d.try("-resume @alone -steps 4 -data @d/text.txt").Fails(t, 1, "val.txt", "where it is now with -val-data")
	d.run("-resume @alone -steps 4 -data @d/text.txt -val-every 0")
	d.wantSameBits("alone", "straight")
}

func TestAGlobInTheHomeFolderResumes(t *testing.T) {
	d := newWorkDir(t)
	t.Setenv("HOME", d.dir)
	t.Setenv("USERPROFILE", d.dir)
	d.run(small, quiet, "-data ~/*.txt -steps 1 -out @run")
	d.run("-resume @run -steps 2")
}

func TestAFileNameNeedNotBeUTF8(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	if err := os.Rename(d.path("text.txt"), d.path("caf\xe9.txt")); err != nil {
		t.Skip(err)
	}
	d.run(small, quiet, "-data @caf\xe9.txt -steps 1 -out @run")
	d.run("-resume @run -steps 2 -data @caf\xe9.txt") // JSON can't hold the name.
}
