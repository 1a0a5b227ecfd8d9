package sparse_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

func TestExamplePasses(t *testing.T) {
	for _, dense := range []bool{false, true} {
		tr := trial{matrices: []*sparse.Matrix{must(sparse.FromCSR(example()))}, batch: 1, options: sparse.PlanOptions{UseDense: &dense}}
		x, dy := []float32{1, 2, 3, 4}, []float32{1, 0, -1, 2}
		for _, got := range []results{runAll(tr, floats, x, dy), runAll(tr, halves, x, dy)} {
			wantEqual(t, "forward", got.y, []float32{11, 25, 17, 23})
			wantEqual(t, "input gradient", got.dx, []float32{9, 10, 1, 2})
			wantEqual(t, "weight gradient", got.dw, []float32{3, 4, 0, 0, -1, -2, 2, 4})
			wantEqual(t, "dense weight gradient", got.denseDW[:4], []float32{1, 2, 3, 4})
		}
	}
}

// format is a storage type with its conversions.
type format[T sparse.Value] struct {
	precision sparse.Precision
	narrow    func(float32) T
	widen     func(T) float32
}

var (
	floats = format[float32]{sparse.Float32, func(v float32) float32 { return v }, func(v float32) float32 { return v }}
	halves = format[sparse.Half]{sparse.Float16, sparse.ToHalf, sparse.Half.Float32}
)

type trial struct {
	matrices []*sparse.Matrix
	batch    int
	options  sparse.PlanOptions
}

type results struct {
	y, dx, dw, denseDW []float32
	held               []*sparse.Matrix
}

func (tr trial) data() (x, dy []float32) {
	s, rows := tr.matrices[0].Shape(), tr.batch*len(tr.matrices)
	return uniform(1, rows*s.Inputs), uniform(2, rows*s.Outputs)
}

// runAll runs every pass into outputs that hold NaN, so that anything left unwritten shows.
func runAll[T sparse.Value](tr trial, f format[T], x, dy []float32) results {
	s, groups, nan := tr.matrices[0].Shape(), len(tr.matrices), float32(math.NaN())
	tr.options.InputGradient, tr.options.WeightGradient = true, true
	plan := must(sparse.NewPlan(sparse.Problem{Shape: s, Batch: tr.batch, Groups: groups, Density: 1, Data: f.precision}, tr.options))
	w := must(sparse.NewWeights[T](plan, tr.matrices...))
	blank := func(n int) []T { return slices.Repeat([]T{f.narrow(nan)}, n) }
	y, dx, dw, gradient := blank(len(dy)), blank(len(x)), blank(len(w.Values())), apply(dy, f.narrow)
	pass := must(w.Forward(y, apply(x, f.narrow)))
	check(pass.InputGradient(dx, gradient))
	check(pass.WeightGradient(dw, gradient))
	dense := slices.Repeat([]float32{nan}, groups*s.Outputs*s.Inputs)
	check(pass.DenseWeightGradient(gradient, func(slice sparse.Slice) error {
		if budget := tr.options.MemoryBudget; budget > 0 && int64(4*len(slice.Values)) > budget {
			return fmt.Errorf("a slice of %d values exceeds the budget", len(slice.Values))
		}
		for g := slice.Groups.Start; g < slice.Groups.End; g++ {
			for o := slice.Outputs.Start; o < slice.Outputs.End; o++ {
				row := dense[(g*s.Outputs+o)*s.Inputs:]
				slice.Values = slice.Values[copy(row[slice.Inputs.Start:slice.Inputs.End], slice.Values):]
			}
		}
		return nil
	}))
	return results{apply(y, f.widen), apply(dx, f.widen), apply(dw, f.widen), dense, w.Matrices()}
}

func (got results) wantClose(t tester, want products, tolerance float64) {
	t.Helper()
	wantClose(t, "forward", got.y, want.y, tolerance)
	wantClose(t, "input gradient", got.dx, want.dx, tolerance)
	wantClose(t, "weight gradient", got.dw, want.dw, tolerance)
	wantClose(t, "dense weight gradient", got.denseDW, want.denseDW, tolerance)
}

func (tr trial) checkFloat(t tester) results {
	t.Helper()
	x, dy := tr.data()
	got := runAll(tr, floats, x, dy)
	got.wantClose(t, reference(tr.matrices, x, dy), 1e-5)
	return got
}

func drawTrial(t *rapid.T) trial {
	s := drawShape(t)
	tr := trial{batch: rapid.SampledFrom([]int{1, 2, 5, 16, 25, 33, 70}).Draw(t, "batch"), options: sparse.PlanOptions{
		Runtime:  runtimeOf(rapid.SampledFrom(kernelSets).Draw(t, "kernels"), rapid.IntRange(1, 5).Draw(t, "threads")),
		UseDense: new(rapid.IntRange(0, 3).Draw(t, "dense") == 3),
	}}
	if rapid.Bool().Draw(t, "tight") {
		tr.options.MemoryBudget = int64(4 * rapid.IntRange(max(1, s.Inputs/3), 2*s.Inputs*s.Outputs).Draw(t, "budget"))
	}
	for range rapid.IntRange(1, 3).Draw(t, "groups") {
		tr.matrices = append(tr.matrices, drawMatrix(t, s))
	}
	return tr
}

func TestPassesMatchDenseProductsWhateverThePartition(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		first, s := tr.checkFloat(t), tr.matrices[0].Shape()
		if held := (*compute.Runtime)(tr.options.Runtime).CPU().Pool().InUse(); held != 0 {
			t.Fatalf("%d bytes weren't given back", held)
		}
		tr.options.Runtime = runtimeOf(tr.options.Runtime.Kernel(), rapid.IntRange(1, 9).Draw(t, "other threads"))
		tr.options.Partition = sparse.Partition{
			OutputBuckets: rapid.IntRange(0, s.Outputs/s.Block.Rows).Draw(t, "x"),
			InputBuckets:  rapid.IntRange(0, s.Inputs/s.Block.Cols).Draw(t, "y"),
			BatchSlices:   rapid.IntRange(0, tr.batch).Draw(t, "z"),
		}
		x, dy := tr.data()
		second := runAll(tr, floats, x, dy)
		wantEqual(t, "bits", slices.Concat(second.y, second.dx, second.dw, second.denseDW),
			slices.Concat(first.y, first.dx, first.dw, first.denseDW))
	})
}

func TestHalfRoundsOnce(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		tr := drawTrial(t)
		tr.batch = min(tr.batch, 17)
		x, dy := tr.data()
		got := runAll(tr, halves, x, dy)
		got.wantClose(t, reference(tr.matrices, x, dy), 2e-3)

		round := func(values []float32) []float32 { return apply(apply(values, sparse.ToHalf), sparse.Half.Float32) }
		tr.matrices = got.held
		wide := runAll(tr, floats, round(x), round(dy))
		wantEqual(t, "bits", slices.Concat(got.y, got.dx, got.dw, got.denseDW), round(slices.Concat(wide.y, wide.dx, wide.dw, wide.denseDW)))
	})
}

// These sizes need several rounds of panels, several bands of columns and several runs of the gradient's sums.
func TestLargeShapes(t *testing.T) {
	for _, set := range kernelSets {
		for _, c := range []struct {
			shape sparse.Shape
			batch int
		}{
			{shape(2, 1<<14, 1, 1), 70}, {shape(1<<14, 2, 4, 2), 70}, {shape(3, 700, 1, 1), 530},
			{shape(6, 600, 2, 3), 270}, {shape(16, 560, 8, 16), 270}, {shape(288, 12, 144, 4), 9},
		} {
			if testing.Short() && set != kernelSets[0] {
				continue
			}
			m := must(sparse.Distribution{Shape: c.shape, Density: 0.4}.Draw(3))
			trial{[]*sparse.Matrix{m}, c.batch, sparse.PlanOptions{Runtime: runtimeOf(set, 2), UseDense: new(false)}}.checkFloat(t)
		}
	}
}

// Half holds every integer up to 2048 and only even ones above, so a half sum of ones sticks there.
func TestHalfPartials(t *testing.T) {
	const n = 2100
	ones := slices.Repeat([]float32{1}, 2*n)
	for _, side := range []int{1, 2} {
		full := func(outputs, inputs int) []*sparse.Matrix {
			return []*sparse.Matrix{must(sparse.FromDense(shape(outputs, inputs, side, side), ones[:outputs*inputs]))}
		}
		for partials, want := range map[sparse.Precision]float32{sparse.Float16: 2048, sparse.Float32: n} {
			options := sparse.PlanOptions{Partials: partials}
			wantEqual(t, "sums", []float32{
				runAll(trial{full(2, n), 1, options}, halves, ones[:n], ones[:2]).y[1],
				runAll(trial{full(n, 2), 1, options}, halves, ones[:2], ones[:n]).dx[1],
				runAll(trial{full(2, 2), n, options}, halves, ones, ones).dw[3],
				runAll(trial{full(2, n), 1, options}, floats, ones[:n], ones[:2]).y[1], // widened
			}, []float32{want, want, want, n})
		}
		tr := trial{[]*sparse.Matrix{must(sparse.Distribution{Shape: shape(24, 40, side, side), Density: 0.3}.Draw(1))}, 11,
			sparse.PlanOptions{Partials: sparse.Float16}}
		x, dy := tr.data()
		runAll(tr, halves, x, dy).wantClose(t, reference(tr.matrices, x, dy), 2e-3)
	}
}

// firstOnes returns a 10×10 matrix whose first n elements are 1.
func firstOnes(n int) *sparse.Matrix {
	return must(sparse.FromDense(shape(10, 10, 1, 1), append(slices.Repeat([]float32{1}, n), make([]float32, 100-n)...)))
}

func TestChangingThePattern(t *testing.T) {
	problem := sparse.Problem{Shape: shape(10, 10, 1, 1), Batch: 1, Groups: 2, Density: 0.1}
	plan := must(sparse.NewPlan(problem, sparse.PlanOptions{InputGradient: true, WeightGradient: true}))
	w := must(sparse.NewWeights[float32](plan, firstOnes(3), firstOnes(0)))
	x, y, dx := uniform(1, 20), make([]float32, 20), make([]float32, 20)
	pass := must(w.Forward(y, x))

	moduletest.WantError(t, w.SetMatrices(firstOnes(1), firstOnes(14)), "room for 13")
	moduletest.WantError(t, w.SetMatrices(firstOnes(1), must(sparse.FromDense(shape(10, 10, 2, 2), make([]float32, 100)))), "2×2 blocks")
	moduletest.WantError(t, w.SetMatrices(firstOnes(1)), "1 matrices for 2 groups")
	moduletest.WantError(t, w.SetMatrices(firstOnes(1), nil), "nil")
	wantSameMatrix(t, "after errors", w.Matrices()[0], firstOnes(3))
	check(pass.InputGradient(dx, x))

	lopsided := []*sparse.Matrix{firstOnes(13), firstOnes(12)}
	if allocations := testing.AllocsPerRun(3, func() { check(w.SetMatrices(lopsided...)) }); allocations > 0 {
		t.Errorf("a new pattern took %v allocations", allocations)
	}
	moduletest.WantError(t, pass.InputGradient(dx, x), "changed since")
	moduletest.WantError(t, pass.WeightGradient(make([]float32, 25), x), "changed since")
	moduletest.WantError(t, pass.DenseWeightGradient(x, nil), "changed since")

	pass = must(w.Forward(y, x))
	check(pass.InputGradient(dx, x))
	want := reference(lopsided, x, x)
	wantClose(t, "forward", y, want.y, 1e-6)
	wantClose(t, "input gradient", dx, want.dx, 1e-6)

	stop := errors.New("stop")
	moduletest.WantError(t, pass.DenseWeightGradient(x, func(sparse.Slice) error { return stop }), "stop")
	check(w.SetValues(uniform(5, 25)))
	wantEqual(t, "values", w.Matrices()[1].CSR().Values, uniform(5, 25)[13:])
	moduletest.WantError(t, pass.InputGradient(dx, x), "changed since")
}

func TestMisuseOfWeights(t *testing.T) {
	plan := must(sparse.NewPlan(sparse.Problem{Shape: shape(10, 10, 1, 1), Batch: 1, Density: 0.1}, sparse.PlanOptions{}))
	moduletest.WantError(t, second(sparse.NewWeights[sparse.Half](plan, firstOnes(1))), "float data, not half")
	w, v := must(sparse.NewWeights[float32](plan, firstOnes(10))), make([]float32, 10)
	moduletest.WantError(t, second(w.Forward(v[1:], v)), "y has length 9")
	moduletest.WantError(t, second(w.Forward(v, nil)), "x has length 0")
	moduletest.WantError(t, w.SetValues(v[1:]), "must have 10")
	pass := must(w.Forward(make([]float32, 10), v))
	moduletest.WantError(t, pass.InputGradient(v, v), "not planned")
	moduletest.WantError(t, pass.WeightGradient(v, v), "not planned")
	moduletest.WantError(t, pass.DenseWeightGradient(v, nil), "not planned")
}

func TestForwardWhileThePatternChanges(t *testing.T) {
	plan := must(sparse.NewPlan(sparse.Problem{Shape: shape(10, 10, 1, 1), Batch: 1, Density: 0.1}, sparse.PlanOptions{}))
	w := must(sparse.NewWeights[float32](plan, firstOnes(2)))
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			for range 50 {
				check(w.SetMatrices(firstOnes(2 + i%2*5)))
				y := make([]float32, 10)
				must(w.Forward(y, slices.Repeat([]float32{1}, 10)))
				if y[0] != 2 && y[0] != 7 {
					t.Errorf("the sum %v is of neither pattern", y[0])
				}
			}
		})
	}
	group.Wait()
}

// The example's first two outputs read only the last two inputs, and its others the first two.
func TestANaNGoesThroughStoredValuesAloneByEitherMethod(t *testing.T) {
	nan := float32(math.NaN())
	for _, dense := range []bool{false, true} {
		matrix := example()
		matrix.Values[4] = 0 // a stored zero, which does meet the NaN
		tr := trial{matrices: []*sparse.Matrix{must(sparse.FromCSR(matrix))}, batch: 1, options: sparse.PlanOptions{UseDense: &dense}}
		got := runAll(tr, floats, []float32{nan, 2, 3, 4}, []float32{1, 0, nan, 0})
		fixture.Close(t, "forward", tensor.New(got.y), tensor.New([]float32{11, 25, nan, nan}), 0)
		fixture.Close(t, "input gradient", tensor.New(got.dx), tensor.New([]float32{nan, nan, 1, 2}), 0)
		fixture.Close(t, "weight gradient", tensor.New(got.dw), tensor.New([]float32{3, 4, 0, 0, nan, nan, nan, 0}), 0)
	}
}

func TestCopiedWeightsAreTheSameAndOverlapIsRefused(t *testing.T) {
	m := must(sparse.FromCSR(example()))
	plan := must(sparse.NewPlan(sparse.Problem{Shape: m.Shape(), Batch: 1, Groups: 1, Density: 0.5}, sparse.PlanOptions{InputGradient: true}))
	weights, room := must(sparse.NewWeights[float32](plan, m)), make([]float32, 8)
	moduletest.WantError(t, second(weights.Forward(room[:4], room[3:7])), "overlaps")
	pass, copied := must(weights.Forward(room[:4], room[4:])), *weights
	check(copied.SetValues(make([]float32, 8)))
	moduletest.WantError(t, pass.InputGradient(room[:4], room[4:]), "changed since")
}
