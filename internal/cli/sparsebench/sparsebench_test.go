package sparsebench

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/sparse"
)

func TestAgree(t *testing.T) {
	for pair, want := range map[[2]float64]bool{
		{0.009, -0.009}: true, {0.011, 0}: false, {100, 101}: true, {101.005, 100}: false, {-5, 5}: false,
		{math.NaN(), 0}: false, {math.NaN(), math.NaN()}: false, {math.Inf(1), 1}: false,
	} {
		if agree(pair[0], pair[1], 0.01) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}

func TestSignsAreDrawnWhileSumsStayExact(t *testing.T) {
	// For half, the limit is 20480/1.3 = 15753.8 terms.
	half := func(outputs, inputs, batch int, options sparse.PlanOptions) Config {
		shape := sparse.Shape{Outputs: outputs, Inputs: inputs}
		return Config{Pattern: sparse.Distribution{Shape: shape, Density: 0.5}, Batch: batch, Data: sparse.Float16, Options: options}
	}
	crowded, wide := half(4, 20000, 1, sparse.PlanOptions{}), half(1, 31508, 1, sparse.PlanOptions{})
	crowded.Pattern.Area = sparse.Area{Outputs: sparse.Range{End: 1}, Inputs: sparse.Range{End: 20000}, Weighting: 2}
	wide.Data = sparse.Float32
	for c, want := range map[Config]bool{
		half(1, 31506, 1, sparse.PlanOptions{}): true, half(1, 31508, 1, sparse.PlanOptions{}): false,
		half(31508, 1, 1, sparse.PlanOptions{}): true, half(31508, 1, 1, sparse.PlanOptions{InputGradient: true}): false,
		half(9, 9, 15754, sparse.PlanOptions{}): true, half(9, 9, 15754, sparse.PlanOptions{WeightGradient: true}): false,
		crowded: false, wide: true,
	} {
		prepared, err := Prepare(c)
		if err != nil {
			t.Fatal(err)
		}
		got := !slices.ContainsFunc(prepared.Matrices[0].CSR().Values, func(v float32) bool { return v != 1 && v != -1 })
		if got != want {
			t.Errorf("%+v: signs: %v", c, got)
		}
	}
}

func built(t *testing.T) *layer[float32] {
	prepared, err := Prepare(Config{
		Pattern: sparse.Distribution{Shape: sparse.Shape{Outputs: 4, Inputs: 6, Block: sparse.Block{Rows: 2, Cols: 3}}, Density: 1},
		Batch:   3, Groups: 2, Options: sparse.PlanOptions{InputGradient: true, WeightGradient: true},
	})
	if err != nil {
		t.Fatal(err)
	}
	l, err := prepared.Build()
	if err == nil {
		_, err = l.Run()
	}
	if err != nil {
		t.Fatal(err)
	}
	return l.(*layer[float32])
}

func TestValidateNamesEachMismatch(t *testing.T) {
	l := built(t)
	if v := l.Validate(); v.Mismatches != 0 || v.Compared != 24+36+48 {
		t.Fatalf("sound results gave %+v", v)
	}
	l.dx[2], l.dw[24+10], l.y[2*8+4+1] = float32(math.NaN()), 88, 99
	want := []string{
		"input gradient, group 0, row 0, input 2: got NaN, want ",
		"weight gradient, group 1, output 1, input 4: got 88, want ",
		"forward, group 1, row 2, output 1: got 99, want ",
	}
	if v := l.Validate(); v.Mismatches != 3 || !slices.EqualFunc(v.Examples, want, strings.HasPrefix) {
		t.Errorf("got %+v", v)
	}
}

func TestMeasureStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Measure(ctx, built(t), 0); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestCapacityGrowsToFitTheDraw(t *testing.T) {
	grown := 0
	for seed := range uint64(20) {
		prepared, err := Prepare(Config{
			Pattern: sparse.Distribution{Shape: sparse.Shape{Outputs: 10, Inputs: 10}, Density: 0.07}, Batch: 1, Seed: seed,
			Options: sparse.PlanOptions{Headroom: new(0.0)},
		})
		if err != nil {
			t.Fatal(err)
		}
		blocks := prepared.Matrices[0].Blocks()
		if got := prepared.Plan.Report().Capacity; got != max(7, blocks) {
			t.Errorf("the capacity is %d for %d blocks", got, blocks)
		}
		if blocks > 7 {
			grown++
		}
	}
	if grown == 0 {
		t.Error("no draw needed more room")
	}
}

// FuzzJSON checks that no text gets past the parsers with a value that the planner would take for a default.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`{"doGradAPass":true,"partialsType":"half","headroom":0,"memoryBudgetBytes":4}`, `{"useDense":false,"partition":{"x":1,"z":0}}`,
		`null`, `{"partition":[[[]]]}`, `{"memoryBudgetBytes":1e30}`, strings.Repeat("[", maxJSON+1),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(*sparse.PlanOptions, string) error{ApplyOptions, ApplyConstraints} {
			o := sparse.PlanOptions{MemoryBudget: 1, Partition: sparse.Partition{OutputBuckets: 1, InputBuckets: 1, BatchSlices: 1}}
			err := parse(&o, text)
			if p := o.Partition; o.MemoryBudget < 1 || min(p.OutputBuckets, p.InputBuckets, p.BatchSlices) < 1 {
				t.Errorf("got %+v", o)
			}
			if err != nil && len(err.Error()) > 600 {
				t.Errorf("the error is %d bytes long", len(err.Error()))
			}
		}
	})
}
