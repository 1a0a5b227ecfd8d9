package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestResumingIsExact(t *testing.T) {
	t.Parallel()
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newWorkDir(t) // Its first epoch ends inside step 13.
			common := model + " -batch 3 -accum 2 -decay-steps 20 -lr 0.01 " + quiet
			want := d.run(common, "-steps 20 -out @straight")
			got := append(d.run(common, "-steps 10 -out @run"), d.run("-resume @run -steps 20")...)
			wantFigures(t, "resumed", "step", got, want, exactly)
			d.wantSameBits("run", "straight")
		})
	}
}

func TestSparsePatternsRegrow(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	common := models["sparse"] + " -steps 3 -decay-steps 20 " + quiet
	d.run(common, "-out @moving")
	d.run(common, "-out @fixed -regrow-every 0")
	moving, fixed := d.tensors("moving")["h.0.mlp.c_fc.columns"], d.tensors("fixed")["h.0.mlp.c_fc.columns"]
	if len(moving) != len(fixed) || slices.Equal(moving, fixed) {
		t.Errorf("with regrowth the columns are %v, and without %v", moving, fixed)
	}
}

func TestResumingKeepsWhatIsNotGiven(t *testing.T) {
	d := newWorkDir(t)
	t.Chdir(d.dir)
	first := small + " -data text.txt -steps 2 -lr 0.01 -lr-floor 0.1 -schedule linear -out @run -y 1 " + quiet
	d.run(first)
	t.Chdir(t.TempDir())
	if step := d.run("-resume @run -steps 3 -no-save").only("step"); len(step) != 1 || !near(1000*step[0].LR, 1) {
		t.Errorf("past the schedule's end: %+v", step)
	}
	if step := d.run("-resume @run -steps 3 -lr 0.1 -out @branch").only("step"); !near(100*step[0].LR, 1) {
		t.Errorf("with a new rate: %+v", step)
	}
	if run, branch := d.open("run").Step, d.open("branch").Step; run != 2 || branch != 3 {
		t.Errorf("the run is at step %d and its branch at %d", run, branch)
	}
	if r := d.try("-resume @run").OK(t); !strings.Contains(r.Stderr, "give a larger -steps") {
		t.Errorf("a finished run said %q", r.Stderr)
	}
	t.Chdir(d.dir)
	if steps := d.run(first, "-steps 4").only("step").steps(); !slices.Equal(steps, []int{3, 4}) {
		t.Errorf("the first command made the steps %v the second time", steps)
	}

	d.try(small, "-out @run").Fails(t, 1, "already holds a run", "-resume")
	for _, change := range []string{"-layers 2", "-new gru", "-density 0.5 -block 1", "-tokenizer gpt2", "-ckpt @branch", "-preset llmc"} {
		d.try("-resume @run", change).Fails(t, 2, "keeps its")
	}
}

func TestResumingOnChangedDataIsRefused(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{"text.txt": "training data has changed", "val.txt": "validation data has changed"} {
		d := newWorkDir(t)
		d.write("val.txt", "words to validate on")
		job := small + " -val-data @val.txt -sample-every 0 -decay-steps 9 -save-every 1 -out @run -y 1"
		d.run(job, "-steps 2")
		if r := d.try("-resume @run -steps 3 -no-save").OK(t); r.Stderr != "" {
			t.Errorf("with the same data it said %q", r.Stderr)
		}
		d.write(file, "?"+d.contents(file)[d.path(file)][1:])
		before := d.contents("run")
		for _, again := range []string{job, "-resume @run", "-resume @run -out @run", "-resume @run -data @text.txt", "-resume @run/save-0001-step-1"} {
			d.try(again, "-steps 5").Fails(t, 1, want, "-out NEW")
		}
		wantPhrases(t, d.try("-resume @run -steps 5 -out @new").OK(t).Stderr, want)
		if d.run("-resume @new -steps 6").last().Step != 6 || !maps.Equal(d.contents("run"), before) {
			t.Error("it did not go on in the new folder alone")
		}
	}
}

func TestResumingOnAShorterPipeIsRefused(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	text := d.contents("text.txt")[d.path("text.txt")]
	pipe := func(text, steps string) (r clitest.Result) {
		var stdout, stderr strings.Builder
		streams := cli.Streams{Stdin: strings.NewReader(text), Stdout: &stdout, Stderr: &stderr}
		r.Status = commandWith(nil).Run(t.Context(), streams, d.args(small, quiet, "-data - -out @run -y 1 -steps", steps))
		r.Stdout, r.Stderr = stdout.String(), stderr.String()
		return r
	}
	pipe(text, "1").OK(t)
	pipe(text[:300], "3").Fails(t, 1, "has changed")
	pipe(text, "2").OK(t)
	if d.open("run").Step != 2 {
		t.Error("the whole pipe was not resumed")
	}
}

func TestGoingBackGoesOnInANewFolder(t *testing.T) {
	t.Parallel()
	for _, replicas := range []string{"-replicas 1", "-replicas 2 -zero 3"} {
		d := newWorkDir(t)
		d.run(small, replicas, "-steps 4 -save-every 2 -val-every 2 -sample-every 0 -out @run")
		before := d.contents("run")
		for _, c := range []struct{ flags, folder string }{{"-steps 2", "run-from-2"}, {"", "run-from-2-2"}} {
			wantPhrases(t, d.try("-resume @run/save-0001-step-2", c.flags).OK(t).Stderr, "new folder "+d.path(c.folder)+";")
		}
		d.wantSameBits("run-from-2-2", "run")
		if !maps.Equal(d.contents("run"), before) {
			t.Error("the run has changed")
		}
		d.run("-resume @run/save-0002-step-4 -steps 5")
		if d.open("run").Step != 5 {
			t.Error("the newest save did not go on in place")
		}
	}
}

func TestTheRateThatIsUsedIsPrinted(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	if start := d.run(small, quiet, "-steps 20 -lr 0.01 -optimizer adamw -out @run")[0]; start.LR != 0.01 {
		t.Errorf("a new run printed the rate %v", start.LR)
	}
	r := d.try("-resume @run -steps 40 -no-save").OK(t)
	wantPhrases(t, r.Stdout, "rate 0.001,", "lr 1.00e-03")
	wantPhrases(t, r.Stderr, "-decay-steps 40")
	if got := d.run("-resume @run -steps 40 -decay-steps 40"); got[0].LR != 0.01 || !near(100*got[1].LR, 1) {
		t.Errorf("on the longer schedule it printed %+v", got[:2])
	}
}

// The weights after the first such update are finite, and give no finite loss.
func TestAfterDivergingTheSaveThatIsNamedGoesOn(t *testing.T) {
	t.Parallel()
	const wild = "-lr 1e20 -warmup 0 -save-every 1"
	for _, flags := range []string{quiet, "-sample-every 0 -keep 1"} {
		for good, want := range []string{"step-0", "step-1"} {
			for _, steps := range []int{good + 1, 9} {
				d := newWorkDir(t)
				job := fmt.Sprint(small, " ", flags, " -decay-steps 9 -out @run -y 1")
				if good > 0 {
					d.run(job, "-steps 1")
				}
				r := d.try(job, wild, fmt.Sprint("-steps ", steps))
				r.Fails(t, 1, "diverged", want+" and a lower -lr")
				named := regexp.MustCompile(`-resume (\S+)`).FindStringSubmatch(r.Stderr)[1]
				for _, from := range []string{named + " -no-save", "@run"} {
					if got := d.run("-resume", from, "-lr 1e-4 -steps 3").only("step"); len(got) != 3-good || got[0].Loss > 6 {
						t.Errorf("from %s it made %+v", from, got)
					}
				}
			}
		}
	}
}

// tripwire acts when step 3 is printed.
type tripwire func() error

func (act tripwire) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(`"step":3,`)) {
		return 0, act()
	}
	return len(p), nil
}

func TestEveryStopSavesAndResumesExactly(t *testing.T) {
	t.Parallel()
	for _, replicas := range []string{"-replicas 1", "-replicas 2 -zero 3"} {
		d := newWorkDir(t)
		common := fmt.Sprint(models["dense"], " -steps 6 -batch 1 -accum 2 -json ", quiet, " ", replicas)
		d.run(common, "-out @straight")
		for _, stop := range []cli.Stop{cli.Interrupted, cli.Terminated, cli.HungUp, cli.ClosedPipe} {
			ctx, cancel := context.WithCancelCause(t.Context())
			var stderr bytes.Buffer
			stdout := tripwire(func() error {
				if stop == cli.ClosedPipe {
					return io.ErrClosedPipe
				}
				cancel(stop)
				return nil
			})
			run := fmt.Sprint(int(stop))
			status := commandWith(nil).Run(ctx, cli.Streams{Stdout: stdout, Stderr: &stderr}, d.args(common, "-out @"+run))
			cancel(nil)
			if status != int(stop) || !strings.Contains(stderr.String(), "train -resume "+cli.Quote(d.path(run))) || d.open(run).Step != 3 {
				t.Fatalf("%s, %v: status %d, step %d, and %q", replicas, stop, status, d.open(run).Step, &stderr)
			}
			if stop == cli.Terminated {
				d.run("-resume @" + run)
				d.wantSameBits(run, "straight")
			}
		}
	}
}

func TestAddedDataLeavesTheHeldOutPartUnseen(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	text := d.contents("text.txt")[d.path("text.txt")]
	before := d.run(small, "-steps 2 -sample-every 0 -out @run")
	d.write("text.txt", text+strings.Repeat("more ", 40))
	after := d.run("-resume @run -out @longer")
	if after.last().BestLoss != before.last().BestLoss || after[0].TrainTokens != before[0].TrainTokens+200 {
		t.Errorf("it began %+v and ended %+v, after %+v", after[0], after.last(), before.last())
	}
	d.run("-resume @longer -epochs 1")
	d.write("text.txt", "a new start "+text)
	wantPhrases(t, d.try("-resume @run -out @shifted").OK(t).Stderr, "may have trained on")
}
