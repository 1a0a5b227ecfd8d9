package main

import (
	"fmt"
	"os"
	"regexp"
	"testing"
)

// -clip is far below the gradient's norm, and the validation rows don't fill every replica's last pass.
const replicated = "-steps 3 -decay-steps 20 -lr 0.003 -clip 0.05 -val-every 3 -sample-tokens 2"

func TestEveryStageGivesTheSingleReplicasRun(t *testing.T) {
	t.Parallel()
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newWorkDir(t)
			for replicas := 1; replicas <= 4; replicas++ {
				// Regrowth scores each pass's gradient, so one replica must make the same passes.
				common, reference := fmt.Sprint(model, " ", replicated, " -batch ", 12/replicas), fmt.Sprint("alone", replicas)
				want := d.run(common, fmt.Sprint("-accum ", replicas), "-out @"+reference)
				layouts := []string{"-zero 0", "-zero 1", "-zero 2", "-zero 3"}
				if replicas == 4 {
					layouts = append(layouts, "-zero 3 -shard-size 2")
				}
				for i, layout := range layouts {
					if testing.Short() && i != replicas-1 {
						continue
					}
					// The last validation shows the weights. A save shows them better, and takes longer.
					run, keep := fmt.Sprint(replicas, "-", i), "-no-save"
					if i == replicas-1 {
						keep = "-out @" + run
					}
					got := d.run(common, layout, fmt.Sprint("-replicas ", replicas), keep)
					wantFigures(t, run, "step", got, want, near)
					wantFigures(t, run, "val", got, want, near)
					if i == replicas-1 {
						d.wantCloseWeights(run, reference)
					}
				}
			}
		})
	}
}

func TestResumingOnOtherReplicas(t *testing.T) {
	t.Parallel()
	d := newWorkDir(t)
	common := models["dense"] + " " + replicated + " -sample-every 0"
	want := d.run(common, "-batch 12 -steps 6 -out @straight").only("step")[3:]
	d.run(common, "-batch 3 -accum 2 -replicas 2 -zero 2 -shard-size 2 -out @run")
	for _, c := range []struct{ replicas, zero, batch, accum, threads int }{{1, 0, 3, 4, 6}, {3, 3, 2, 2, 6}, {4, 1, 3, 1, 4}} {
		run := fmt.Sprint("on", c.replicas)
		got := d.run(fmt.Sprintf("-resume @run -out @%s -steps 6 -threads 6 -replicas %d -zero %d", run, c.replicas, c.zero))
		if s := got[0]; s.Replicas != c.replicas || s.Batch != c.batch || s.Accum != c.accum || s.Threads != c.threads {
			t.Errorf("got %+v, want %+v", s, c)
		}
		wantFigures(t, run, "step", got, want, near)
		d.wantCloseWeights(run, "straight")
	}
	d.try("-resume @run -replicas 5").Fails(t, 1, "global batch of 12 rows", "5 replicas", "-batch")
}

func TestTheLeastMemorySpillsAndChangesNoBit(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("a model must have megabytes of state to be worth spilling")
	}
	for _, optimizer := range []string{"adamw", "muon"} {
		spillAll(t, "-optimizer "+optimizer)
	}
}

func spillAll(t *testing.T, flags string) {
	d := newWorkDir(t)
	common := flags + " -layers 12 -width 160 -context 8 -batch 4 -accum 2 -dropout 0.1 -steps 2 -no-save -sample-every 0 -val-batches 1 -spill @spill"
	want := d.run(common)
	least := regexp.MustCompile(`-memory \d+MiB`).FindString(d.try(common, "-memory 1MiB").Stderr)
	got := d.run(common, least)
	if want[0].Disk != 0 || got[0].Disk < 12*int64(got[0].Params) {
		t.Errorf("with %q it began %+v, and without %+v", least, got[0], want[0])
	}
	wantFigures(t, least, "step", got, want, exactly)
	wantFigures(t, least, "val", got, want, exactly)
	if left, _ := os.ReadDir(d.path("spill")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}
