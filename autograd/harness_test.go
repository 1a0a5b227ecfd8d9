package autograd_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/backendtest"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

type (
	Var    = autograd.Var
	Tensor = tensor.Tensor
)

// vars are the inputs of a function under test.
type vars []*Var

// optional returns input i, or nil if there are fewer.
func (x vars) optional(i int) *Var {
	if i < len(x) {
		return x[i]
	}
	return nil
}

type function func(x vars) *Var

// rig is a tape with a pool of its own, whose buffers are NaN whenever they are not in use.
type rig struct {
	*autograd.Tape
	t fixture.T
	backendtest.Case
}

func newRig(t fixture.T, threads int, options tape.Options) rig {
	t.Helper()
	host, err := cpu.New(cpu.Options{Threads: threads})
	must(t, err)
	return rigOn(t, backendtest.Case{Runtime: compute.New(host, host), Borrowed: host.Pool().InUse}, options)
}

func rigOn(t fixture.T, c backendtest.Case, options tape.Options) rig {
	options.Runtime, options.Poison = c.Runtime, true
	return rig{(*autograd.Tape)(tape.New(options)), t, c}
}

// everyRig returns a rig on each back end, the CPU first.
func everyRig(t fixture.T, engine cpu.Options, options tape.Options) (rigs []rig) {
	t.Helper()
	cases, err := backendtest.All(engine)
	must(t, err)
	for _, c := range cases {
		rigs = append(rigs, rigOn(t, c, options))
	}
	return rigs
}

func plainRig(t fixture.T) rig { return newRig(t, 1, tape.Options{}) }

// backward is Backward, after which nothing may stay borrowed.
func (r rig) backward(forward func() *Var) (float64, error) {
	defer r.wantNothingBorrowed()
	return r.Backward(context.Background(), forward)
}

// predict is Predict, after which nothing may stay borrowed.
func (r rig) predict(forward func() *Var) (*Tensor, error) {
	defer r.wantNothingBorrowed()
	return r.Predict(context.Background(), forward)
}

func (r rig) wantNothingBorrowed() {
	if bytes := r.Borrowed(); bytes != 0 {
		r.t.Errorf("%d bytes are still borrowed after the pass", bytes)
	}
}

// value returns f of the inputs, from a prediction.
func (r rig) value(f function, inputs ...*Tensor) *Tensor {
	r.t.Helper()
	out, err := r.predict(func() *Var {
		x := make(vars, len(inputs))
		for i, input := range inputs {
			x[i] = r.Input(input)
		}
		return f(x)
	})
	must(r.t, err)
	return out
}

// result is a function's value, and the gradient of its weighted sum for each input, or nil.
type result struct {
	out   *Tensor
	grads []*Tensor
}

// differentiate runs f in a training pass, on parameters that hold the inputs.
func (r rig) differentiate(f function, inputs ...*Tensor) result {
	r.t.Helper()
	return r.differentiateParams(f, paramsOf(inputs...))
}

func (r rig) differentiateParams(f function, params []*autograd.Param) result {
	r.t.Helper()
	got := result{grads: make([]*Tensor, len(params))}
	_, err := r.backward(func() *Var {
		out := f(use(r.Tape, params))
		got.out = out.Tensor()
		return weightedSum(out)
	})
	must(r.t, err)
	for i, p := range params {
		got.grads[i], err = p.Grad()
		if !errors.Is(err, autograd.ErrNoGradient) {
			must(r.t, err)
		}
	}
	return got
}

// wantClose compares values and gradients; a tolerance of 0 asks for equality.
func (got result) wantClose(t fixture.T, what string, want result, tolerance float64) {
	t.Helper()
	fixture.Close(t, what+": value", got.out, want.out, tolerance)
	for i, grad := range got.grads {
		if grad != nil || want.grads[i] != nil {
			fixture.Close(t, what+": gradient "+string(rune('0'+i)), grad, want.grads[i], tolerance)
		}
	}
}

// paramsOf returns parameters whose gradient memory holds stale NaNs, as it may after a step.
func paramsOf(values ...*Tensor) []*autograd.Param {
	params := make([]*autograd.Param, len(values))
	for i, value := range values {
		params[i] = autograd.ParamOf(value)
		if params[i].Trainable() {
			array.Convert((*param.Param)(params[i]).Memory(param.Gradient), array.Wrap(slices.Repeat([]float64{math.NaN()}, value.Size())))
		}
	}
	return params
}

func freeze(p *autograd.Param) { (*param.Param)(p).SetFrozen(true) }

func use(t *autograd.Tape, params []*autograd.Param) vars {
	x := make(vars, len(params))
	for i, p := range params {
		x[i] = t.Use(p)
	}
	return x
}

// weight is what weightedSum multiplies element i by. It is never 1.
func weight(i int) float64 { return 0.5625 + float64(i*7%11)/8 }

func weightedSum(x *Var) *Var {
	return x.Mul(x.Tape().Input(tabulate(x.Shape(), weight).Convert(x.DType()))).Sum()
}

func tabulate[T tensor.Element](shape []int, element func(i int) T) *Tensor {
	values := make([]T, array.Size(shape))
	for i := range values {
		values[i] = element(i)
	}
	return tensor.New(values).Reshape(shape...)
}

// normal returns float32 values that depend on the seed.
func normal(seed uint64, shape ...int) *Tensor {
	r := rand.New(rand.NewPCG(seed, 1))
	return tabulate(shape, func(int) float32 { return float32(r.NormFloat64()) })
}

func labels(count int, shape ...int) *Tensor {
	r := rand.New(rand.NewPCG(uint64(count), 2))
	return tabulate(shape, func(int) int32 { return int32(r.IntN(count)) })
}

// floatsAs converts those of the tensors that are of a float type.
func floatsAs(dtype tensor.DType, tensors []*Tensor) []*Tensor {
	converted := slices.Clone(tensors)
	for i, t := range tensors {
		if t.DType() != tensor.Int32 {
			converted[i] = t.Convert(dtype)
		}
	}
	return converted
}

// arrangements give the same values, and pass the same gradient, through other memory.
var arrangements = []struct {
	name    string
	arrange func(*Var) *Var
}{
	{"as given", func(x *Var) *Var { return x }},
	{"computed", func(x *Var) *Var { return autograd.Stack(0, x).Squeeze(0) }},
	{"every second element", func(x *Var) *Var { return x.Unsqueeze(-1).Pad(-1, 1, 0, 99).Select(-1, 1) }},
	{"gaps between rows", func(x *Var) *Var {
		if len(x.Shape()) == 0 {
			return x
		}
		return x.Pad(-1, 2, 1, 99).Slice(-1, 2, 2+x.Dim(-1))
	}},
	{"transposed", func(x *Var) *Var {
		if len(x.Shape()) < 2 {
			return x
		}
		return autograd.Concat(0, x.Transpose(0, -1)).Transpose(0, -1)
	}},
}

// arranged is f with all its inputs passed through arrange.
func arranged(f function, arrange func(*Var) *Var) function {
	return func(x vars) *Var {
		moved := make(vars, len(x))
		for i, v := range x {
			moved[i] = arrange(v)
		}
		return f(moved)
	}
}

// twice averages two calls of f, so that one of them must add to gradients that are already there.
func twice(f function) function {
	return func(x vars) *Var { return f(x).Add(f(x)).Scale(0.5) }
}

func must(t fixture.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}
