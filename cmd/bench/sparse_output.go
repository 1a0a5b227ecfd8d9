package main

import (
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/sparsebench"
	"github.com/gradus-ml/gradus/sparse"
)

// sparseLine is the one line that bench sparse prints under -json.
type sparseLine struct {
	Kernel        string              `json:"kernel"`
	Threads       int                 `json:"threads"`
	Seed          uint64              `json:"seed,string"`
	Method        string              `json:"method"`
	Values        int                 `json:"values"`
	Plan          *sparsePlanLine     `json:"plan,omitempty"`
	OutputBuckets *sparseBucketsLine  `json:"output_buckets,omitempty"`
	InputBuckets  *sparseBucketsLine  `json:"input_buckets,omitempty"`
	Splits        []int               `json:"dense_gradw_splits,omitempty"`
	Forward       *float64            `json:"fwd_ms,omitempty"`
	Backward      *float64            `json:"bwd_ms,omitempty"`
	Update        *float64            `json:"wu_ms,omitempty"`
	Profile       []sparsebench.Share `json:"profile,omitempty"`
	Mismatches    *int                `json:"mismatches,omitempty"`
}

type sparsePlanLine struct {
	Passes         []string `json:"passes"`
	Partials       string   `json:"partials"`
	Partition      [3]int   `json:"partition"`
	Capacity       int      `json:"capacity"`
	Estimate       float64  `json:"estimated_ms"`
	TemporaryBytes int64    `json:"temporary_bytes"`
}

type sparseBucketsLine struct {
	Count            int     `json:"count"`
	MaxValues        int     `json:"max_values"`
	MaxIndexEntries  int     `json:"max_index_entries"`
	MeanValues       float64 `json:"mean_values"`
	MeanIndexEntries float64 `json:"mean_index_entries"`
}

// sparseOutput prints each result for people as it comes, and collects it for the JSON line.
type sparseOutput struct {
	env  *cli.Env
	line sparseLine
}

func (o *sparseOutput) describe(s *sparseFlags, c *sparsebench.Case) error {
	report, runtime, shape := c.Plan.Report(), s.config.Options.Runtime, c.Matrices[0].Shape()
	o.line = sparseLine{Kernel: runtime.Kernel(), Threads: runtime.Threads(), Seed: s.config.Seed, Method: "sparse"}
	if report.Dense {
		o.line.Method = "dense"
	}
	for _, m := range c.Matrices {
		o.line.Values += m.Blocks() * shape.Block.Rows * shape.Block.Cols
	}
	o.env.Printf("%d values; %s method on %s kernels, %d threads; seed %d\n",
		o.line.Values, o.line.Method, o.line.Kernel, o.line.Threads, o.line.Seed)
	if s.reportPlan {
		o.plan(report)
	}
	if s.reportSplits && report.WeightGradient {
		o.line.Splits = []int{report.GroupSplits, report.InputSplits, report.OutputSplits}
		o.env.Printf("dense weight gradient splits: %d of groups, %d of inputs, %d of outputs\n",
			report.GroupSplits, report.InputSplits, report.OutputSplits)
	}
	if report.Dense {
		return nil
	}
	stats, err := c.Plan.Statistics(c.Matrices...)
	o.line.OutputBuckets, o.line.InputBuckets = o.buckets("output", stats.Outputs), o.buckets("input", stats.Inputs)
	return err
}

func (o *sparseOutput) plan(r sparse.Report) {
	o.env.Printf("%v\n", r)
	plan := &sparsePlanLine{
		Passes: []string{"fwd"}, Partials: r.Partials.String(), Capacity: r.Capacity,
		Partition: [3]int{r.Partition.OutputBuckets, r.Partition.InputBuckets, r.Partition.BatchSlices},
		Estimate:  r.EstimatedTime.Seconds() * 1e3, TemporaryBytes: r.TemporaryBytes,
	}
	if r.InputGradient {
		plan.Passes = append(plan.Passes, "bwd")
	}
	if r.WeightGradient {
		plan.Passes = append(plan.Passes, "wu")
	}
	o.line.Plan = plan
}

func (o *sparseOutput) buckets(side string, b sparse.Buckets) *sparseBucketsLine {
	if b.Count == 0 {
		return nil
	}
	o.env.Printf("%d %s buckets: values max %d, mean %.1f; index entries max %d, mean %.1f\n",
		b.Count, side, b.MaxValues, b.MeanValues, b.MaxIndexEntries, b.MeanIndexEntries)
	return (*sparseBucketsLine)(&b)
}

func (o *sparseOutput) times(t sparsebench.Times, planned sparse.PlanOptions) {
	show := func(name string, d time.Duration) *float64 {
		ms := float64(d) / float64(time.Millisecond)
		o.env.Printf("%-16s %9.3f ms\n", name, ms)
		return &ms
	}
	o.line.Forward = show("forward", t.Forward)
	if planned.InputGradient {
		o.line.Backward = show("input gradient", t.InputGradient)
	}
	if planned.WeightGradient {
		o.line.Update = show("weight gradient", t.WeightGradient)
	}
	show("total", t.Total())
}

func (o *sparseOutput) profile(shares []sparsebench.Share) {
	o.line.Profile = shares
	o.env.Printf("CPU profile:\n")
	for _, share := range shares {
		o.env.Printf("%6.1f%%  %s\n", share.Percent, share.Function)
	}
}

func (o *sparseOutput) validation(v sparsebench.Validation) {
	o.line.Mismatches = &v.Mismatches
	for _, example := range v.Examples {
		o.env.Printf("mismatch: %s\n", example)
		if o.env.JSON {
			o.env.Notef("mismatch: %s", example)
		}
	}
	if v.Mismatches == 0 {
		o.env.Printf("validated %d values\n", v.Compared)
	}
}

func (o *sparseOutput) finish() error {
	if o.env.JSON {
		if err := o.env.Emit(o.line); err != nil {
			return err
		}
	}
	if n := o.line.Mismatches; n != nil && *n > 0 {
		return fmt.Errorf("%d values differ from the float64 products", *n)
	}
	return nil
}
