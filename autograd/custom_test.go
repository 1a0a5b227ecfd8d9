package autograd_test

import (
	"context"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

func identity[T autograd.Float](c *autograd.Call[T]) { copy(c.NewOutput(c.Shape(0)...), c.Input(0)) }

var forwardOnly = autograd.Op{
	Name:    "ForwardOnly",
	Float32: autograd.Rule[float32]{Forward: identity[float32]},
	Float64: autograd.Rule[float64]{Forward: identity[float64]},
}

// productRule multiplies two inputs. Its second gradient is too large by the factor excess.
func productRule[T autograd.Float](excess T) autograd.Rule[T] {
	return autograd.Rule[T]{
		Forward: func(c *autograd.Call[T]) {
			x, y, z := c.Input(0), c.Input(1), c.NewOutput(c.Shape(0)...)
			c.Parallel(len(z), func(lo, hi int) {
				for i := lo; i < hi; i++ {
					z[i] += x[i] * y[i]
				}
			})
		},
		Backward: func(c *autograd.Call[T]) {
			x, y, dx, dy := c.Input(0), c.Input(1), c.InputGrad(0), c.InputGrad(1)
			for i, dz := range c.OutputGrad() {
				dx[i] += dz * y[i]
				dy[i] += dz * x[i] * excess
			}
		},
	}
}

func customProduct(excess float64) autograd.Op {
	return autograd.Op{Name: "Product", Float32: productRule(float32(excess)), Float64: productRule(excess)}
}

func TestCustomOperationEqualsTheBuiltInOne(t *testing.T) {
	r, op := newRig(t, 2, tape.Options{}), customProduct(1)
	f := func(x vars) *Var { return op.Apply(x...) }
	for _, shape := range [][]int{{}, {0, 2}, {20, 30}} {
		inputs := []*Tensor{normal(1, shape...), normal(2, shape...)}
		for _, each := range everyRig(t, cpu.Options{Threads: 2}, tape.Options{}) {
			matchEveryWay(t, each, f, inputs, r.differentiate(operations["Mul"], inputs...), 1e-6)
		}
		square := func(x vars) *Var { return op.Apply(x[0], x[0]) }
		for _, each := range everyRig(t, cpu.Options{Threads: 2}, tape.Options{}) {
			matchEveryWay(t, each, square, inputs[:1], r.differentiate(operations["Square"], inputs[0]), 1e-6)
		}
	}
}

func TestCustomOperationsMisuseFails(t *testing.T) {
	type call = autograd.Call[float32]
	r, p := plainRig(t), autograd.ParamOf(normal(1, 3))
	var kept *call
	for mentions, rule := range map[string]autograd.Rule[float32]{
		"no forward":          {},
		"no backward":         {Forward: identity[float32]},
		"input 0 no gradient": {Forward: identity[float32], Backward: func(*call) {}},
		"must call NewOutput": {Forward: func(*call) {}},
		"called once":         {Forward: func(c *call) { identity(c); identity(c) }},
		"negative":            {Forward: func(c *call) { c.NewOutput(-2) }},
		"for the backward":    {Forward: func(c *call) { c.InputGrad(0) }},
		"input 2":             {Forward: func(c *call) { c.Input(2) }},
		"must be int32":       {Forward: func(c *call) { c.Ints(0) }},
		"input 1 is float64":  {Forward: identity[float32], Backward: func(c *call) { c.InputGrad(1) }},
		"[3]: 5 is wrong":     {Forward: func(c *call) { kept = c; c.Fail("%d is wrong", 5) }},
	} {
		op := autograd.Op{Name: "Mine", Float32: rule}
		_, err := r.backward(func() *Var { return op.Apply(r.Use(p), r.Use(p).Convert(tensor.Float64)).Sum() })
		wantFault(t, err, "Mine", mentions)
	}
	_, err := r.predict(func() *Var { kept.Input(0); return nil })
	wantFault(t, err, "Call", "after its function returned")
}

func TestAnOperationWithoutBackwardServesWhereNoGradientReachesIt(t *testing.T) {
	r, x := plainRig(t), normal(1, 3)
	f := func(x vars) *Var { forwardOnly.Apply(x[0]); return forwardOnly.Apply(x[0].Detach()).Mul(x[0]) }
	r.differentiate(f, x).wantClose(t, "detached", r.differentiate(operations["Detach"], x), 0)
}

func TestCheckGradients(t *testing.T) {
	values := floatsAs(tensor.Float64, []*Tensor{normal(1, 2, 3), normal(2, 2, 3)})
	params := paramsOf(values...)
	check := func(op autograd.Op, checked ...*autograd.Param) error {
		return autograd.CheckGradients(context.Background(), func(t *autograd.Tape) *Var { return op.Apply(use(t, params)...) }, checked...)
	}
	must(t, check(customProduct(1), params...))
	frozen := autograd.ParamOf(values[0])
	freeze(frozen)
	for mentions, err := range map[string]error{
		"parameter 1 of shape [2 3], element 0": check(customProduct(1.001), params...),
		"no backward":                           check(forwardOnly, params...),
		"no parameters":                         check(customProduct(1)),
		"must be float64":                       check(customProduct(1), autograd.ParamOf(normal(1, 2))),
		"frozen":                                check(customProduct(1), frozen),
		"must have values":                      check(customProduct(1), nil),
	} {
		if err == nil || !strings.Contains(err.Error(), mentions) {
			t.Errorf("got %v, want an error with %q", err, mentions)
		}
	}
	for i, p := range params {
		value, err := p.Value()
		must(t, err)
		fixture.Close(t, "the values afterwards", value, values[i], 0)
		if _, err := p.Grad(); err == nil {
			t.Error("a gradient was left behind")
		}
	}
}

func TestCustomBackwardSeesItsOutputAndWhichInputsNeedGradients(t *testing.T) {
	var needs [2]bool
	quotient := autograd.Op{Name: "Quotient", Float32: autograd.Rule[float32]{
		Forward: func(c *autograd.Call[float32]) { c.NewOutput()[0] = c.Input(0)[0] / c.Input(1)[0] },
		Backward: func(c *autograd.Call[float32]) {
			needs = [2]bool{c.NeedsGrad(0), c.NeedsGrad(1)}
			c.InputGrad(1)[0] = -c.OutputGrad()[0] * c.Output()[0] / c.Input(1)[0]
		},
	}}
	divisor, pass := autograd.ParamOf(tensor.Scalar[float32](2)), autograd.NewTape(autograd.TapeOptions{})
	if _, err := pass.Backward(t.Context(), func() *Var { return quotient.Apply(pass.Input(tensor.Scalar[float32](6)), pass.Use(divisor)) }); err != nil {
		t.Fatal(err)
	}
	gradient, err := divisor.Grad()
	if err != nil || gradient.At() != -1.5 || needs != [2]bool{false, true} {
		t.Errorf("got the gradient %v (error %v) and needs %v, want -6/2² and only the divisor's", gradient, err, needs)
	}
}
