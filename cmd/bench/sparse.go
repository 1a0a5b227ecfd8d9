package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/sparsebench"
	"github.com/gradus-ml/gradus/sparse"
)

func sparseCommand() cli.Command {
	return cli.Command{
		Name:    "sparse",
		Summary: "Generate a sparse layer, plan and run its passes, and validate them against float64.",
		Usage:   "-input-size I -output-size O -sparsity-factor D [flags]",
		Examples: []string{
			"bench sparse -input-size 3072 -output-size 3072 -sparsity-factor 0.1 -batch-size 256 -block-size 16 -report-times",
			`bench sparse -input-size 512 -output-size 256 -sparsity-factor 0.2 -plan-constraints '{"partition":{"x":4}}' -plan-only`,
		},
		Setup: func(f *cli.Flags) cli.Action {
			var s sparseFlags
			s.declare(f)
			return func(ctx context.Context, env *cli.Env, _ []string) error {
				for _, name := range []string{"input-size", "output-size", "sparsity-factor"} {
					if !f.Given(name) {
						return cli.Usagef("-%s is required", name)
					}
				}
				return s.run(ctx, env)
			}
		},
	}
}

type sparseFlags struct {
	config                                sparsebench.Config
	block, areaBegin, areaEnd             intPair
	data, partials, phase                 string
	options, constraints, profileDir      string
	planOnly, compileOnly, ignoreData     bool
	reportPlan, reportTimes, reportSplits bool
	variableSeed, profile                 bool
}

func (s *sparseFlags) declare(f *cli.Flags) {
	pattern, types := &s.config.Pattern, []string{"half", "float"}
	s.block = intPair{values: [2]int{1, 1}, single: true}
	f.Group("Layer")
	f.IntVar(&pattern.Shape.Inputs, "input-size", 0, "each group has `I` inputs (required)")
	f.IntVar(&pattern.Shape.Outputs, "output-size", 0, "each group has `O` outputs (required)")
	f.Float64Var(&pattern.Density, "sparsity-factor", 0, "the density `D`: the stored fraction, from 0 to 1 (required)")
	f.CountVar(&s.config.Batch, "batch-size", 1, 1, "the batch has `B` rows")
	f.CountVar(&s.config.Groups, "groups", 1, 1, "the layer has `G` independent matrices")
	f.Var(&s.block, "block-size", "a block's `SIZE`: one number, or rows,columns")
	f.ChoiceVar(&s.data, "data-type", "float", types, "the `TYPE` of weights and activations")
	f.ChoiceVar(&s.partials, "partials-type", "float", types, "the `TYPE` of sums")
	f.Group("Pattern")
	f.Var(&s.areaBegin, "weighted-area-begin", "the weighted area's first corner, as `OUTPUT,INPUT`")
	f.Var(&s.areaEnd, "weighted-area-end", "the corner just past the weighted area, as `OUTPUT,INPUT`")
	f.Float64Var(&pattern.Area.Weighting, "weighted-area-weighting", 1, "multiply the density inside the area by `W`")
	f.BoolVar(&s.variableSeed, "variable-seed", false, "randomise from the clock; otherwise runs repeat exactly")
	f.Group("Plan")
	f.ChoiceVar(&s.phase, "single-phase", "all", []string{"all", "fwd", "bwd", "wu"},
		"the `PASS` to run beside forward, where bwd is the input gradient and wu the weight gradient")
	f.StringVar(&s.options, "matmul-options", "",
		"`JSON` that overrides other flags: doGradAPass, doGradWPass, partialsType, headroom, memoryBudgetBytes")
	f.StringVar(&s.constraints, "plan-constraints", "", "`JSON` that overrides the planner: useDense, and partition with x, y and z")
	f.Group("Stopping early")
	f.BoolVar(&s.planOnly, "plan-only", false, "stop after the bucket statistics")
	f.BoolVar(&s.compileOnly, "compile-only", false, "stop after building the layer")
	f.BoolVar(&s.ignoreData, "ignore-data", false, "skip validation")
	f.Group("Reports")
	f.BoolVar(&s.reportPlan, "report-plan", false, "print the plan")
	f.BoolVar(&s.reportTimes, "report-times", false, "print each pass's median time")
	f.BoolVar(&s.reportSplits, "report-dense-gradw-serial-splits", false, "print how the dense weight gradient is sliced, if wu runs")
	f.BoolVar(&s.profile, "profile", false, "print a summary of a CPU profile")
	f.StringVar(&s.profileDir, "profile-dir", "", "save cpu.pprof and heap.pprof in `DIR`")
}

// intPair is a flag of two numbers and a comma.
type intPair struct {
	values [2]int
	single bool // one number may stand for both
}

func (p *intPair) String() string { return fmt.Sprintf("%d,%d", p.values[0], p.values[1]) }

func (p *intPair) Set(text string) error {
	first, second, found := strings.Cut(text, ",")
	if !found && p.single {
		second = first
	}
	for i, part := range []string{first, second} {
		var err error
		p.values[i], err = strconv.Atoi(strings.TrimSpace(part))
		if err != nil {
			return errors.New("want whole numbers, as in 16,4")
		}
	}
	return nil
}

func (s *sparseFlags) profiling() bool { return s.profile || s.profileDir != "" }

// finishConfig fills in what no flag sets directly.
func (s *sparseFlags) finishConfig(env *cli.Env) (err error) {
	c, options := &s.config, &s.config.Options
	if s.reportTimes && s.profiling() {
		return errors.New("profiling would distort -report-times; leave out one of them")
	}
	c.Pattern.Shape.Block = sparse.Block{Rows: s.block.values[0], Cols: s.block.values[1]}
	if min(s.block.values[0], s.block.values[1]) < 1 {
		return fmt.Errorf("-block-size is %v, but each side must be at least 1", &s.block)
	}
	c.Pattern.Area.Outputs = sparse.Range{Start: s.areaBegin.values[0], End: s.areaEnd.values[0]}
	c.Pattern.Area.Inputs = sparse.Range{Start: s.areaBegin.values[1], End: s.areaEnd.values[1]}
	if s.variableSeed {
		c.Seed = uint64(time.Now().UnixNano())
	}
	options.InputGradient, options.WeightGradient = s.phase == "all" || s.phase == "bwd", s.phase == "all" || s.phase == "wu"
	c.Data, err = sparsebench.ParsePrecision(s.data)
	if err != nil {
		return err
	}
	options.Partials, err = sparsebench.ParsePrecision(s.partials)
	if err != nil {
		return err
	}
	if err := sparsebench.ApplyOptions(options, cmp.Or(s.options, "{}")); err != nil {
		return fmt.Errorf("-matmul-options: %w", err)
	}
	if err := sparsebench.ApplyConstraints(options, cmp.Or(s.constraints, "{}")); err != nil {
		return fmt.Errorf("-plan-constraints: %w", err)
	}
	options.Runtime, err = env.Runtime()
	return err
}

// checkResources refuses, before any work, what would replace a user's file or exhaust the memory.
func (s *sparseFlags) checkResources() error {
	if s.profileDir != "" {
		if err := sparsebench.CheckProfileDir(s.profileDir); err != nil {
			return fmt.Errorf("-profile-dir: %w", err)
		}
	}
	weights, activations, err := s.config.Memory()
	if err != nil {
		return err
	}
	if s.planOnly {
		activations = 0
	}
	return cli.CheckMemory("this layer", weights+activations, "lower its sizes or -batch-size")
}

func (s *sparseFlags) run(ctx context.Context, env *cli.Env) error {
	if err := s.finishConfig(env); err != nil {
		return err
	}
	if err := s.checkResources(); err != nil {
		return err
	}
	prepared, err := sparsebench.Prepare(s.config)
	if err != nil {
		return err
	}
	out := sparseOutput{env: env}
	if err := out.describe(s, prepared); err != nil {
		return err
	}
	if !s.planOnly {
		if err := s.runLayer(ctx, prepared, &out); err != nil {
			return err
		}
	}
	return out.finish()
}

func (s *sparseFlags) runLayer(ctx context.Context, prepared *sparsebench.Case, out *sparseOutput) error {
	layer, err := prepared.Build()
	if err != nil || s.compileOnly {
		return err
	}
	switch {
	case s.reportTimes:
		var times sparsebench.Times
		times, err = sparsebench.Measure(ctx, layer, time.Second/2)
		if err == nil {
			out.times(times, s.config.Options)
		}
	case s.profiling():
		err = s.runProfiled(ctx, layer, out)
	default:
		_, err = layer.Run()
	}
	err = cmp.Or(err, ctx.Err())
	if err == nil && !s.ignoreData {
		out.validation(layer.Validate())
	}
	return err
}

func (s *sparseFlags) runProfiled(ctx context.Context, layer sparsebench.Layer, out *sparseOutput) error {
	profile, err := sparsebench.Record(func() error {
		_, err := sparsebench.Measure(ctx, layer, time.Second)
		return err
	})
	if err != nil {
		return err
	}
	if s.profileDir != "" {
		if err := profile.Save(s.profileDir); err != nil {
			return fmt.Errorf("-profile-dir: %w", err)
		}
		out.env.Notef("saved the profiles in %s; read them with go tool pprof", s.profileDir)
	}
	if !s.profile {
		return nil
	}
	shares, err := profile.Top(10)
	out.profile(shares)
	return err
}
