package sparse_test

import (
	"math"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/sparse"
)

func report(p sparse.Problem, o sparse.PlanOptions) sparse.Report {
	return must(sparse.NewPlan(p, o)).Report()
}

func TestCapacity(t *testing.T) {
	for _, c := range []struct {
		density  float64
		headroom *float64
		want     int
	}{{0.1, nil, 13}, {0.07, new(0.0), 7}, {0.071, new(0.0), 8}, {0.9, nil, 100}, {0, nil, 0}, {0.05, new(0.5), 8}, {1e-9, nil, 1}} {
		got := report(sparse.Problem{Shape: shape(20, 40, 2, 4), Batch: 1, Density: c.density}, sparse.PlanOptions{Headroom: c.headroom})
		if got.Capacity != c.want {
			t.Errorf("density %v: the capacity is %d, want %d", c.density, got.Capacity, c.want)
		}
	}
}

func TestChoiceOfMethod(t *testing.T) {
	for _, set := range kernelSets {
		dense := func(density float64, threads int, forced *bool) bool {
			return report(sparse.Problem{Shape: shape(1024, 1024, 1, 1), Batch: 256, Density: density},
				sparse.PlanOptions{Runtime: runtimeOf(set, threads), InputGradient: true, WeightGradient: true, UseDense: forced}).Dense
		}
		wantEqual(t, set, []bool{dense(0.05, 2, nil), dense(0.05, 2, new(true)), dense(1, 2, new(false))}, []bool{false, true, false})
		if set != "portable" && !dense(0.9, 2, nil) {
			t.Errorf("%s: nearly full elements don't fall back to dense kernels", set)
		}
		for percent := range 101 {
			if d := float64(percent) / 100; dense(d, 1, nil) != dense(d, 64, nil) {
				t.Errorf("%s: at density %v the method depends on the threads", set, d)
			}
		}
	}
}

func TestReport(t *testing.T) {
	got := report(sparse.Problem{Shape: shape(64, 12, 4, 4), Batch: 5, Density: 0.25},
		sparse.PlanOptions{Runtime: runtimeOf("", 8), WeightGradient: true, UseDense: new(false)})
	for _, phrase := range []string{"forward, weight gradient\n", "sparse, with float sums", "x=8 y=3 z=5", "16 blocks"} {
		if !strings.Contains(got.String(), phrase) {
			t.Errorf("the report lacks %q:\n%v", phrase, got)
		}
	}
	if got.EstimatedTime <= 0 || got.TemporaryBytes < 4*5*(64+12) {
		t.Errorf("the estimates are too low:\n%v", got)
	}
}

func TestDenseGradientSplitsGroupsThenOutputsThenInputs(t *testing.T) {
	for values, want := range map[int64][]int{
		0: {1, 1, 1}, 240: {1, 1, 1}, 239: {2, 1, 1}, 60: {4, 1, 1}, 59: {4, 2, 1}, 10: {4, 6, 1}, 9: {4, 6, 2}, 1: {4, 6, 10},
	} {
		got := report(sparse.Problem{Shape: shape(6, 10, 2, 2), Batch: 1, Groups: 4}, sparse.PlanOptions{MemoryBudget: 4 * values})
		wantEqual(t, "splits", []int{got.GroupSplits, got.OutputSplits, got.InputSplits}, want)
	}
}

type planning struct {
	sparse.Problem
	sparse.PlanOptions
}

func basePlanning() planning {
	return planning{Problem: sparse.Problem{Shape: shape(8, 16, 2, 2), Batch: 3, Density: 0.5}}
}

func TestBadPlans(t *testing.T) {
	for phrase, change := range map[string]func(*planning){
		"at least one of each": func(p *planning) { p.Shape.Inputs = 0 },
		"don't tile":           func(p *planning) { p.Shape.Inputs = 15 },
		"density is NaN":       func(p *planning) { p.Density = math.NaN() },
		"density is 1.5":       func(p *planning) { p.Density = 1.5 },
		"batch has 0":          func(p *planning) { p.Batch = 0 },
		"-1 groups":            func(p *planning) { p.Groups = -1 },
		"activations":          func(p *planning) { p.Batch, p.Groups = 1<<20, 1<<10 },
		"stored values":        func(p *planning) { p.Shape = shape(1<<20, 1<<20, 1, 1) },
		"room for":             func(p *planning) { p.Shape, p.Groups = shape(1<<15, 1<<15, 1, 1), 8 },
		"precisions":           func(p *planning) { p.Partials = 7 },
		"headroom is -1":       func(p *planning) { p.Headroom = new(-1.0) },
		"budget is 3":          func(p *planning) { p.MemoryBudget = 3 },
		"the 4 block rows":     func(p *planning) { p.Partition.OutputBuckets = 5 },
		"the 8 block columns":  func(p *planning) { p.Partition.InputBuckets = -1 },
		"the 3 batch rows":     func(p *planning) { p.Partition.BatchSlices = 4 },
	} {
		p := basePlanning()
		change(&p)
		moduletest.WantError(t, second(sparse.NewPlan(p.Problem, p.PlanOptions)), phrase)
		moduletest.WantError(t, second(new(sparse.PlanCache).Plan(p.Problem, p.PlanOptions)), phrase)
	}
}

func TestCacheKeysOnEverything(t *testing.T) {
	many := runtimeOf("", 7)
	changes := []func(*planning){
		func(*planning) {},
		func(p *planning) { p.Shape.Outputs = 16 }, func(p *planning) { p.Shape.Inputs = 8 },
		func(p *planning) { p.Shape.Block.Rows = 4 }, func(p *planning) { p.Shape.Block.Cols = 4 },
		func(p *planning) { p.Batch = 4 }, func(p *planning) { p.Groups = 2 }, func(p *planning) { p.Density = 0.499 },
		func(p *planning) { p.Data = sparse.Float16 }, func(p *planning) { p.Partials = sparse.Float16 },
		func(p *planning) { p.InputGradient = true }, func(p *planning) { p.WeightGradient = true },
		func(p *planning) { p.Headroom = new(0.0) }, func(p *planning) { p.MemoryBudget = 100 },
		func(p *planning) { p.UseDense = new(true) }, func(p *planning) { p.UseDense = new(false) },
		func(p *planning) { p.Partition.OutputBuckets = 3 }, func(p *planning) { p.Partition.InputBuckets = 3 },
		func(p *planning) { p.Partition.BatchSlices = 3 }, func(p *planning) { p.Runtime = many },
	}
	var cache sparse.PlanCache
	var plans [4][]*sparse.Plan
	var group sync.WaitGroup
	for i := range plans {
		group.Go(func() {
			for _, change := range changes {
				p := basePlanning()
				change(&p)
				plans[i] = append(plans[i], must(cache.Plan(p.Problem, p.PlanOptions)))
			}
		})
	}
	group.Wait()
	seen := map[*sparse.Plan]bool{}
	for i, plan := range plans[0] {
		if seen[plan] {
			t.Errorf("change %d got another's plan", i)
		}
		seen[plan] = true
	}
	for _, others := range plans[1:] {
		wantEqual(t, "plans", others, plans[0])
	}
}

func TestStatistics(t *testing.T) {
	// The rows have 10, 10, 5 and then no elements. The second bucket starts at the third row, the first after 12.5.
	problem := sparse.Problem{Shape: shape(10, 10, 1, 1), Batch: 1, Density: 0.25}
	options := sparse.PlanOptions{InputGradient: true, UseDense: new(false), Partition: sparse.Partition{OutputBuckets: 2, InputBuckets: 2}}
	wantEqual(t, "statistics", []sparse.Statistics{must(must(sparse.NewPlan(problem, options)).Statistics(firstOnes(25)))}, []sparse.Statistics{{
		Values:  25,
		Outputs: sparse.Buckets{Count: 2, MaxValues: 20, MeanValues: 12.5, MaxIndexEntries: 22, MeanIndexEntries: 17.5},
		Inputs:  sparse.Buckets{Count: 2, MaxValues: 15, MeanValues: 12.5, MaxIndexEntries: 20, MeanIndexEntries: 17.5},
	}})
	options.UseDense = new(true)
	moduletest.WantError(t, second(must(sparse.NewPlan(problem, options)).Statistics(firstOnes(25))), "no buckets")
}

func TestBucketsAreBalanced(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m, area := drawMatrix(t, s), s.Block.Rows*s.Block.Cols
		partition := sparse.Partition{
			OutputBuckets: rapid.IntRange(1, s.Outputs/s.Block.Rows).Draw(t, "x"),
			InputBuckets:  rapid.IntRange(1, s.Inputs/s.Block.Cols).Draw(t, "y"),
		}
		plan := must(sparse.NewPlan(sparse.Problem{Shape: s, Batch: 1, Density: 1},
			sparse.PlanOptions{InputGradient: true, UseDense: new(false), Partition: partition}))
		stats := must(plan.Statistics(m))
		balanced := func(b sparse.Buckets, offsets []int32) {
			fullest := 0
			for i, offset := range offsets[1:] {
				fullest = max(fullest, int(offset-offsets[i]))
			}
			if limit := (m.Blocks()+b.Count-1)/b.Count*area + fullest; b.MaxValues > limit {
				t.Fatalf("a bucket has %d values, above %d", b.MaxValues, limit)
			}
			if total := math.Round(b.MeanValues * float64(b.Count)); int(total) != m.Blocks()*area {
				t.Fatalf("the buckets have %v values of %d", total, m.Blocks()*area)
			}
		}
		balanced(stats.Outputs, m.CSR().Offsets)
		balanced(stats.Inputs, m.CSC().Offsets)
	})
}
