package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/arch/forecast"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/workers"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

const (
	mostCores   = 256
	updateBytes = 32 // for each parameter: the gradient read twice, and the weight and both moments read and written
)

type scalingBench struct {
	model, precision  string
	batch, seq, steps int
	cores             counts
	bandwidth         float64
	operations        bool
}

func scalingCommand() cli.Command {
	return cli.Command{
		Name:    "scaling",
		Summary: "Estimate a training step on more cores than this machine has.",
		Usage:   "[flags]",
		Details: "Each operation is cut into tasks as for that many threads. One thread runs and times them, and the times are " +
			"dealt out as the threads would take them. No operation is faster than the memory can move its operands. " +
			"Cores that share caches or slow down together will do worse.",
		Examples: []string{"bench scaling", "bench scaling -new tiny -batch 12 -seq 64 -cores 4,8 -operations"},
		Setup: func(f *cli.Flags) cli.Action {
			b := scalingBench{cores: []int{8, 16, 64}}
			f.Group("The step")
			f.StringVar(&b.model, "new", "gpt2", "the model's `NAME`, as for train")
			f.CountVar(&b.batch, "batch", 4, 1, "`N` rows in a batch")
			f.CountVar(&b.seq, "seq", 256, 1, "`N` tokens in a row")
			declarePrecision(f, &b.precision, "mixed")
			f.Group("The estimate")
			f.Var(&b.cores, "cores", "estimate for each of these `COUNTS`")
			f.Float64Var(&b.bandwidth, "bandwidth", 5, "the memory moves this many `GB` a second for each core")
			f.CountVar(&b.steps, "steps", 3, 1, "take each operation's median over `N` steps")
			f.BoolVar(&b.operations, "operations", false, "show each operation too")
			return func(ctx context.Context, env *cli.Env, _ []string) error { return b.run(ctx, env) }
		},
	}
}

// counts is a flag's list of numbers.
type counts []int

func (c *counts) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(*c), "[]"), " ", ",")
}

func (c *counts) Set(text string) error {
	*c = nil
	for part := range strings.SplitSeq(text, ",") {
		n, err := strconv.Atoi(strings.TrimSpace(part))
		if err != nil {
			return errors.New("want whole numbers, as in 8,16")
		}
		*c = append(*c, n)
	}
	return nil
}

// scalingResult is one line of output, for an operation or for the whole step.
type scalingResult struct {
	Cores     int     `json:"cores"`
	Operation string  `json:"operation"`
	Estimated bool    `json:"estimated"`
	TasksMS   float64 `json:"tasks_ms"` // if memory were no bound
	StepMS    float64 `json:"step_ms"`
	Speedup   float64 `json:"speedup"`
}

const wholeStep = "step"

func (b scalingBench) run(ctx context.Context, env *cli.Env) error {
	if slices.Min(b.cores) < 2 || slices.Max(b.cores) > mostCores || !(b.bandwidth > 0) {
		return cli.Usagef("-cores must be from 2 to %d, and -bandwidth above 0", mostCores)
	}
	model, ids, err := b.prepare()
	if err != nil {
		return err
	}
	env.Printf("%s at %d×%d. One core is measured; the rest are estimates, with %g GB/s a core.\n", b.model, b.batch, b.seq, b.bandwidth)
	env.Printf("%5s  %-28s %9s %9s %8s\n", "cores", "", "tasks ms", "bound ms", "speed-up")
	cores := append([]int{1}, b.cores...)
	samples, err := b.rehearse(ctx, env, model, ids, cores)
	if err != nil {
		return err
	}
	alone := summarize(samples[0], 1)
	for i, n := range cores {
		results := summarize(samples[i], n)
		for _, r := range slices.SortedFunc(maps.Values(results), func(x, y scalingResult) int { return cmp.Compare(y.StepMS, x.StepMS) }) {
			if r.Operation != wholeStep && !b.operations {
				continue
			}
			r.Speedup = alone[r.Operation].StepMS / max(r.StepMS, 1e-6)
			env.Printf("%5d  %-28s %9.2f %9.2f %8.1f\n", r.Cores, r.Operation, r.TasksMS, r.StepMS, r.Speedup)
			if env.JSON {
				if err := env.Emit(r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// prepare returns the model, and rows of random ids that are one longer than its input.
func (b scalingBench) prepare() (arch.Model, *tensor.Tensor, error) {
	recipe, err := builtin.Table().Named(b.model)
	if err != nil {
		return nil, nil, cli.Usagef("-new: %v", err)
	}
	if limit := recipe.Config.RowLimit(); !limit.Recurrent && b.seq > limit.Longest {
		return nil, nil, cli.Usagef("-seq %d is longer than the model's context of %d", b.seq, limit.Longest)
	}
	memory, err := forecast.Make(forecast.Workload{Model: recipe, Batch: b.batch, Seq: b.seq, Accum: 1, Threads: slices.Max(b.cores), Replicas: 1, InProcess: 1})
	if err == nil {
		err = cli.CheckMemory("this step", float64(memory.Peak), "lower -batch or -seq")
	}
	if err != nil {
		return nil, nil, err
	}
	model, err := recipe.Build()
	if err != nil {
		return nil, nil, err
	}
	ids, random := make([]int32, b.batch*(b.seq+1)), rand.New(rand.NewPCG(1, 2))
	for i := range ids {
		ids[i] = random.Int32N(int32(recipe.Sizes().Vocab))
	}
	return model, tensor.New(ids, b.batch, b.seq+1), nn.Init(model, 1)
}

// rehearse returns each operation's laps for each count of cores. The counts take turns, as the machine's speed drifts.
func (b scalingBench) rehearse(ctx context.Context, env *cli.Env, model arch.Model, ids *tensor.Tensor, cores []int) ([]map[string][]lap, error) {
	watch := &stopwatch{rehearsal: workers.NewRehearsal(slices.Max(cores))}
	engine, err := cpu.New(cpu.Options{Team: watch.rehearsal.Team, Mixed: b.precision == "mixed", Warn: env.Warn})
	if err != nil {
		return nil, err
	}
	runtime := compute.New(engine, engine)
	optimizer, err := optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-4, MaxNorm: 1, Runtime: (*tensor.Runtime)(runtime)})
	if err != nil {
		return nil, err
	}
	passes, samples := (*autograd.Tape)(tape.New(tape.Options{Runtime: runtime, Observer: watch})), make([]map[string][]lap, len(cores))
	for turn := range (b.steps + 1) * len(cores) {
		i := turn % len(cores)
		watch.start(cores[i], b.bandwidth)
		_, err := passes.Backward(ctx, func() *autograd.Var {
			rows := passes.Input(ids)
			return model.Loss(rows.Slice(1, 0, b.seq), rows.Slice(1, 1, b.seq+1))
		})
		if err == nil {
			err = optimizer.Step()
		}
		if err != nil {
			return nil, err
		}
		watch.lap("update", updateBytes*nn.Count(model))
		if turn < len(cores) { // The first round touches new memory.
			samples[i] = map[string][]lap{}
			continue
		}
		for name, lap := range watch.laps {
			samples[i][name] = append(samples[i][name], lap)
		}
	}
	return samples, nil
}

// summarize returns each operation's median, and their sum as wholeStep.
func summarize(samples map[string][]lap, cores int) map[string]scalingResult {
	results, whole := map[string]scalingResult{}, scalingResult{Cores: cores, Operation: wholeStep, Estimated: cores > 1}
	for name, laps := range samples {
		middle := slices.SortedFunc(slices.Values(laps), func(x, y lap) int { return cmp.Compare(x.bound, y.bound) })[len(laps)/2]
		r := scalingResult{Cores: cores, Operation: name, Estimated: cores > 1, TasksMS: 1000 * middle.tasks.Seconds(), StepMS: 1000 * middle.bound.Seconds()}
		results[name], whole.TasksMS, whole.StepMS = r, whole.TasksMS+r.TasksMS, whole.StepMS+r.StepMS
	}
	results[wholeStep] = whole
	return results
}
