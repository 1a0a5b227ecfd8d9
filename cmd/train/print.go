package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/trainer"
)

// printer shows a run: as JSON Lines, as a bar on a terminal, or as a line for each step.
type printer struct {
	env       *cli.Env
	options   *options
	timings   *timings // may be nil
	bar       *progress.Bar
	stepLines bool
	plan      trainjob.Plan

	began, firstStepEnded time.Time
}

func newPrinter(env *cli.Env, o *options, t *timings) *printer {
	bar := progress.New(env.Stderr)
	return &printer{env: env, options: o, timings: t, bar: bar, stepLines: !bar.Live() || !cli.IsTerminal(env.Stdout)}
}

// show prints a result as JSON or as text. A failed write stops the run by itself.
func (p *printer) show(line any, format string, args ...any) {
	p.bar.Above(func() {
		if p.env.JSON {
			_ = p.env.Emit(line)
		} else {
			p.env.Printf(format, args...)
		}
	})
}

func (p *printer) Warn(message string) { p.bar.Above(func() { p.env.Warn(message) }) }

type startLine struct {
	Event       string  `json:"event"`
	Kernel      string  `json:"kernel"`
	Threads     int     `json:"threads"`
	Params      int64   `json:"params"`
	Replicas    int     `json:"replicas"`
	Batch       int     `json:"batch"`
	Seq         int     `json:"seq"`
	Accum       int     `json:"accum"`
	Memory      int64   `json:"memory_bytes"`
	Disk        int64   `json:"disk_bytes"`
	Rate        float64 `json:"lr"`
	TrainTokens int64   `json:"train_tokens"`
	ValTokens   int64   `json:"val_tokens"`
	Trainable   int64   `json:"trainable"`
	Precision   string  `json:"precision"`
	Device      string  `json:"device"`
	GPU         int64   `json:"gpu_bytes,omitempty"`
	Optimizer   string  `json:"optimizer"`
}

type examplesLine struct {
	Event   string `json:"event"`
	Trained int    `json:"trained"`
	HeldOut int    `json:"held_out"`
	Cut     int    `json:"cut"`
	Dropped int    `json:"dropped"`
	First   string `json:"first"`
}

type doneLine struct {
	Event    string   `json:"event"`
	Step     int      `json:"step"`
	BestStep *int     `json:"best_step,omitempty"`
	BestLoss *float64 `json:"best_loss,omitempty"`
	BestPath string   `json:"best_path,omitempty"`
}

type forecastLine struct {
	Event  string  `json:"event"`
	Memory int64   `json:"memory_bytes"`
	Disk   int64   `json:"disk_bytes"`
	Sent   int64   `json:"sent_bytes"`
	StepMS float64 `json:"step_ms"`
	TotalS float64 `json:"total_s"`
	GPU    int64   `json:"gpu_bytes,omitempty"`
}

func (p *printer) Start(plan trainjob.Plan) {
	p.plan, p.began = plan, time.Now()
	if p.timings != nil {
		p.timings.updates.Name = optimizerTitle(plan)
	}
	memory := plan.Forecast
	line := startLine{
		"start", plan.Kernel, plan.Threads, plan.Params, plan.World, plan.Batch, plan.Seq, plan.Accum, memory.Peak, memory.Disk,
		plan.Rate, plan.TrainTokens, plan.ValTokens, plan.Trainable, trainjob.Float32, plan.GPU.ID(), memory.GPU, cmp.Or(plan.Optimizer, trainjob.AdamW),
	}
	if plan.Mixed {
		line.Precision = trainjob.Mixed
	}
	p.show(line, "%s", p.fit(describe(plan)))
	if plan.Chats != nil && plan.FirstStep == 0 {
		c := plan.Chats.Counts
		p.show(examplesLine{"examples", c.Examples, plan.Chats.HeldOut, c.Cut, c.Dropped, plan.Chats.First}, "%s", showExample(plan.Chats.First))
	}
	if p.env.JSON && skipped(plan) != "" {
		p.env.Notef("skipped %s", skipped(plan))
	}
	if plan.FirstStep > 0 && plan.Steps > max(plan.FirstStep, plan.DecaySteps) && plan.Schedule != string(optim.Constant) {
		p.env.Notef("the schedule ends at step %d, and after it the rate is %.3g: -decay-steps %d stretches it over the longer run, "+
			"and a new run with -ckpt gets a new one", plan.DecaySteps, plan.LR*plan.LRFloor, plan.Steps)
	}
	if p.options.DryRun {
		total := p.timeLeft(plan.FirstStep, plan.StepTime)
		p.show(forecastLine{"forecast", memory.Peak, memory.Disk, memory.SentPerStep, millis(plan.StepTime), total.Seconds(), memory.GPU},
			"%s", p.fit(fmt.Sprintf("time:     roughly %s a step, and %s in all\n", roughly(plan.StepTime), progress.FormatDuration(total))))
	} else if plan.FirstStep > 0 && plan.FirstStep >= plan.Steps {
		p.env.Notef("the run has already made %d updates: give a larger -steps or -epochs to go on", plan.FirstStep)
	}
}

func (p *printer) fit(lines string) string {
	return cli.Fit(lines, len("model:    "), cli.Columns(p.env.Stdout))
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// roughly shows a forecast without digits that it can't know.
func roughly(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d, time.Millisecond).Round(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Round(time.Second / 10).String()
	}
	return progress.FormatDuration(d)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// timeLeft is the time after that step, at a pace.
func (p *printer) timeLeft(step int, pace time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	left := min(float64(max(p.plan.Steps-step, 0))*float64(pace), float64(century))
	if p.plan.MaxTime > 0 {
		left = min(left, float64(max(time.Duration(p.plan.MaxTime)-time.Since(p.began), 0)))
	}
	return time.Duration(left)
}

func (p *printer) Event(e trainer.Event) {
	switch e.Kind {
	case trainer.Stepped:
		p.step(e)
	case trainer.Validated:
		best := ""
		if e.Best && e.Step > 0 {
			best = ", the best so far"
		}
		p.show(e, "step %d: validation loss %.4f%s\n", e.Step, e.Loss, best)
	case trainer.Saved:
		p.show(e, "step %d: saved in %s\n", e.Step, cli.OneLine(e.Path))
	}
}

func (p *printer) step(e trainer.Event) {
	if p.timings != nil {
		p.timings.add(e)
	}
	// The first step also touches all the memory, so it is no guide to the others.
	pace := e.Elapsed
	if later := e.Step - p.plan.FirstStep - 1; later > 0 {
		pace = time.Since(p.firstStepEnded) / time.Duration(later)
	} else {
		p.firstStepEnded = time.Now()
	}
	left, perSecond := p.timeLeft(e.Step, pace), float64(e.Targets)/max(e.Elapsed, time.Microsecond).Seconds()
	if p.env.JSON || p.stepLines {
		p.show(e, "step %d: loss %.4f, lr %.2e, norm %.2f, %.1f ms, %s tok/s, %s left\n",
			e.Step, e.Loss, e.Rate, e.GradNorm, millis(e.Elapsed), progress.FormatCount(perSecond), progress.FormatDuration(left))
	}
	if p.bar.Live() || p.env.JSON {
		status := progress.Status{Done: int64(e.Step), Loss: e.Loss, TokensPerSecond: perSecond, Left: left}
		if !p.plan.Endless {
			status.Total = int64(p.plan.Steps)
		}
		p.bar.Update(status)
	}
}

func (p *printer) Sample(step int, prompt, continuation string) {
	line := struct {
		Event  string `json:"event"`
		Step   int    `json:"step"`
		Prompt string `json:"prompt"`
		Text   string `json:"text"`
	}{"sample", step, prompt, continuation}
	p.show(line, "--- sample after step %d\n%s\n---\n", step, sampling.Printable(prompt+continuation))
}

func (p *printer) End(outcome trainjob.Outcome) error {
	p.bar.Clear()
	if p.options.profile {
		p.timings.print(p)
	}
	switch {
	case !outcome.Stopped:
		p.done(outcome)
	case outcome.Dir == "":
		p.env.Notef("stopped after step %d; -no-save keeps nothing", outcome.Step)
	default:
		if outcome.Best != nil {
			p.env.Notef("best so far: %s", describeBest(*outcome.Best))
		}
		p.env.Notef("stopped and saved after step %d; to go on: %s", outcome.Step, p.resumeCommand(outcome.Dir))
	}
	if p.options.trace != "" {
		return p.timings.writeTrace(p.options.trace)
	}
	return nil
}

func (p *printer) done(outcome trainjob.Outcome) {
	if outcome.OutOfPatience {
		remedy := "-patience 0"
		if p.plan.DefaultPatience {
			remedy = "-steps or -epochs"
		}
		p.env.Notef("ended at step %d, after %s with no new best; to train on regardless, give %s",
			outcome.Step, count(p.plan.Patience, "validation"), remedy)
	}
	line := doneLine{Event: "done", Step: outcome.Step}
	text := fmt.Sprintf("done: %s in %s\n", count(outcome.Step-p.plan.FirstStep, "step"), progress.FormatDuration(time.Since(p.began)))
	if best := outcome.Best; best != nil {
		line.BestStep, line.BestLoss, line.BestPath = &best.Step, &best.Loss, best.Path
		text += "best: " + describeBest(*best) + "\n"
	}
	p.show(line, "%s", text)
}

func describeBest(best trainer.Best) string {
	text := fmt.Sprintf("step %d, with a validation loss of %.4f", best.Step, best.Loss)
	if best.Path != "" {
		text += ", is in " + cli.OneLine(best.Path)
	}
	return text
}

func (p *printer) resumeCommand(dir string) string {
	command := "train -resume " + cli.Quote(dir)
	if p.options.Device.CUDA {
		command += " -device " + p.options.Device.String()
	}
	if p.plan.Ranks > 1 {
		command = fmt.Sprintf("mpirun -n %d %s", p.plan.Ranks, command)
	}
	if slices.Contains(slices.Concat(p.plan.Data, p.plan.ValData), "-") {
		command += " < DATA"
	}
	return command
}
