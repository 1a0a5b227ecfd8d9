package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
)

func TestResumingIsExact(t *testing.T) {
	t.Parallel()
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t) // Its first epoch ends inside step 12.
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
	d := newDesk(t)
	common := models["sparse"] + " -steps 3 -decay-steps 20 " + quiet
	d.run(common, "-out @moving")
	d.run(common, "-out @fixed -regrow-every 0")
	moving, fixed := d.tensors("moving")["h.0.mlp.c_fc.columns"], d.tensors("fixed")["h.0.mlp.c_fc.columns"]
	if len(moving) != len(fixed) || slices.Equal(moving, fixed) {
		t.Errorf("with regrowth the columns are %v, and without %v", moving, fixed)
	}
}

func TestResumingKeepsWhatIsNotGiven(t *testing.T) {
	d := newDesk(t)
	t.Chdir(d.dir)
	first := small + " -data text.txt -steps 2 -lr 0.01 -schedule linear -out @run -y 1 " + quiet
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

func TestResumingOnChangedDataSaysSo(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("val.txt", "words to validate on")
	d.run(small, "-steps 1 -val-data @val.txt -sample-every 0 -out @run")
	if r := d.try("-resume @run -steps 2 -no-save").OK(t); r.Stderr != "" {
		t.Errorf("with the same data it said %q", r.Stderr)
	}
	for file, want := range map[string]string{"text.txt": "training data has changed", "val.txt": "validation data has changed"} {
		text, _ := os.ReadFile(d.path(file))
		d.write(file, "?"+string(text[1:]))
		if r := d.try("-resume @run -steps 2 -no-save").OK(t); !strings.Contains(r.Stderr, want) {
			t.Errorf("after a change to %s it said %q", file, r.Stderr)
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
		d := newDesk(t)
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
