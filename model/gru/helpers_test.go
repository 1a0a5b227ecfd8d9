package gru_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

var (
	orders      = []string{"rzc", "rcz", "zrc", "zcr", "crz", "czr"}
	activations = []gru.Activation{gru.Sigmoid, gru.HardSigmoid, gru.Tanh, gru.ReLU, gru.Swish, gru.GELU, gru.GELUErf, gru.Softmax}
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func everySet() (runtimes []*tensor.Runtime) {
	for _, set := range simd.Supported() {
		runtimes = append(runtimes, must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: set, Threads: 2})))
	}
	return runtimes
}

// random returns float32 values from −1 to 1.
func random(seed uint64, shape ...int) *tensor.Tensor {
	source, values := rand.New(rand.NewPCG(seed, 1)), make([]float32, tensor.Zeros(tensor.Float32, shape...).Size())
	for i := range values {
		values[i] = 2*source.Float32() - 1
	}
	return tensor.New(values, shape...)
}

func predict(fn func(*autograd.Tape) *autograd.Var) (*tensor.Tensor, error) {
	tape := autograd.NewTape(autograd.TapeOptions{})
	return tape.Predict(context.Background(), func() *autograd.Var { return fn(tape) })
}

// results maps "value", and the name of each parameter, to a function's result and its gradients.
type results map[string]*tensor.Tensor

// differentiate runs fn on a module that has no gradients yet. The loss is a fixed weighted sum of fn's result.
func differentiate(options autograd.TapeOptions, module any, fn func(*autograd.Tape) *autograd.Var) results {
	tape, all := autograd.NewTape(options), results{}
	must(tape.Backward(context.Background(), func() *autograd.Var {
		y := fn(tape)
		all["value"] = y.Tensor()
		return y.Mul(tape.Input(random(99, y.Shape()...).Convert(y.DType()))).Sum()
	}))
	for _, p := range nn.Parameters(module) {
		if gradient, err := p.Grad(); err == nil {
			all[p.Name] = gradient
		}
	}
	return all
}

// wantClose allows the tolerance, times the largest wanted value if that is above 1.
func wantClose(t tester, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if got == nil || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
	g, w := tensor.Values[float64](got), tensor.Values[float64](want)
	tolerance *= max(1, slices.Max(w), -slices.Min(w))
	for i := range w {
		if !(math.Abs(g[i]-w[i]) <= tolerance) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g[i], w[i])
		}
	}
}

func wantResults(t tester, what string, got, want results, tolerance float64) {
	t.Helper()
	for name := range want {
		wantClose(t, what+": "+name, got[name], want[name], tolerance)
	}
}

// A scenario is one use of a layer.
type scenario struct {
	options                       gru.Options
	steps, batch, inputs, width   int
	reverse, batchFirst, lastOnly bool
	state, scores                 bool
	lengths                       []int32
	seed                          uint64
}

// A rig is a scenario's layer, with its inputs as parameters so that they get gradients.
type rig struct {
	scenario
	Layer            *gru.Layer
	X, State, Scores *nn.Param // X has the steps first
}

func (s scenario) build(dtype tensor.DType) *rig {
	r := &rig{scenario: s, Layer: must(gru.NewLayer(s.inputs, s.width, s.options))}
	r.Layer.Reverse, r.Layer.BatchFirst = s.reverse, s.batchFirst
	r.X = nn.NewParam(nn.Uniform(-1, 1), s.steps, s.batch, s.inputs)
	if s.state {
		r.State = nn.NewParam(nn.Uniform(-1, 1), s.batch, s.width)
	}
	if s.scores {
		r.Scores = nn.NewParam(nn.Uniform(-0.25, 1.25), s.batch, s.steps)
	}
	check(nn.Init(r, s.seed))
	check(nn.Convert(r, dtype))
	return r
}

// fused returns the outputs with the steps first, and the final state as one step more. In last-only mode there is just that.
func (r *rig) fused(tape *autograd.Tape) *autograd.Var {
	in, x := gru.Inputs{State: tape.Use(r.State), Scores: tape.Use(r.Scores)}, tape.Use(r.X)
	if r.lengths != nil {
		in.Lengths = tape.Input(tensor.New(r.lengths))
	}
	swap := func(v *autograd.Var) *autograd.Var {
		if r.batchFirst {
			return v.Transpose(0, 1)
		}
		return v
	}
	if r.lastOnly {
		return r.Layer.Last(swap(x), in).Unsqueeze(0)
	}
	outputs, final := r.Layer.Run(swap(x), in)
	return autograd.Concat(0, swap(outputs), final.Unsqueeze(0))
}

type stepFunc func(x, state, scores *autograd.Var) *autograd.Var

// unrolled is fused, a step at a time.
func (r *rig) unrolled(step stepFunc) func(*autograd.Tape) *autograd.Var {
	return func(tape *autograd.Tape) *autograd.Var {
		x, h := tape.Use(r.X), tape.Use(r.State)
		if h == nil {
			h = tape.Input(tensor.Zeros(x.DType(), r.batch, r.width))
		}
		lengths := tensor.New([]int32{int32(r.steps)})
		if r.lengths != nil {
			lengths = tensor.New(r.lengths, -1, 1)
		}
		outputs := make([]*autograd.Var, r.steps)
		for n := range r.steps {
			t := n
			if r.reverse {
				t = r.steps - 1 - n
			}
			var scores *autograd.Var
			if r.scores {
				scores = tape.Use(r.Scores).Slice(1, t, t+1).Squeeze(1)
			}
			live := tape.Input(lengths).Greater(tape.Input(tensor.Scalar(int32(t))))
			h = step(x.Slice(0, t, t+1).Squeeze(0), h, scores).Where(live, h)
			outputs[t] = h.Where(live, h.Constant(0))
		}
		if r.lastOnly {
			outputs = nil
		}
		return autograd.Stack(0, append(outputs, h)...)
	}
}

// formula is a step in autograd's general operations, sharing no code with the package.
func (r *rig) formula(x, h, scores *autograd.Var) *autograd.Var {
	cell, o := r.Layer, r.Layer.Options()
	part := func(p *nn.Param, gate string) *autograd.Var {
		if p == nil {
			return x.Constant(0)
		}
		i := strings.Index(o.Order, gate)
		return x.Tape().Use(p).Slice(0, i, i+1).Squeeze(0)
	}
	fromInput := func(gate string) *autograd.Var {
		return x.MatMul(part(cell.InputWeight, gate)).Add(part(cell.Bias, gate))
	}
	from := func(h *autograd.Var, gate string) *autograd.Var {
		return h.MatMul(part(cell.RecurrentWeight, gate)).Add(part(cell.RecurrentBias, gate))
	}
	reset, u := activate(o.Gate, fromInput("r").Add(from(h, "r"))), activate(o.Gate, fromInput("z").Add(from(h, "z")))
	recurrent := from(reset.Mul(h), "c")
	if o.ResetAfter {
		recurrent = reset.Mul(from(h, "c"))
	}
	one := x.Constant(1)
	if scores != nil {
		u = u.Mul(one.Sub(scores.Unsqueeze(1)))
	}
	return u.Mul(h).Add(one.Sub(u).Mul(activate(o.Candidate, fromInput("c").Add(recurrent))))
}

func activate(a gru.Activation, p *autograd.Var) *autograd.Var {
	return map[gru.Activation]func() *autograd.Var{
		gru.Sigmoid: p.Sigmoid, gru.Tanh: p.Tanh, gru.ReLU: p.ReLU, gru.Swish: p.SiLU, gru.GELU: p.GELU, gru.GELUErf: p.GELUErf,
		gru.HardSigmoid: func() *autograd.Var { return p.Scale(0.2).Add(p.Constant(0.5)).Clamp(0, 1) },
		gru.Softmax:     func() *autograd.Var { return p.Softmax(-1) },
	}[a]()
}
