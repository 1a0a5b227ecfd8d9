package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/sampling"
	"github.com/gradus-ml/gradus/internal/trainjob"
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
	Event    string `json:"event"`
	Kernel   string `json:"kernel"`
	Threads  int    `json:"threads"`
	Params   int64  `json:"params"`
	Replicas int    `json:"replicas"`
	Batch    int    `json:"batch"`
	Seq      int    `json:"seq"`
	Accum    int    `json:"accum"`
	Memory   int64  `json:"memory_bytes"`
	Disk     int64  `json:"disk_bytes"`
}

type forecastLine struct {
	Event  string  `json:"event"`
	Memory int64   `json:"memory_bytes"`
	Disk   int64   `json:"disk_bytes"`
	Sent   int64   `json:"sent_bytes"`
	StepMS float64 `json:"step_ms"`
	TotalS float64 `json:"total_s"`
}

func (p *printer) Start(plan trainjob.Plan) {
	p.plan, p.began = plan, time.Now()
	memory := plan.Forecast
	p.show(startLine{"start", plan.Kernel, plan.Threads, plan.Params, plan.World, plan.Batch, plan.Seq, plan.Accum, memory.Peak, memory.Disk},
		"%s", p.fit(describe(plan)))
	if p.options.DryRun {
		total := p.timeLeft(plan.FirstStep, plan.StepTime)
		p.show(forecastLine{"forecast", memory.Peak, memory.Disk, memory.SentPerStep, millis(plan.StepTime), total.Seconds()},
			"%s", p.fit(fmt.Sprintf("time:     roughly %s a step, and %s in all\n", roughly(plan.StepTime), progress.FormatDuration(total))))
	} else if plan.FirstStep > 0 && plan.FirstStep >= plan.Steps {
		p.env.Notef("the run has already made %d updates: give a larger -steps to go on", plan.FirstStep)
	}
}

func (p *printer) fit(lines string) string {
	return cli.Fit(lines, len("model:    "), cli.Columns(p.env.Stdout))
}

func describe(plan trainjob.Plan) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s kernels on %s", plan.Kernel, count(plan.Threads, "thread"))
	if plan.Ranks > 1 {
		fmt.Fprintf(&b, " in each of %d ranks", plan.Ranks)
	}
	fmt.Fprintf(&b, "\nmodel:    %v; %s parameters\n", plan.Model, progress.FormatCount(float64(plan.Params)))
	source := cli.OneLine(cmp.Or(strings.Join(plan.Data, ", "), "built-in stories"))
	fmt.Fprintf(&b, "data:     %s; %s tokens to train on\n", source, progress.FormatCount(float64(plan.EpochRows)*float64(plan.Seq)))
	fmt.Fprintf(&b, "update:   %s of %d tokens", count(plan.Batch, "row"), plan.Seq)
	if plan.Accum > 1 {
		fmt.Fprintf(&b, " × %d passes", plan.Accum)
	}
	if plan.World > 1 {
		fmt.Fprintf(&b, " × %d replicas at stage %d", plan.World, plan.Zero)
	}
	fmt.Fprintf(&b, "; rate %g, %s", plan.LR, plan.Schedule)
	if !plan.Endless {
		fmt.Fprintf(&b, "; to step %d", plan.Steps)
	}
	if plan.MaxTime > 0 {
		fmt.Fprintf(&b, "; for at most %v", plan.MaxTime)
	}
	if plan.FirstStep > 0 {
		fmt.Fprintf(&b, "; resumed after step %d", plan.FirstStep)
	}
	fmt.Fprintf(&b, "\nmemory:   about %s at the peak", cli.FormatSize(plan.Forecast.Peak))
	if plan.Forecast.Disk > 0 {
		fmt.Fprintf(&b, ", and %s on disk", cli.FormatSize(plan.Forecast.Disk))
	}
	if plan.World > 1 {
		fmt.Fprintf(&b, "; each replica sends %s a step", cli.FormatSize(plan.Forecast.SentPerStep))
	}
	if plan.Dir != "" {
		fmt.Fprintf(&b, "\nrun:      %s", cli.OneLine(plan.Dir))
	}
	return b.String() + "\n"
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
		p.show(e, "step %d: validation loss %.4f\n", e.Step, e.Loss)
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
		line := struct {
			Event string `json:"event"`
			Step  int    `json:"step"`
		}{"done", outcome.Step}
		p.show(line, "done: %s in %s\n", count(outcome.Step-p.plan.FirstStep, "step"), progress.FormatDuration(time.Since(p.began)))
	case outcome.Dir == "":
		p.env.Notef("stopped after step %d; -no-save keeps nothing", outcome.Step)
	default:
		p.env.Notef("stopped and saved after step %d; to go on: %s", outcome.Step, p.resumeCommand(outcome.Dir))
	}
	if p.options.trace != "" {
		return p.timings.writeTrace(p.options.trace)
	}
	return nil
}

func (p *printer) resumeCommand(dir string) string {
	command := "train -resume " + cli.Quote(dir)
	if p.plan.Ranks > 1 {
		command = fmt.Sprintf("mpirun -n %d %s", p.plan.Ranks, command)
	}
	if slices.Contains(slices.Concat(p.plan.Data, p.plan.ValData), "-") {
		command += " < DATA"
	}
	return command
}
