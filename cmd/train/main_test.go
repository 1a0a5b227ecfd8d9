package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestARunFromStartToEnd(t *testing.T) {
	d := newWorkDir(t)
	t.Chdir(d.dir)
	args := d.args(small, "-json -steps 30 -lr 0.03 -val-every 20 -sample-every 25 -sample-tokens 12 -save-every 20 -threads 2")
	got := lines(clitest.JSONLines[line](t, clitest.Run(t, command(), args...).OK(t)))
	start, val, dir := got[0], got.only("val"), got.only("save")[0].Path
	done := line{Event: "done", Step: 30, BestStep: 30, BestLoss: val[2].Loss, BestPath: filepath.Join(dir, "best")}
	if start.Event != "start" || start.Kernel == "" || start.Threads != 2 || start.Params != 3000 || got.last() != done {
		t.Errorf("it began with %+v and ended with %+v", start, got.last())
	}
	for event, want := range map[string][]int{"val": {0, 20, 30}, "sample": {25, 30}, "save": {20, 30}} {
		if steps := got.only(event).steps(); !slices.Equal(steps, want) {
			t.Errorf("%s came at %v, want %v", event, steps, want)
		}
	}
	if math.Abs(val[0].Loss-math.Log(256)) > 0.1 || val[2].Loss > 3.5 || got.only("sample")[1].Text == "" {
		t.Errorf("it learned nothing: %+v, %+v", val, got.only("sample"))
	}
	metrics, err := os.ReadFile(dir + "/metrics.jsonl")
	if _, noCurve := os.Stat(dir + "/loss.png"); err != nil || noCurve != nil || !strings.HasPrefix(dir, "runs") {
		t.Fatalf("in %s: %v, %v", dir, err, noCurve)
	}
	wantFigures(t, "the metrics", "step", clitest.JSONLines[line](t, clitest.Result{Stdout: string(metrics)}), got, exactly)

	tuned := d.run("-ckpt", dir, "-steps 1 -no-save -sample-every 0")
	if first := tuned.only("val")[0]; first.Loss != val[2].Loss {
		t.Errorf("fine-tuning began at the loss %v, want %v", first.Loss, val[2].Loss)
	}
	d.run("-ckpt", dir, "-steps 0 -density 0.25 -block 1 -out @pruned", quiet)
	dense, kept := d.tensors(dir)["h.0.mlp.c_fc.weight"], d.tensors("pruned")["h.0.mlp.c_fc.values"]
	for _, weights := range [][]float64{dense, kept} {
		slices.SortFunc(weights, func(a, b float64) int { return int(math.Copysign(1, math.Abs(b)-math.Abs(a))) })
	}
	if !slices.Equal(kept, dense[:len(dense)/4]) {
		t.Error("pruning did not keep the heaviest quarter of the weights")
	}
}

func TestTextOutputOfTheBuiltInStories(t *testing.T) {
	t.Chdir(t.TempDir())
	r := clitest.Run(t, command(), strings.Fields(small+" -steps 2 -no-save -threads 3 -sample-tokens 8")...).OK(t)
	first, _, _ := strings.Cut(r.Stdout, "\n")
	wantPhrases(t, r.Stdout, "built-in stories", "\nstep 2: loss 5.", "\nstep 2: validation loss", "sample after step 2\n", " left\n", "\ndone: 2 steps", "\nbest: step 2")
	left, _ := os.ReadDir(".")
	if !strings.Contains(first, " kernels on 3 threads, in ") || strings.ContainsAny(r.Stdout+r.Stderr, "\x1b\r") || len(left) > 0 {
		t.Errorf("it left %v, and printed %q", left, r.Stdout+r.Stderr)
	}
}

func TestAnyCutOfTheRowsGivesTheSameRun(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	common := models["dense"] + " -steps 3 -sample-every 0 -clip 0.1"
	want := d.run(common, "-batch 8 -out @whole")
	for i, cut := range []string{"-batch 2 -accum 4", "-batch 1 -batch-tokens 64 -recompute"} {
		got := d.run(common, cut, fmt.Sprint("-out @", i))
		wantFigures(t, cut, "step", got, want, near)
		wantFigures(t, cut, "val", got, want, near)
		d.wantCloseWeights(fmt.Sprint(i), "whole")
	}
}

func TestThreadsAndWatchingChangeNoBit(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for name, model := range models {
		common := model + " -steps 3 -no-save -sample-tokens 2 -val-share 0.1"
		if !testing.Short() && !strings.Contains(model, "-ckpt") {
			common += " -batch 16 -width 48" // enough work to be divided
		}
		want := d.run(common, quiet)
		for _, change := range []string{"-threads 2 " + quiet, "-threads 7 " + quiet, "-val-every 1 -sample-every 1"} {
			wantFigures(t, name+" "+change, "step", d.run(common, change), want, exactly)
		}
	}
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for flags, want := range map[string][]float64{
		"-steps 2 -schedule constant":                                   {1, 1},
		"-steps 5 -schedule linear -warmup 2 -decay-steps 4":            {0.5, 1, 1, 0.55, 0.1},
		"-x 3 -k cosine -u 0 -q 0.2":                                    {1, 0.8, 0.4},
		"-steps -1 -batch 16 -schedule linear -lr-floor 0":              {1, 0.75, 0.5, 0.25},
		"-max-time 1h -steps 2 -schedule wsd -warmup 1 -decay-steps 10": {1, 1},
	} {
		steps := d.run(small, quiet, "-no-save -optimizer adamw -lr 0.01", flags).only("step")
		if !slices.EqualFunc(steps, want, func(l line, share float64) bool { return near(100*l.LR, share) }) {
			t.Errorf("%s: got %v, want the shares %v", flags, steps, want)
		}
	}
}

func TestZeroStepsAndAZeroRateAreTakenAtTheirWord(t *testing.T) {
	d := newWorkDir(t)
	if steps := d.run(small, quiet, "-no-save -steps 0 -max-time 1h -schedule cosine").only("step"); len(steps) != 0 {
		t.Errorf("-steps 0 made %v", steps)
	}
	if steps := d.run(small, quiet, "-no-save -steps 2 -lr 0").only("step"); len(steps) != 2 || steps[1].LR != 0 {
		t.Errorf("-lr 0 made %v", steps)
	}
}

func TestAFloorThatLooksLikeARateIsWarnedOf(t *testing.T) {
	wantPhrases(t, newWorkDir(t).try(small, "-dry-run -lr 3e-4 -lr-floor 3e-5").OK(t).Stderr, "to end at 3e-05, give 0.1")
}

func TestATimeLimitAloneMakesARun(t *testing.T) {
	for name, model := range models {
		d := newWorkDir(t)
		d.run(model, quiet, "-data @text.txt -optimizer adamw -lr 0.01 -max-time 1ns -out @run")
		steps := d.run("-resume @run -max-time 1h -steps 3").only("step")
		if len(steps) == 0 || !near(steps[len(steps)-1].LR, 0.01*3/100) {
			t.Errorf("%s: got %v, want the third of 100 updates of warm-up", name, steps)
		}
	}
}

func TestAForecastTimeIsRounded(t *testing.T) {
	for ms, want := range map[time.Duration]string{0: "1ms", 23: "23ms", 1449: "1.4s", 223605: "3m44s"} {
		if got := roughly(ms * time.Millisecond); got != want {
			t.Errorf("%d ms: got %s, want %s", ms, got, want)
		}
	}
}

func TestTheLLMCPreset(t *testing.T) {
	d := newWorkDir(t)
	t.Chdir(d.dir)
	common := small + " -preset llmc -no-save -i @text.txt -j @text.txt -g 2"
	got := d.run(common)
	for event, want := range map[string][]int{"val": {0, 10, 20, 30, 40, 41}, "sample": {20, 40, 41}, "done": {41}} {
		if steps := got.only(event).steps(); !slices.Equal(steps, want) {
			t.Errorf("%s came at %v, want %v", event, steps, want)
		}
	}
	if slices.ContainsFunc(got.only("step"), func(l line) bool { return l.LR != 1e-4 }) {
		t.Error("the rate is not llm.c's")
	}
	wantFigures(t, "cut in two", "step", d.run(common, "-b 2 -d 32 -x 3 -v 0 -s 0"), got.only("step")[:3], near)
	if start := d.run("-e gpt2:d6 -dry-run -t 8 -b 1 -tokenizer bytes")[0]; start.Params != 11_139_072 {
		t.Errorf("depth 6 has %d parameters", start.Params)
	}
}

func TestProfileAndTrace(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	for _, model := range []string{"dense", "gru"} {
		r := d.try(models[model], quiet, "-optimizer adamw -no-save -steps 2 -profile -trace @trace.json").OK(t)
		wantPhrases(t, r.Stdout, "forward ", "backward ", "LinearCrossEntropy", "AdamW update")
		var trace struct{ TraceEvents []struct{ Cat string } }
		text, _ := os.ReadFile(d.path("trace.json"))
		if err := json.Unmarshal(text, &trace); err != nil {
			t.Fatal(err)
		}
		counts := map[string]int{}
		for _, event := range trace.TraceEvents {
			counts[event.Cat]++
		}
		if counts["update"] != 2 || counts["forward"] == 0 || counts["backward"] == 0 {
			t.Errorf("the trace has %v", counts)
		}
	}
	for _, optimizer := range []string{"AdamW", "Muon"} {
		rows := d.run(small, quiet, "-no-save -steps 1 -profile -optimizer", strings.ToLower(optimizer)).only("profile")
		if rows[0].Direction != "forward" || rows.last().Op != optimizer {
			t.Errorf("the rows are %+v", rows)
		}
	}
}

func TestDryRunLeavesNothing(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	got := d.run(small, "-dry-run -out @run")
	if _, err := os.Stat(d.path("run")); err == nil || len(got) != 2 || got[1].Event != "forecast" || got[1].Memory <= 0 || got[1].StepMS <= 0 {
		t.Errorf("got %+v, and of the folder %v", got, err)
	}
}

func TestDivergenceSavesNothing(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	d.try(small, quiet, "-steps 9 -lr 1e25 -out @run").Fails(t, 1, "diverged", "-lr")
	if saves, _ := os.ReadDir(d.path("run")); slices.ContainsFunc(saves, func(e os.DirEntry) bool { return e.IsDir() }) {
		t.Errorf("the run has %v", saves)
	}
}

func TestRefusals(t *testing.T) {
	d := newWorkDir(t)
	t.Chdir(d.dir)
	d.write("short.txt", "too short")
	d.write("ids.bin", strings.Repeat("\x01\x02", 400))
	d.write("empty.bin", "")
	const usage, failure = cli.StatusUsage, cli.StatusFailure
	for _, c := range []struct {
		flags   string
		status  int
		phrases []string
	}{
		{"-ckpt @empty.bin -new tiny", usage, []string{"not both"}},
		{"-ckpt @empty.bin -width 8", usage, []string{"-width"}},
		{"-ckpt @empty.bin", failure, []string{"empty.bin", "empty"}},
		{"-out @x -no-save", usage, []string{"not both"}},
		{"-y 1", usage, []string{"-out"}},
		{"-width 10", usage, []string{"4 heads", "10"}},
		{"-new tiny -seq 65", usage, []string{"context of 64"}},
		{"-new gru -heads 2", usage, []string{"no heads"}},
		{"-new gru -density 0.5", usage, []string{"GRU"}},
		{"-density 0", usage, []string{"density is 0"}},
		{"-density 0.5 -block 7", usage, []string{"blocks of 7"}},
		{"-block 4", usage, []string{"-density"}},
		{"-dropout 1", usage, []string{"-dropout"}},
		{"-lr -1", usage, []string{"-lr"}},
		{"-steps -2", usage, []string{"-steps"}},
		{"-zero 4", usage, []string{"-zero", "0 to 3"}},
		{"-replicas 3 -shard-size 2", usage, []string{"-shard-size 2", "3 replicas"}},
		{"-batch-tokens 100", usage, []string{"256 tokens"}},
		{"-batch 1000000 -accum 1000000", usage, []string{"limit"}},
		{"-max-time 1m -schedule cosine", usage, []string{"-decay-steps"}},
		{"-steps 3 -epochs 1", usage, []string{"not both"}},
		{"-epochs -1", usage, []string{"-epochs"}},
		{"-epochs 1e12 -seq 8", usage, []string{"-epochs", "limit"}},
		{"-keep 3 -no-save", usage, []string{"-keep"}},
		{"-keep -1", usage, []string{"-keep"}},
		{"-patience 2 -val-every 0", usage, []string{"-patience"}},
		{"-patience 2 -val-share 0", usage, []string{"-patience"}},
		{"-val-share 10", usage, []string{"0.05 for 5%"}},
		{"-val-share 0 -val-every 5", usage, []string{"nothing to validate on"}},
		{"-val-share 0.1 -val-data @text.txt", usage, []string{"-val-share", "-val-data"}},
		{"-val-share 0.99 -seq 8", failure, []string{"-val-share"}},
		{"-field body", usage, []string{"-field"}},
		{"-preset llmc", failure, []string{"gpt2_124M.bin", "-e"}},
		{"-trace @absent/trace.json", failure, []string{"-trace"}},
		{"-data @absent.txt", failure, []string{"absent.txt"}},
		{"-data @short.txt", failure, []string{"10", "-batch"}},
		{"-data @short.txt -val-data @text.txt", failure, []string{"257", "-batch"}},
		{"-data @ids.bin -seq 8", failure, []string{"513", "256", "-tokenizer"}},
		{"-new gpt2 -memory 100MiB", failure, []string{"-memory is 100 MiB"}},
		{"-resume @", failure, []string{"not a run", "-ckpt"}},
	} {
		t.Run(c.flags, func(t *testing.T) {
			r := workDir{t, d.dir}.try(c.flags)
			r.Fails(t, c.status, c.phrases...)
			if _, err := os.Stat("runs"); err == nil || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
				t.Errorf("it made a run, or printed more than a line: %+v", r)
			}
		})
	}
}
