package sparse_test

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

func TestRigLSchedule(t *testing.T) {
	r := must(sparse.NewRigL(nn.Sequential{}, sparse.RigLOptions{Until: 600}))
	got := apply([]int{0, 1, 199, 200, 300, 400, 600, 700}, func(step int) float32 { return float32(r.Fraction(step)) })
	wantClose(t, "fractions", got, []float64{0, 0, 0, 0.225, 0.15, 0.075, 0, 0}, 1e-6)
	moduletest.WantError(t, second(sparse.NewRigL(nn.Sequential{}, sparse.RigLOptions{})), "Until")
	moduletest.WantError(t, second(sparse.NewRigL(nn.Sequential{}, sparse.RigLOptions{Until: 1, Every: -1})), "Every")
	moduletest.WantError(t, second(sparse.NewRigL(nn.Sequential{}, sparse.RigLOptions{Until: 1, Fraction: 2})), "Fraction")
}

// spread returns the values and both of AdamW's moments as dense matrices, one after another.
func spread(l *sparse.Linear) []float32 {
	s := l.Shape()
	dense := make([]float32, 3*s.Outputs*s.Inputs)
	for i, slot := range []param.Slot{param.Values, param.State(0), param.State(1)} {
		stored := array.Elements[float32](must((*param.Param)(l.Values).Read(slot)))
		for k, at := range positions(must(l.Matrix())) {
			dense[i*s.Outputs*s.Inputs+at] = stored[k]
		}
	}
	return dense
}

func smallIntegers(seed uint64, n int) []float32 {
	return apply(uniform(seed, n), func(v float32) float32 { return float32(math.Ceil(float64(v)*4)*2 - 1) })
}

func TestRigLDropsByWeightAndGrowsByGradient(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		l, size := layerOf(s, rapid.Float64Range(0.05, 1).Draw(t, "density"), 1), s.Outputs*s.Inputs
		placeOf := func(i int) int { return i/s.Inputs/s.Block.Rows*(s.Inputs/s.Block.Cols) + i%s.Inputs/s.Block.Cols }
		opt := must(optim.NewAdamW(l, optim.AdamWOptions{Rate: 0.01}))
		r := must(sparse.NewRigL(l, sparse.RigLOptions{Until: 3, Every: 1, Fraction: 0.9}))
		r.BeginStep(1)
		backward(l, uniform(8, s.Inputs), uniform(9, s.Outputs))
		opt.ClearGradients()
		r.BeginStep(1) // The step is repeated, so the pass above doesn't count.
		scores := make([]float64, placeOf(size-1)+1)
		for pass := range uint64(2) {
			x, dy := smallIntegers(pass, 3*s.Inputs), smallIntegers(pass+2, 3*s.Outputs) // so that every sum is exact
			backward(l, x, dy)
			for i, g := range reference([]*sparse.Matrix{must(l.Matrix())}, x, dy).denseDW {
				scores[placeOf(i)] += math.Abs(g)
			}
		}
		check(opt.Step())

		before, stored := spread(l), slices.Compact(apply(positions(must(l.Matrix())), placeOf))
		weights, all := make([]float32, len(scores)), make([]int, len(scores))
		for i, v := range before[:size] {
			weights[placeOf(i)] += max(v, -v)
			all[placeOf(i)] = placeOf(i)
		}
		byWeight := slices.Clone(stored)
		slices.SortStableFunc(byWeight, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
		for _, safe := range byWeight[:len(stored)-int(r.Fraction(1)*float64(len(stored)))] {
			scores[safe] = math.Inf(1)
		}
		slices.SortStableFunc(all, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		want := slices.Sorted(slices.Values(all[:len(stored)]))

		moved := must(r.EndStep())
		wantEqual(t, "places", slices.Compact(apply(positions(must(l.Matrix())), placeOf)), want)
		for i := range before {
			if _, kept := slices.BinarySearch(want, placeOf(i%size)); !kept {
				before[i] = 0
			}
		}
		wantEqual(t, "values and moments", spread(l), before)
		union := slices.Compact(slices.Sorted(slices.Values(append(want, stored...))))
		wantEqual(t, "blocks moved", []int{moved}, []int{len(union) - len(stored)})
	})
}

func TestRigLAgreesAcrossReplicas(t *testing.T) {
	s := shape(16, 16, 2, 2)
	run := func(sum func([]float32) error, passes ...uint64) (*sparse.Linear, error) {
		l := layerOf(s, 0.25, 1)
		r := must(sparse.NewRigL(l, sparse.RigLOptions{Until: 9, Every: 1, Fraction: 0.5, Sum: sum}))
		r.BeginStep(1)
		for _, seed := range passes {
			backward(l, uniform(seed, 16), uniform(seed+5, 16))
		}
		must(optim.NewSGD(l, optim.SGDOptions{Rate: 1})).ClearGradients()
		return l, second(r.EndStep())
	}
	var theirs []float32
	stop := errors.New("stop")
	moduletest.WantError(t, second(run(func(scores []float32) error { theirs = scores; return stop }, 1)), "stop")
	replica := must(run(func(scores []float32) error {
		for i := range scores {
			scores[i] += theirs[i]
		}
		return nil
	}, 2))
	wantSameMatrix(t, "one replica of two", must(replica.Matrix()), must(must(run(nil, 1, 2)).Matrix()))
	wantSameMatrix(t, "no passes", must(must(run(nil)).Matrix()), must(layerOf(s, 0.25, 1).Matrix()))
	moduletest.WantError(t, second(run(func(scores []float32) error { scores[3] = float32(math.NaN()); return nil }, 1)), "not finite")
}

func TestRigLLeavesFrozenLayersAndWaitingGradients(t *testing.T) {
	model := map[string]*sparse.Linear{"frozen": layerOf(shape(8, 8, 1, 1), 0.25, 1), "live": layerOf(shape(8, 8, 1, 1), 0.25, 1)}
	nn.Freeze(model["frozen"].Values)
	r := must(sparse.NewRigL(model, sparse.RigLOptions{Until: 9, Every: 1}))
	r.BeginStep(1)
	for _, l := range model {
		backward(l, uniform(1, 8), uniform(2, 8))
	}
	moduletest.WantError(t, second(r.EndStep()), "live: sparse: the pattern can't change while")
	wantSameMatrix(t, "both layers", must(model["frozen"].Matrix()), must(model["live"].Matrix()))
}

// student learns a sparse teacher whose pattern it doesn't know.
type student struct {
	layer *sparse.Linear
	opt   *optim.Optimizer
	rigl  *sparse.RigL
}

func newStudent(seed uint64, until int) student {
	l := layerOf(shape(16, 16, 2, 2), 0.25, seed)
	return student{l, must(optim.NewAdamW(l, optim.AdamWOptions{Rate: 0.05})),
		must(sparse.NewRigL(l, sparse.RigLOptions{Until: until, Every: 15, Fraction: 0.6}))}
}

func (s student) train(t *testing.T, first, last int) (loss float64) {
	teacher, tape := layerOf(s.layer.Shape(), 0.125, 99), autograd.NewTape(autograd.TapeOptions{})
	nn.Freeze(teacher)
	for step := first; step <= last; step++ {
		s.rigl.BeginStep(step)
		loss = must(tape.Backward(t.Context(), func() *autograd.Var {
			x := tape.Input(tensor.New(uniform(uint64(step), 128*16), 128, 16))
			miss := s.layer.Forward(x).Add(teacher.Forward(x).Scale(-1))
			return dot(miss, miss)
		}))
		check(s.opt.Step())
		must(s.rigl.EndStep())
	}
	return loss
}

func TestRigLFindsTheTeacherAndResumesExactly(t *testing.T) {
	whole := newStudent(1, 150)
	if loss, static := whole.train(t, 1, 200), newStudent(1, 1).train(t, 1, 200); loss > static/100 {
		t.Errorf("the loss is %v, and %v with a fixed pattern", loss, static)
	}
	first, resumed := newStudent(1, 150), newStudent(2, 150)
	first.train(t, 1, 29)
	var weights, state bytes.Buffer
	check(errors.Join(nn.Save(&weights, first.layer), first.opt.Save(&state)))
	check(errors.Join(nn.Load(&weights, resumed.layer), resumed.opt.Load(&state)))
	resumed.train(t, 30, 200)
	wantEqual(t, "values and moments", spread(resumed.layer), spread(whole.layer))
}
