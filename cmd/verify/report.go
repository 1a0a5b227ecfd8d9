package main

import (
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/cmd/verify/internal/verify"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag"
	"github.com/gradus-ml/gradus/tensor"
)

type startLine struct {
	Event   string `json:"event"`
	Kernel  string `json:"kernel"`
	Threads int    `json:"threads"`
	Params  int64  `json:"params"`
	Batch   int    `json:"batch"`
	Seq     int    `json:"seq"`
	Device  string `json:"device"`
}

type checkLine struct {
	Event string  `json:"event"`
	Name  string  `json:"name"`
	Layer *int    `json:"layer,omitempty"`
	Step  int     `json:"step,omitempty"`
	OK    bool    `json:"ok"`
	Error float64 `json:"error"`
	Limit float64 `json:"limit"`
	Index []int   `json:"index,omitempty"`
	Got   float64 `json:"got"`
	Want  float64 `json:"want"`
}

type roundingLine struct {
	Event  string  `json:"event"`
	Lanes  int     `json:"lanes"`
	Excess float64 `json:"excess"`
}

type doneLine struct {
	Event  string `json:"event"`
	OK     bool   `json:"ok"`
	Checks int    `json:"checks"`
	Failed int    `json:"failed"`
	Steps  int    `json:"steps"`
}

// report prints the checks as they come. For people, the layers of a gradient that all pass share a line.
type report struct {
	env      *cli.Env
	in       *inputs
	checks   int
	failures []verify.Check
	layers   []verify.Check // of the gradient under way
}

func newReport(env *cli.Env, in *inputs, runtime *tensor.Runtime, gpu *deviceflag.GPU) *report {
	r := &report{env: env, in: in}
	r.emit(startLine{"start", runtime.Kernel(), runtime.Threads(), in.model.Parameters(), in.state.Batch, in.state.Seq, gpu.ID()})
	if gpu != nil {
		env.Printf("device  %v, in float32\n", gpu)
	}
	env.Printf("kernel  %s, threads %d\n", runtime.Kernel(), runtime.Threads())
	printLabelled(env, "model   ", "%s (%v)", cli.OneLine(in.model.Name), in.model.Recipe)
	printLabelled(env, "state   ", "%s (batch %d×%d)", cli.OneLine(in.stateName), in.state.Batch, in.state.Seq)
	if in.losses != nil {
		env.Printf("losses  %s\n", cli.OneLine(in.lossesName))
	}
	env.Printf("\n")
	return r
}

func (r *report) emit(line any) {
	if r.env.JSON {
		_ = r.env.Emit(line) // a failed write fails the command
	}
}

func (r *report) add(c verify.Check) {
	r.checks++
	line := checkLine{"check", c.Name, nil, c.Step, c.OK, c.Error, c.Limit, c.Index, c.Got, c.Want}
	if c.Layer >= 0 {
		line.Layer = &c.Layer
	}
	r.emit(line)
	switch {
	case !c.OK:
		r.failures = append(r.failures, c)
		printLabelled(r.env, "FAIL  ", "%s: %s", c.Label(), c.Details())
	case c.Kind == verify.Logits:
		r.env.Printf("ok    %-10s largest difference %.1e\n", c.Label(), c.Error)
	case c.Kind != verify.Gradient:
		r.env.Printf("ok    %-10s got %.6f, want %.6f\n", c.Label(), c.Got, c.Want)
	}
	if c.Kind == verify.Gradient {
		r.layers = append(r.layers, c)
		if c.Layer < 0 || c.Layer == r.in.state.Shape.Layers-1 {
			r.sumUpGradient()
		}
	}
}

func (r *report) noteRounding(rounding *verify.Rounding) {
	r.emit(roundingLine{"rounding", rounding.Lanes, rounding.Mean()})
	printLabelled(r.env, "note  ", "the reference summed its softmax in %d float32 lanes, off by %.1e; its gradients are compared allowing for that",
		rounding.Lanes, rounding.Mean())
}

func (r *report) sumUpGradient() {
	layers, worst := r.layers, 0.0
	r.layers = nil
	for _, c := range layers {
		if !c.OK {
			return
		}
		worst = max(worst, c.Error)
	}
	r.env.Printf("ok    %-10s relative error %.1e\n", layers[0].Name, worst)
}

// finish returns an error if a check failed.
func (r *report) finish(profile *autograd.Profile) error {
	if profile != nil {
		r.showProfile(profile)
	}
	r.emit(doneLine{"done", len(r.failures) == 0, r.checks, len(r.failures), len(r.in.losses)})
	r.env.Printf("\n")
	if r.in.losses == nil {
		const note = "The ten steps were not compared: no losses were found for this state. Give them with -losses."
		r.env.Printf("%s\n", note)
		if r.env.JSON {
			r.env.Warn(note)
		}
	}
	if len(r.failures) == 0 {
		r.env.Printf("All %d checks passed.\n", r.checks)
		return nil
	}
	first, hint := r.failures[0], ""
	if first.Kind == verify.Logits && len(r.failures) > r.checks/2 {
		hint = fmt.Sprintf("; %s may have been made for another model than %s", r.in.stateName, r.in.model.Name)
	}
	return fmt.Errorf("%d of %d checks failed, the first at %s: %s%s", len(r.failures), r.checks, first.Label(), first.Details(), hint)
}

func (r *report) showProfile(profile *autograd.Profile) {
	for _, direction := range []autograd.Direction{autograd.Forward, autograd.Backward} {
		for _, row := range profile.ByOperation(direction) {
			r.emit(cli.NewProfileLine(direction, row))
		}
	}
	r.env.Printf("\n%v", profile)
}

// printLabelled prints a line that may be wider than the terminal.
func printLabelled(env *cli.Env, label, format string, args ...any) {
	env.Printf("%s\n", cli.Fit(label+fmt.Sprintf(format, args...), len(label), cli.Columns(env.Stdout)))
}
