package gru_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func TestWorkedExamplesInEveryGateOrder(t *testing.T) {
	for _, runtime := range everySet() {
		for _, c := range []struct {
			after                            bool
			scores, outputs, dState, dScores []float32
		}{
			{false, []float32{0, 0}, []float32{0.537727, 0.112224}, []float32{0.490541}, []float32{0.038627, -0.337692}},
			{false, []float32{0.25, 1}, []float32{0.551111, -0.221014}, []float32{0.191298}, []float32{0.017873, -0.342919}},
			{true, []float32{0, 0}, []float32{0.466332, -0.001698}, []float32{0.566030}, []float32{-0.043213, -0.437772}},
			{true, []float32{0.25, 1}, []float32{0.451743, -0.443520}, []float32{0.180983}, []float32{-0.016125, -0.431048}},
		} {
			for _, order := range orders {
				layer := must(gru.NewLayer(1, 1, gru.Options{ResetAfter: c.after, Order: order}))
				set := func(p *nn.Param, rzc ...float32) {
					var values []float32
					for _, gate := range order {
						values = append(values, rzc[strings.IndexRune("rzc", gate)])
					}
					check(p.Set(tensor.New(values, p.Shape()...)))
				}
				set(layer.InputWeight, 0.1, 0.2, 0.3)
				set(layer.RecurrentWeight, 0.4, 0.5, 0.6)
				set(layer.Bias, 0.1, -0.1, 0.2)
				if c.after {
					set(layer.RecurrentBias, 0.3, 0.2, -0.4)
				}
				state, scores := autograd.ParamOf(tensor.New([]float32{0.5}, 1, 1)), autograd.ParamOf(tensor.New(c.scores, 1, 2))
				tape, what := autograd.NewTape(autograd.TapeOptions{Runtime: runtime}), fmt.Sprint(runtime.Kernel(), order, c)
				must(tape.Backward(t.Context(), func() *autograd.Var {
					x := tape.Input(tensor.New([]float32{1, -2}, 2, 1, 1))
					outputs, final := layer.Run(x, gru.Inputs{State: tape.Use(state), Scores: tape.Use(scores)})
					wantClose(t, what, outputs.Tensor(), tensor.New(c.outputs, 2, 1, 1), 1e-5)
					return final.Sum()
				}))
				wantClose(t, what, must(state.Grad()), tensor.New(c.dState, 1, 1), 1e-5)
				wantClose(t, what, must(scores.Grad()), tensor.New(c.dScores, 1, 2), 1e-5)
			}
		}
	}
}

func drawScenario(t *rapid.T, steps, batch, width int) scenario {
	flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
	size := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
	s := scenario{
		options: gru.Options{ResetAfter: flag("after"), Order: rapid.SampledFrom(orders).Draw(t, "order")},
		steps:   size("steps", steps), batch: size("batch", batch), inputs: size("inputs", width), width: size("width", width),
		reverse: flag("reverse"), batchFirst: flag("batch first"), lastOnly: flag("last only"),
		state: flag("state"), scores: flag("scores"), seed: uint64(size("seed", 1000)),
	}
	if flag("activations") {
		s.options.Gate, s.options.Candidate = rapid.SampledFrom(activations).Draw(t, "f"), rapid.SampledFrom(activations).Draw(t, "g")
	}
	if count := rapid.SampledFrom([]int{s.batch, 0, 1}).Draw(t, "count"); count > 0 {
		s.lengths = rapid.SliceOfN(rapid.Int32Range(0, int32(s.steps)), count, count).Draw(t, "lengths")
	}
	return s
}

func checkDifferences(t tester, s scenario) {
	t.Helper()
	r := s.build(tensor.Float64)
	var params []*nn.Param
	for _, p := range nn.Parameters(r) {
		params = append(params, p.Param)
	}
	if err := autograd.CheckGradients(context.Background(), r.fused, params...); err != nil {
		t.Fatalf("%+v: %v", s, err)
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) { checkDifferences(t, drawScenario(t, 4, 3, 3)) })
}

func TestEveryPairOfActivations(t *testing.T) {
	runtimes := everySet()
	for i, f := range activations {
		for j, g := range activations {
			if testing.Short() && j != (i+1)%len(activations) {
				continue
			}
			for _, after := range []bool{false, true} {
				s := scenario{
					options: gru.Options{ResetAfter: after, Order: orders[(i+j)%6], Gate: f, Candidate: g},
					steps:   3, batch: 2, inputs: 1, width: 2, state: true, scores: true, lengths: []int32{2, 3}, lastOnly: j%2 == i%2,
				}
				checkDifferences(t, s)
				s.width = 19
				compareWithFormula(t, s, runtimes)
			}
		}
	}
}

// compareWithFormula holds the float32 layer to the float64 formulas.
func compareWithFormula(t tester, s scenario, runtimes []*tensor.Runtime) results {
	t.Helper()
	exact := s.build(tensor.Float64)
	want := differentiate(autograd.TapeOptions{}, exact, exact.unrolled(exact.formula))
	for _, runtime := range runtimes {
		r := s.build(tensor.Float32)
		wantResults(t, fmt.Sprintf("%s: %+v", runtime.Kernel(), s), differentiate(autograd.TapeOptions{Runtime: runtime}, r, r.fused), want, 2e-5)
		if held := (*compute.Runtime)(runtime).CPU().Pool().InUse(); held != 0 {
			t.Fatalf("%d bytes were not given back", held)
		}
	}
	return want
}

func TestLayerEqualsUnrolledCellAndFormulas(t *testing.T) {
	runtimes := everySet()
	proptest.Check(t, func(t *rapid.T) {
		s := drawScenario(t, 5, 20, 40)
		want, r := compareWithFormula(t, s, runtimes), s.build(tensor.Float32)
		wantResults(t, "the cell", differentiate(autograd.TapeOptions{}, r, r.unrolled(r.Layer.Step)), want, 2e-5)
	})
}

func TestGradientsAddUpWhenALayerIsUsedTwice(t *testing.T) {
	for _, lengths := range [][]int32{nil, {1, 3}} {
		s := scenario{options: gru.Options{ResetAfter: true}, steps: 3, batch: 2, inputs: 2, width: 3, state: true, scores: true, lengths: lengths}
		twice, once := s.build(tensor.Float64), s.build(tensor.Float64)
		got := differentiate(autograd.TapeOptions{}, twice, func(tape *autograd.Tape) *autograd.Var {
			x, in := tape.Use(twice.X), gru.Inputs{State: tape.Use(twice.State), Scores: tape.Use(twice.Scores)}
			if lengths != nil {
				in.Lengths = tape.Input(tensor.New(lengths))
			}
			return twice.Layer.Last(x, in).Add(twice.Layer.Last(x, in)).Unsqueeze(0)
		})
		once.lastOnly = true
		want := differentiate(autograd.TapeOptions{}, once, func(tape *autograd.Tape) *autograd.Var { return once.fused(tape).Scale(2) })
		wantResults(t, "twice", got, want, 1e-12)
	}
}

func TestFreezingAnyOneLeavesTheOtherGradients(t *testing.T) {
	s := scenario{options: gru.Options{ResetAfter: true}, steps: 3, batch: 2, inputs: 2, width: 3, state: true, scores: true}
	for i := range nn.Parameters(s.build(tensor.Float32)) {
		whole, r := s.build(tensor.Float32), s.build(tensor.Float32)
		want, frozen := differentiate(autograd.TapeOptions{}, whole, whole.fused), nn.Parameters(r)[i]
		nn.Freeze(frozen.Param)
		delete(want, frozen.Name)
		wantResults(t, "without "+frozen.Name, differentiate(autograd.TapeOptions{}, r, r.fused), want, 0)
	}
}

// The update gate can't be recovered from u = (1−a)·z where a is 1.
func TestScoreOfOneHasAGradient(t *testing.T) {
	s := scenario{steps: 2, batch: 2, inputs: 2, width: 9, state: true, scores: true}
	r, exact := s.build(tensor.Float32), s.build(tensor.Float64)
	for _, each := range []*rig{r, exact} {
		check(each.Scores.Set(tensor.New([]float32{1, 1, 1, 1}, 2, 2)))
	}
	want := differentiate(autograd.TapeOptions{}, exact, exact.unrolled(exact.formula))
	wantResults(t, "score 1", differentiate(autograd.TapeOptions{}, r, r.fused), want, 1e-5)
}

// Saturation shows only in the argument: a result of 0 or 1 lies well within ±2.5.
func TestSaturatedHardSigmoidPassesNoGradient(t *testing.T) {
	for _, runtime := range everySet() {
		options := gru.Options{Gate: gru.HardSigmoid, Candidate: gru.HardSigmoid}
		r := scenario{options: options, steps: 1, batch: 1, inputs: 1, width: 3, state: true, lastOnly: true}.build(tensor.Float32)
		check(r.Layer.InputWeight.Set(tensor.Zeros(tensor.Float32, 3, 1, 3)))
		check(r.Layer.RecurrentWeight.Set(tensor.Zeros(tensor.Float32, 3, 3, 3)))
		check(r.Layer.Bias.Set(tensor.New([]float32{0, 0, 0, 2.6, -2.6, 2.5, 0, 3, 0}, 3, 3)))
		d := differentiate(autograd.TapeOptions{Runtime: runtime}, r, r.fused)["layer.bias"]
		if d.At(1, 0) != 0 || d.At(1, 1) != 0 || d.At(2, 1) != 0 || d.At(1, 2) == 0 {
			t.Errorf("%s: the bias's gradient is %v", runtime.Kernel(), d)
		}
	}
}

func TestPaddingIsNeverRead(t *testing.T) {
	poison := func(t *tensor.Tensor, places ...int) *tensor.Tensor {
		values := tensor.Values[float32](t)
		for _, i := range places {
			values[i] = float32(math.NaN())
		}
		return tensor.New(values, t.Shape()...)
	}
	for _, f := range activations {
		for _, flag := range []bool{false, true} {
			options := gru.Options{ResetAfter: flag, Gate: f}
			s := scenario{options: options, steps: 2, batch: 3, inputs: 1, width: 1, state: true, scores: true, reverse: flag, lengths: []int32{1, 2, 0}}
			clean, r := s.build(tensor.Float32), s.build(tensor.Float32)
			check(r.X.Set(poison(must(r.X.Value()), 2, 3, 5)))
			check(r.Scores.Set(poison(must(r.Scores.Value()), 1, 4, 5)))
			// The factor puts NaN in the gradient of each padded output.
			factor := poison(tensor.Scalar[float32](1).Expand(3, 3, 1), 2, 3, 5)
			got := differentiate(autograd.TapeOptions{}, r, func(tape *autograd.Tape) *autograd.Var { return r.fused(tape).Mul(tape.Input(factor)) })
			got["value"] = must(predict(r.fused))
			wantResults(t, string(f), got, differentiate(autograd.TapeOptions{}, clean, clean.fused), 0)
			for _, v := range []float64{got["value"].At(1, 0, 0), got["x"].At(1, 0, 0), got["x"].At(0, 2, 0), got["scores"].At(0, 1)} {
				if v != 0 {
					t.Errorf("%s: a padded step has %v", f, v)
				}
			}
		}
	}
}

func TestOnlyTheGatesRecurrentBiasesMerge(t *testing.T) {
	run := func(b, e []float64) *tensor.Tensor {
		r := scenario{options: gru.Options{ResetAfter: true}, steps: 2, batch: 1, inputs: 1, width: 1}.build(tensor.Float64)
		check(errors.Join(r.Layer.Bias.Set(tensor.New(b, 3, 1)), r.Layer.RecurrentBias.Set(tensor.New(e, 3, 1))))
		return must(predict(r.fused))
	}
	apart := run([]float64{0, 0, 0}, []float64{0.3, 0.2, 0.9})
	wantClose(t, "er and ez merged", run([]float64{0.3, 0.2, 0}, []float64{0, 0, 0.9}), apart, 1e-12)
	if merged := run([]float64{0.3, 0.2, 0.9}, []float64{0, 0, 0}); math.Abs(merged.At(0, 0, 0)-apart.At(0, 0, 0)) < 0.01 {
		t.Errorf("ec acts like bc: %v", merged)
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	ragged := make([]int32, 37)
	for i := range ragged {
		ragged[i] = int32(i * i % 5)
	}
	for _, s := range []scenario{
		{options: gru.Options{ResetAfter: true}, steps: 3, batch: 37, inputs: 20, width: 70, state: true},
		{steps: 4, batch: 37, inputs: 20, width: 70, scores: true, reverse: true, lengths: ragged},
		{options: gru.Options{Gate: gru.Softmax}, steps: 2, batch: 3, inputs: 5, width: 70},
		{steps: 2, batch: 3, inputs: 2, width: 512, lengths: []int32{1, 2, 2}}, // Threads share the products of a step.
	} {
		if testing.Short() && s.batch < 37 {
			continue
		}
		for _, set := range everySet() {
			var want results
			for _, threads := range []int{1, 2, 9} {
				runtime, r := must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: set.Kernel(), Threads: threads})), s.build(tensor.Float32)
				got := differentiate(autograd.TapeOptions{Runtime: runtime}, r, r.fused)
				wantResults(t, fmt.Sprintf("%s on %d threads", set.Kernel(), threads), got, want, 0)
				want = got
			}
		}
		compareWithFormula(t, s, everySet()[:1])
	}
}

// The threads meet every 16,385 steps at the most, and must pick up where they left off.
func TestLongSequenceEqualsItsHalves(t *testing.T) {
	const half = 9000
	if testing.Short() {
		t.Skip("it has one goroutine, and is slow under the race detector")
	}
	s := scenario{steps: 2 * half, batch: 1, inputs: 1, width: 2}
	whole, r := s.build(tensor.Float64), s.build(tensor.Float64)
	want := differentiate(autograd.TapeOptions{}, whole, whole.fused)
	got := differentiate(autograd.TapeOptions{}, r, func(tape *autograd.Tape) *autograd.Var {
		x := tape.Use(r.X).Split(0, half, half)
		first, state := r.Layer.Run(x[0], gru.Inputs{})
		second, final := r.Layer.Run(x[1], gru.Inputs{State: state})
		return autograd.Concat(0, first, second, final.Unsqueeze(0))
	})
	wantResults(t, "halves", got, want, 1e-10)
}

func TestConstructorsSayWhatIsWrong(t *testing.T) {
	stack := func(inputs, width int, o gru.StackOptions) error {
		_, err := gru.NewStack(inputs, width, o)
		return err
	}
	moduletest.WantError(t, stack(0, 1, gru.StackOptions{}), "input size is 0, and must be from 1")
	moduletest.WantError(t, stack(1, -1, gru.StackOptions{}), "width is -1")
	moduletest.WantError(t, stack(1, 1, gru.StackOptions{Layers: -2}), "number of layers is -2")
	moduletest.WantError(t, stack(1, 1, gru.StackOptions{Dropout: math.NaN()}), "dropout rate")
	moduletest.WantError(t, stack(1, 1, gru.StackOptions{Cell: gru.Options{Candidate: "elu"}}), "one of [sigmoid")
	for _, order := range []string{"rz", "rrz", "rzcc", "rzn", "RZC"} {
		moduletest.WantError(t, stack(1, 1, gru.StackOptions{Cell: gru.Options{Order: order}}), "each of r, z and c once")
	}
	moduletest.WantError(t, gru.Config{Layers: 1, Width: 1}.Validate(), "vocabulary is 0")
}

func TestWrongInputsSayWhatWasExpected(t *testing.T) {
	zeros := func(shape ...int) *nn.Param { return autograd.ParamOf(tensor.Zeros(tensor.Float32, shape...)) }
	for text, spoil := range map[string]func(*rig){
		"input must have the shape [steps batch 2]":        func(r *rig) { r.X = zeros(4, 3, 1) },
		"with sizes of at least 1":                         func(r *rig) { r.X = zeros(0, 3, 2) },
		"[batch steps 2]":                                  func(r *rig) { r.Layer.BatchFirst, r.X = true, zeros(4, 2) },
		"the input is nil":                                 func(r *rig) { r.X = nil },
		"the input is int32":                               func(r *rig) { r.X = autograd.ParamOf(tensor.Zeros(tensor.Int32, 4, 3, 2)) },
		"initial state must have the shape [3 5]":          func(r *rig) { r.State = zeros(5) },
		"batch first, must have the shape [3 4]":           func(r *rig) { r.Scores = zeros(4, 3) },
		"the scores must be float32 like the input":        func(r *rig) { r.Scores = autograd.ParamOf(tensor.Zeros(tensor.Float64, 3, 4)) },
		"lengths must be int32, with the shape [1] or [3]": func(r *rig) { r.lengths = []int32{1, 2} },
		"length of row 1 is 5, and must be from 0 to 4":    func(r *rig) { r.lengths = []int32{1, 5, 2} },
		"length of row 0 is -1":                            func(r *rig) { r.lengths = []int32{-1} },
		"RecurrentBias must be nil without ResetAfter":     func(r *rig) { r.Layer.RecurrentBias = r.Layer.Bias },
		"must all be set":                                  func(r *rig) { r.Layer = new(gru.Layer) },
		"must have [3 inputs width]":                       func(r *rig) { r.Layer.InputWeight = zeros(2, 15) },
		"shape [3 5 4], and must have [3 5 5]":             func(r *rig) { r.Layer.RecurrentWeight = zeros(3, 5, 4) },
		"ResetAfter needs it": func(r *rig) {
			r.options.ResetAfter = true
			r.Layer = r.build(tensor.Float32).Layer
			r.Layer.RecurrentBias = nil
		},
	} {
		r := scenario{steps: 4, batch: 3, inputs: 2, width: 5}.build(tensor.Float32)
		spoil(r)
		_, err := predict(r.fused)
		moduletest.WantError(t, err, text)
	}
}
