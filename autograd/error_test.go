package autograd_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

// wantFault checks that err is an OpError of op, on one line, with all the parts in its message.
func wantFault(t *testing.T, err error, op string, parts ...string) {
	t.Helper()
	var fault *tensor.OpError
	if !errors.As(err, &fault) || fault.Op != op || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want a fault of %s", err, op)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q doesn't mention %q", err, part)
		}
	}
}

// wantWorking checks that the tape still gives right answers.
func (r rig) wantWorking() {
	r.t.Helper()
	got := r.differentiate(operations["Square"], tensor.Scalar(3.0))
	got.wantClose(r.t, "the next pass", result{tensor.Scalar(9.0), []*Tensor{tensor.Scalar(6 * weight(0))}}, 0)
}

func TestFaultsNameTheOperationAndShapes(t *testing.T) {
	r := plainRig(t)
	x := func(shape ...int) *Var { return r.Use(autograd.ParamOf(normal(1, shape...))).Scale(2) }
	ids := func(values ...int32) *Var { return r.Input(tensor.New(values)) }
	none, each := autograd.AttentionOptions{}, autograd.PerExample()
	for _, c := range []struct {
		op, mentions string
		run          func() *Var
	}{
		{"Add", "[2 3] and [4]", func() *Var { return x(2, 3).Add(x(4)) }},
		{"Sub", "nil", func() *Var { return x(2).Sub(nil) }},
		{"Mul", "[2 2] and [2]: the types float32 and int32", func() *Var { return x(2, 2).Mul(ids(1, 2)) }},
		{"Div", "int32", func() *Var { return ids(1).Div(ids(1)) }},
		{"Less", "[2] and [3]", func() *Var { return x(2).Less(x(3)) }},
		{"Maximum", "[2] and [3]", func() *Var { return x(2).Maximum(x(3)) }},
		{"Where", "int32", func() *Var { return x(2).Where(x(2), x(2)) }},
		{"Constant", "0.5 is not an int32", func() *Var { return ids(1).Constant(0.5) }},
		{"Constant", "-Inf is not an int32", func() *Var { return ids(1).Pad(0, 1, 0, math.Inf(-1)) }},
		{"Tanh", "Convert", func() *Var { return ids(1).Tanh() }},
		{"Convert", "element type", func() *Var { return x(1).Convert(9) }},
		{"MatMul", "[2 3] and [4 5]", func() *Var { return x(2, 3).MatMul(x(4, 5)) }},
		{"MatMul", "[2 1 3] and [5 3 1]", func() *Var { return x(2, 1, 3).MatMul(x(5, 3, 1)) }},
		{"MatMul", "[] and [1]", func() *Var { return x().MatMul(x(1)) }},
		{"MatMul", "[2] and [2]", func() *Var { return x(2).MatMul(ids(1, 2)) }},
		{"Linear", "[2 3] and [4 5]", func() *Var { return x(2, 3).Linear(x(4, 5), nil) }},
		{"Linear", "bias", func() *Var { return x(2, 3).Linear(x(4, 3), x(3)) }},
		{"Linear", "nil", func() *Var { return x(2, 3).Linear(nil, nil) }},
		{"Linear", "float64", func() *Var { return x(3).Linear(x(4, 3), x(4).Convert(tensor.Float64)) }},
		{"LayerNorm", "[2 3] and [2]", func() *Var { return x(2, 3).LayerNorm(x(2), nil, 1e-5) }},
		{"RMSNorm", "axis", func() *Var { return x().RMSNorm(nil, 1e-5) }},
		{"Reshape", "[2 3] and [4 -1]", func() *Var { return x(2, 3).Reshape(4, -1) }},
		{"Reshape", "only one", func() *Var { return x(2, 3).Reshape(-1, -1) }},
		{"Permute", "[0 0]", func() *Var { return x(2, 3).Permute(0, 0) }},
		{"Transpose", "axis 2", func() *Var { return x(2, 3).Transpose(0, 2) }},
		{"Slice", "1:4", func() *Var { return x(2, 3).Slice(1, 1, 4) }},
		{"Select", "-3", func() *Var { return x(2, 3).Select(0, -3) }},
		{"Squeeze", "size 1", func() *Var { return x(2, 3).Squeeze(0) }},
		{"Expand", "[2] and [2 3]", func() *Var { return x(2).Expand(2, 3) }},
		{"Expand", "too many", func() *Var { return x(1).Expand(math.MaxInt, 2) }},
		{"Concat", "[2 3] and [3 3]", func() *Var { return autograd.Concat(1, x(2, 3), x(2, 1), x(3, 3)) }},
		{"Concat", "no values", func() *Var { return autograd.Concat(0) }},
		{"Stack", "[2] and [3]", func() *Var { return autograd.Stack(0, x(2), x(3)) }},
		{"Stack", "axis 2", func() *Var { return autograd.Stack(2, x(2)) }},
		{"Split", "[1 1]", func() *Var { return x(3).Split(0, 1, 1)[0] }},
		{"Pad", "negative", func() *Var { return x(3).Pad(0, -1, 0, 0) }},
		{"Sum", "twice", func() *Var { return x(2, 3).Sum(1, -1) }},
		{"Max", "no element", func() *Var { return x(2, 0).Max(1) }},
		{"Softmax", "axis 2", func() *Var { return x(2, 3).Softmax(2) }},
		{"TopK", "4 elements", func() *Var { v, _ := x(3).TopK(0, 4); return v }},
		{"Gather", "index 3", func() *Var { return x(3).Gather(0, ids(0, 3)) }},
		{"ScatterAdd", "values", func() *Var { return x(3).ScatterAdd(0, ids(0), x(2)) }},
		{"Embedding", "id -1", func() *Var { return ids(-1).Embedding(x(3, 2)) }},
		{"Embedding", "int32", func() *Var { return x(1).Embedding(x(3, 2)) }},
		{"Dropout", "1.5", func() *Var { return x(3).Dropout(1.5) }},
		{"Attention", "[1 1 2 4] and [1 1 2 3]", func() *Var { return x(1, 1, 2, 4).Attention(x(1, 1, 2, 3), x(1, 1, 2, 3), none) }},
		{"GroupedAttention", "must divide", func() *Var { return x(1, 2, 3, 4).GroupedAttention(x(1, 2, 2, 4), x(1, 2, 2, 4), none) }},
		{"GroupedAttention", "the values", func() *Var { return x(1, 2, 4, 4).GroupedAttention(x(1, 2, 2, 4), x(1, 2, 1, 4), none) }},
		{"SwiGLU", "the gate", func() *Var { return x(2, 3).SwiGLU(x(3)) }},
		{"Rotate", "even", func() *Var { return x(1, 2, 1, 3).Rotate(x(2, 3)) }},
		{"Rotate", "the table", func() *Var { return x(1, 2, 1, 4).Rotate(x(3, 4)) }},
		{"RotaryTable", "int32", func() *Var { return x(2).RotaryTable(x(2).Detach()) }},
		{"SelfAttention", "0 heads", func() *Var { return x(1, 2, 6).SelfAttention(0, none) }},
		{"SelfAttention", "mask", func() *Var { return x(1, 2, 6).SelfAttention(1, autograd.AttentionOptions{Mask: x(3)}) }},
		{"CrossEntropy", "[2 3] and [1]", func() *Var { return x(2, 3).CrossEntropy(ids(0)) }},
		{"CrossEntropy", "target 3", func() *Var { return x(1, 3).CrossEntropy(ids(3)) }},
		{"CrossEntropy", "one class", func() *Var { return x(1, 0).CrossEntropy(ids(autograd.IgnoredTarget)) }},
		{"CrossEntropy", "smoothing", func() *Var { return x(1, 3).CrossEntropy(ids(0), autograd.LabelSmoothing(2)) }},
		{"LinearCrossEntropy", "[1 3] and [5 2]", func() *Var { return x(1, 3).LinearCrossEntropy(x(5, 2), ids(0)) }},
		{"CrossEntropy", "probabilities of the shape [2 3]", func() *Var { return x(2, 3).CrossEntropy(x(2)) }},
		{"CrossEntropy", "float32 probabilities", func() *Var { return x(2, 3).CrossEntropy(x(2, 3).Convert(tensor.Float64)) }},
		{"CrossEntropy", "leave IgnoreIndex out", func() *Var { return x(2, 3).CrossEntropy(x(2, 3), autograd.IgnoreIndex(0)) }},
		{"CrossEntropy", "smoothing", func() *Var { return x(2, 3).CrossEntropy(x(2, 3), autograd.LabelSmoothing(-1)) }},
		{"CrossEntropy", "[2 3] and [1]", func() *Var { return x(2, 3).CrossEntropy(ids(0), each) }},
		{"CrossEntropy", "target -1", func() *Var { return x(1, 3).CrossEntropy(ids(-1), each) }},
		{"CrossEntropy", "nil", func() *Var { return x(1, 3).CrossEntropy(nil, each) }},
		{"CrossEntropy", "axis", func() *Var { return x().CrossEntropy(ids(0), each) }},
		{"CrossEntropy", "leave MeanOver out", func() *Var { return x(1, 3).CrossEntropy(ids(0), each, autograd.MeanOver(2)) }},
		{"CrossEntropy", "class weights must have the shape [3]", func() *Var { return x(1, 3).CrossEntropy(ids(0), autograd.ClassWeights(x(2))) }},
		{"CrossEntropy", "is int32", func() *Var { return x(1, 2).CrossEntropy(ids(0), autograd.ClassWeights(ids(1, 2))) }},
		{"LinearCrossEntropy", "[1 3] and [5 2]", func() *Var { return x(1, 3).LinearCrossEntropy(x(5, 2), ids(0), each) }},
		{"LinearCrossEntropy", "nil", func() *Var { return x(1, 3).LinearCrossEntropy(nil, ids(0), each) }},
		{"LinearCrossEntropy", "is float64", func() *Var { return x(1, 3).LinearCrossEntropy(x(5, 3).Convert(tensor.Float64), ids(0), each) }},
		{"Attention", "broadcast to the scores, [1 1 2 2]", func() *Var { q := x(1, 1, 2, 4); return q.Attention(q, q, biased(x(1, 1, 1, 2, 2))) }},
		{"Attention", "is float64", func() *Var { q := x(1, 1, 2, 4); return q.Attention(q, q, biased(x(2).Convert(tensor.Float64))) }},
		{"Normalize", "axis 2", func() *Var { return x(2, 3).Normalize(2, 0) }},
		{"Normalize", "epsilon is -1", func() *Var { return x(2, 3).Normalize(0, -1) }},
		{"SliceStep", "[2 3]: the step is -1", func() *Var { return x(2, 3).SliceStep(1, 0, 3, -1) }},
		{"SliceStep", "0:4", func() *Var { return x(2, 3).SliceStep(1, 0, 4, 2) }},
		{"Pow", "Convert", func() *Var { return ids(1).Pow(3) }},
		{"Sin", "Convert", func() *Var { return ids(1).Sin() }},
		{"Clamp", "Convert", func() *Var { return ids(1).Clamp(0, 1) }},
		{"RandomNormal", "[2 -1]", func() *Var { return r.RandomNormal(tensor.Float32, 2, -1) }},
		{"RandomUniform", "int32", func() *Var { return r.RandomUniform(tensor.Int32, 2) }},
		{"MeanSquaredError", "[2 1] and [2]", func() *Var { return x(2, 1).MeanSquaredError(x(2)) }},
		{"Input", "nil", func() *Var { return r.Input(nil) }},
		{"Scope", "nil", func() *Var { return x(1).Scope(nil, nil) }},
		{"At", "[3]", func() *Var { return x(1).Scale(normal(1, 3).At(3)) }},
	} {
		_, err := r.backward(c.run)
		wantFault(t, err, c.op, c.mentions)
		_, err = r.predict(c.run)
		wantFault(t, err, c.op, c.mentions)
		_, err = r.backward(func() *Var { return x(2).Recompute(func(*Var) *Var { return c.run() }) })
		wantFault(t, err, c.op, c.mentions)
		r.wantWorking()
	}
}

func TestWhatCannotBeALoss(t *testing.T) {
	r, p := plainRig(t), autograd.ParamOf(normal(1, 2))
	for mentions, forward := range map[string]func() *Var{
		"mean or sum":  func() *Var { return r.Use(p) },
		"one float":    func() *Var { return r.Use(p).ArgMax() },
		"no trainable": func() *Var { return r.Use(p).Detach().Sum() },
		"must return":  func() *Var { return nil },
	} {
		_, err := r.backward(forward)
		wantFault(t, err, "Backward", mentions)
	}
}

func TestValuesKeptTooLongFail(t *testing.T) {
	r, data := plainRig(t), normal(1, 2, 2)
	var kept *Var
	copied := r.value(func(x vars) *Var { kept = x[0].Scale(1); return kept }, data)
	for op, late := range map[string]func() *Var{
		"Exp":     kept.Exp,
		"Add":     func() *Var { return r.Input(normal(1, 3, 2, 2)).Add(kept) },
		"Sum":     func() *Var { return kept.Sum() },
		"Reshape": func() *Var { return kept.Reshape(4) },
		"Tensor":  func() *Var { return r.Input(kept.Tensor()) },
		"Predict": func() *Var { return kept },
	} {
		_, err := r.predict(late)
		wantFault(t, err, op, "has ended")
	}
	fixture.Close(t, "the copy", copied, data, 0)
	if text := kept.String(); text != "float32[2 2] (released)" {
		t.Errorf("it prints as %q", text)
	}

	leak := func(x *Var) *Var { kept = x.Exp(); return kept.Tanh() }
	p := autograd.ParamOf(data)
	_, err := r.backward(func() *Var { return r.Use(p).Scope(nil, leak).Mul(kept) })
	wantFault(t, err, "Mul", "has ended")
	_, err = r.backward(func() *Var { return r.Use(p).Recompute(leak).Mul(kept) })
	wantFault(t, err, "Mul", "has ended")

	defer func() {
		err, _ := recover().(error)
		wantFault(t, err, "Input", "not in a pass")
	}()
	r.Input(data)
}

func TestMixingTapesFails(t *testing.T) {
	a, b, data := plainRig(t), plainRig(t), normal(1, 2, 2)
	a.value(func(x vars) *Var {
		for op, mix := range map[string]func() *Var{
			"Add":     func() *Var { return b.Input(data).Add(x[0]) },
			"MatMul":  func() *Var { return b.Input(data).MatMul(x[0]) },
			"Linear":  func() *Var { return b.Input(data).Linear(x[0], nil) },
			"Predict": func() *Var { return x[0] },
		} {
			_, err := b.predict(mix)
			wantFault(t, err, op, "tape")
		}
		if _, err := a.Predict(context.Background(), x[0].Exp); err == nil {
			t.Error("a pass began inside a pass")
		}
		return x[0].Exp()
	}, data)
}

func TestChangingAWeightDuringAPassFails(t *testing.T) {
	r, p := plainRig(t), autograd.ParamOf(normal(1, 2))
	_, err := r.backward(func() *Var {
		loss := r.Use(p).Pow(2).Sum()
		must(t, p.Set(normal(2, 2)))
		return loss
	})
	wantFault(t, err, "Backward", "changed")
	_, err = r.backward(func() *Var {
		return r.Input(normal(1)).Recompute(func(*Var) *Var {
			must(t, p.Set(normal(2, 2)))
			return r.Use(p).Sum()
		})
	})
	wantFault(t, err, "Backward", "changed")
}

func TestGradientsAddUpUntilAPassFails(t *testing.T) {
	r := plainRig(t)
	failures := map[string]func(*Var) *Var{
		"in forward":  func(x *Var) *Var { return x.Reshape(7) },
		"in backward": func(x *Var) *Var { return forwardOnly.Apply(x).Add(x).Sum() },
	}
	for name, fail := range failures {
		params := paramsOf(tensor.Scalar(3.0), tensor.Scalar(1.0))
		r.differentiateParams(operations["Square"], params[:1])
		fixture.Close(t, "two passes", r.differentiateParams(operations["Square"], params[:1]).grads[0], tensor.Scalar(12*weight(0)), 0)
		if _, err := r.predict(func() *Var { return nil }); err == nil || !(*param.Param)(params[0]).HasGrad() {
			t.Errorf("a failed prediction must leave gradients alone: %v", err)
		}
		if _, err := r.backward(func() *Var { return fail(r.Use(params[1])) }); err == nil {
			t.Fatalf("no failure %s", name)
		}
		for i, p := range params {
			if _, err := p.Grad(); !errors.Is(err, autograd.ErrNoGradient) {
				t.Errorf("after a failure %s, parameter %d has a gradient", name, i)
			}
		}
		fixture.Close(t, "afresh", r.differentiateParams(operations["Square"], params[:1]).grads[0], tensor.Scalar(6*weight(0)), 0)
	}
}

func TestAUsersPanicPassesThrough(t *testing.T) {
	r, p, cause := plainRig(t), autograd.ParamOf(normal(1, 4)), errors.New("the user's own")
	inBackward := forwardOnly
	inBackward.Float32.Backward = func(c *autograd.Call[float32]) { c.InputGrad(0); panic(cause) }
	runs := 0
	for where, forward := range map[string]func(*Var) *Var{
		"forward":  func(x *Var) *Var { panic(cause) },
		"backward": func(x *Var) *Var { return inBackward.Apply(x) },
		"the second run": func(x *Var) *Var {
			return x.Recompute(func(x *Var) *Var {
				x, runs = x.Exp(), runs+1
				if runs == 2 {
					panic(cause)
				}
				return x
			})
		},
	} {
		func() {
			defer func() {
				if got, _ := recover().(error); !errors.Is(got, cause) {
					t.Errorf("in %s: recovered %v", where, got)
				}
			}()
			_, _ = r.backward(func() *Var { return r.Use(p).Exp().Scope(nil, forward).Sum() })
		}()
		r.wantWorking()
	}

	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = r.backward(func() *Var { r.Use(p).Exp(); runtime.Goexit(); return nil })
	}()
	<-done
	r.wantWorking()
}

func TestAPassGoesOnAfterARecoveredFault(t *testing.T) {
	f := func(x vars) *Var {
		func() {
			defer func() { _ = recover() }()
			x[0].Recompute(func(x *Var) *Var { return x.Exp().Linear(nil, nil) })
		}()
		return x[0].Pow(2)
	}
	r, x := plainRig(t), normal(1, 3)
	r.differentiate(f, x).wantClose(t, "after recovering", r.differentiate(operations["Square"], x), 0)
}
