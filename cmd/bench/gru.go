package main

import (
	"context"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/internal/sys/sysmem"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

type gruBench struct {
	batch, seq, width int
	warmup, steps     int
	precision         string
	device            deviceflag.Choice
}

type gruResult struct {
	Kernel  string  `json:"kernel"`
	Threads int     `json:"threads"`
	Batch   int     `json:"batch"`
	Seq     int     `json:"seq"`
	Width   int     `json:"width"`
	StepMS  float64 `json:"step_ms"`
	Speed   float64 `json:"gflops"`
	Bytes   int64   `json:"activation_bytes"`
	Device  string  `json:"device"`
}

func gruCommand() cli.Command {
	return cli.Command{
		Name:    "gru",
		Summary: "Time a training step of one GRU layer.",
		Usage:   "[flags]",
		Details: "The layer is PyTorch's: reset-after, with an input as wide as its state. A step is forward, the mean " +
			"square of the outputs, backward with the input's gradient, and AdamW. The time is the median after warm-up.",
		Examples: []string{"bench gru", "bench gru -batch 16 -seq 128 -width 128 -json"},
		Setup: func(f *cli.Flags) cli.Action {
			var b gruBench
			f.Group("Size")
			f.CountVar(&b.batch, "batch", 64, 1, "`N` rows in a batch")
			f.CountVar(&b.seq, "seq", 128, 1, "`N` steps in a row")
			f.CountVar(&b.width, "width", 512, 1, "`N` values in the state")
			declarePrecision(f, &b.precision, "float32")
			b.device.Declare(f)
			f.Group("Timing")
			f.CountVar(&b.warmup, "warmup", 3, 0, "first run `N` steps that don't count")
			f.CountVar(&b.steps, "steps", 10, 1, "time `N` steps")
			return func(ctx context.Context, env *cli.Env, _ []string) error { return b.run(ctx, env) }
		},
	}
}

func (b gruBench) run(ctx context.Context, env *cli.Env) error {
	width := float64(b.width)
	activations, weights := float64(b.batch)*float64(b.seq)*width, 6*width*width
	if memory, err := sysmem.Read(); err == nil && 4*(12*activations+6*weights) > float64(memory.Available) {
		return cli.Usagef("these sizes need more than the %s of free memory: lower -batch, -seq or -width", cli.FormatSize(memory.Available))
	}
	runtime, gpu, err := b.device.Runtime(ctx, env, b.precision == "mixed")
	if err != nil {
		return err
	}
	if gpu != nil {
		env.Notef("on %v; the recurrence itself runs on the CPU, by copying", gpu)
	}
	layer, err := gru.NewLayer(b.width, b.width, gru.Options{ResetAfter: true})
	if err != nil {
		return cli.Usagef("-width: %v", err)
	}
	x := nn.NewParam(nn.Normal(0, 1), b.seq, b.batch, b.width) // a parameter, so that it gets a gradient
	if err := nn.Init([]any{layer, x}, 1); err != nil {
		return err
	}
	optimizer, err := optim.NewAdamW(layer, optim.AdamWOptions{Rate: 1e-4, WeightDecay: 0.01, Runtime: runtime})
	if err != nil {
		return err
	}
	profile := autograd.NewProfile(autograd.ProfileOptions{})
	tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Profile: profile})

	var times []float64
	for step := -b.warmup; step < b.steps; step++ {
		start := time.Now()
		_, err := tape.Backward(ctx, func() *autograd.Var {
			y := layer.Forward(tape.Use(x))
			return y.Mul(y).Mean()
		})
		if err == nil {
			err = optimizer.Step()
		}
		if err != nil {
			return err
		}
		if step >= 0 {
			times = append(times, time.Since(start).Seconds()*1000)
		}
	}
	slices.Sort(times)
	ms := times[len(times)/2]
	flops := 3 * 2 * weights * activations / width // three products of each weight
	r := gruResult{runtime.Kernel(), runtime.Threads(), b.batch, b.seq, b.width, ms, flops / ms / 1e6, profile.PeakBytes(), gpu.ID()}
	if env.JSON {
		return env.Emit(r)
	}
	env.Printf("GRU %d×%d×%d, %s on %d threads: %.2f ms a step, %.1f GFLOP/s, %s of activations\n",
		r.Batch, r.Seq, r.Width, r.Kernel, r.Threads, r.StepMS, r.Speed, cli.FormatSize(r.Bytes))
	return nil
}
