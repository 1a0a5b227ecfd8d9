package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

func TestEpochs(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.write("40rows.txt", stories.Generate(1, 400)[:320])
	job := small + " " + quiet + " -data @40rows.txt"
	for flags, want := range map[string]int{
		"-epochs 1": 10, "-epochs 1.1": 11, "-epochs 0.01": 1, "-epochs 0": 0, "-epochs 1 -batch 3": 14,
		"-epochs 2 -batch 2 -accum 2 -replicas 2": 10, "-epochs 1 -val-share 0.5": 5, "-epochs 0.5 -max-time 1h": 5,
	} {
		if got := d.run(job, "-no-save", flags).last().Step; got != want {
			t.Errorf("%s made %d steps, want %d", flags, got, want)
		}
	}
	wantPhrases(t, d.try(job, "-steps 25 -dry-run").OK(t).Stdout, "to step 25, which makes 2.5 epochs")
	for range 2 {
		if got := d.run(job, "-epochs 1.1 -out @job -y 1").last().Step; got != 11 {
			t.Errorf("a repeated job ended at step %d", got)
		}
	}
	d.run(job, "-epochs 1 -out @run")
	steps := d.run("-resume @run -epochs 2 -batch 8").only("step")
	if first := steps[0]; first.Epoch != 1.2 || first.Tokens != 64 || steps.last().Epoch != 2 || steps.last().Step != 15 {
		t.Errorf("a second epoch of larger batches made %+v", steps)
	}
}

func TestKeep(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for run, want := range map[string]int{"0": 5, "1": 1, "3": 3} {
		d.run(small, "-sample-every 0 -steps 3 -save-every 1 -keep", run, "-out @"+run)
		d.run("-steps 5 -resume @" + run)
		if saves := moduletest.Must(filepath.Glob(d.path(run + "/save-*"))); len(saves) != want || d.open(run+"/best").Step != 5 {
			t.Errorf("-keep %s left %v", run, saves)
		}
	}
}

// overfitting has a model of letters to fine-tune, and data whose validation loss soon rises.
func overfitting(t *testing.T) (d workDir, job string) {
	d = newWorkDir(t)
	d.run(small, quiet, "-steps 0 -out @base")
	d.write("ab.txt", strings.Repeat("ab", 800))
	d.write("val.txt", strings.Repeat("abababcd", 8))
	return d, "-ckpt @base -data @ab.txt -val-data @val.txt -lr 0.05 -sample-every 0"
}

func TestAFineTuneChoosesItsLengthAndKeepsItsBest(t *testing.T) {
	t.Parallel()
	d, job := overfitting(t)
	got := d.run(job, "-out @run")
	val, done := got.only("val"), got.last()
	lowest := slices.MinFunc(val, func(a, b line) int { return cmp.Compare(a.Loss, b.Loss) })
	if done.BestStep != lowest.Step || done.BestLoss != lowest.Loss || lowest.Step == 0 || done.Step != lowest.Step+3*10 || done.Step >= 100 {
		t.Fatalf("it ended with %+v after %+v", done, val)
	}
	if first := d.run("-ckpt @run/best -data @ab.txt -val-data @val.txt -steps 0 -no-save").only("val")[0]; first.Loss != lowest.Loss {
		t.Errorf("the best weights give the loss %v, want %v", first.Loss, lowest.Loss)
	}
	d.try("-resume @run/best").Fails(t, 1, "-ckpt")

	r := d.try(job, "-out @run -y 1").OK(t)
	wantPhrases(t, r.Stdout, "done: 0 steps", "is in "+d.path("run/best")+"\n")
	wantPhrases(t, r.Stderr, "no new best", "-steps")
	if again := d.run("-resume @run -steps 110").last(); again.Step != 110 || again.BestStep != lowest.Step {
		t.Errorf("with a length it ended with %+v", again)
	}
}

func TestAGivenLengthIsObeyed(t *testing.T) {
	t.Parallel()
	d, job := overfitting(t)
	for flags, want := range map[string]int{"-steps 90 -val-every 5": 90, "-epochs 2 -val-every 5": 100, "-patience 0": 100, "-val-every 0": 100} {
		if got := d.run(job, "-no-save", flags).last().Step; got != want {
			t.Errorf("%s made %d steps, want %d", flags, got, want)
		}
	}
	if done := d.run(job, "-no-save -steps 90 -val-every 5 -patience 2").last(); done.Step != done.BestStep+10 {
		t.Errorf("with a patience too it ended with %+v", done)
	}
}
