package autograd_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

func unary(f func(*Var) *Var) function        { return func(x vars) *Var { return f(x[0]) } }
func binary(f func(*Var, *Var) *Var) function { return func(x vars) *Var { return f(x[0], x[1]) } }

// masked gives attention input i as its mask, if there is one.
func masked(x vars, i int) (options autograd.AttentionOptions) {
	if i < len(x) {
		options.Mask = x[i].Detach()
	}
	return options
}

// rotate turns x by frequencies that halve from 1.
func rotate(x, positions *Var) *Var {
	frequencies := make([]float64, x.Dim(-1)/2)
	for i := range frequencies {
		frequencies[i] = math.Ldexp(1, -i)
	}
	return x.Rotate(positions.RotaryTable(x.Tape().Input(tensor.New(frequencies)).Convert(x.DType())))
}

func biased(bias *Var) autograd.AttentionOptions { return autograd.AttentionOptions{Mask: bias} }

// classWeights gives cross-entropy input i as its class weights, if there is one.
func classWeights(x vars, i int) autograd.CrossEntropyOption {
	if i < len(x) {
		return autograd.ClassWeights(x[i].Detach())
	}
	return autograd.ClassWeights(nil)
}

func losses(options ...autograd.CrossEntropyOption) function {
	return func(x vars) *Var {
		return x[0].CrossEntropy(x[1], append(slices.Clone(options), classWeights(x, 2))...)
	}
}

func power(exponent float64) function { return func(x vars) *Var { return x[0].Pow(exponent) } }

var causal = autograd.AttentionOptions{Causal: true}

// operations has a line for each name in testdata/make.py, which gives the inputs.
var operations = map[string]function{
	"Add":           binary((*Var).Add),
	"Sub":           binary((*Var).Sub),
	"Mul":           binary((*Var).Mul),
	"Div":           binary((*Var).Div),
	"Maximum":       binary((*Var).Maximum),
	"Minimum":       binary((*Var).Minimum),
	"OneValueTwice": unary(func(x *Var) *Var { return x.Add(x).Mul(x.Mul(x)).Sub(x.Div(x)).Add(x.Sub(x)) }),
	"Neg":           unary((*Var).Neg),
	"Scale":         func(x vars) *Var { return x[0].Scale(2.5) },
	"Constant":      func(x vars) *Var { return x[0].Add(x[0].Constant(3)) },
	"Detach":        func(x vars) *Var { return x[0].Mul(x[0].Detach()) },
	"Convert":       func(x vars) *Var { return x[0].Convert(tensor.Int32) },

	"Exp":      unary((*Var).Exp),
	"Log":      unary((*Var).Log),
	"Sqrt":     unary((*Var).Sqrt),
	"Abs":      unary((*Var).Abs),
	"Sin":      unary((*Var).Sin),
	"Cos":      unary((*Var).Cos),
	"Square":   func(x vars) *Var { return x[0].Pow(2) },
	"Cube":     func(x vars) *Var { return x[0].Pow(3) },
	"PowZero":  func(x vars) *Var { return x[0].Pow(0) },
	"Rsqrt":    func(x vars) *Var { return x[0].Pow(-0.5) },
	"Clamp":    func(x vars) *Var { return x[0].Clamp(-0.5, 1) },
	"Pow0":     power(0),
	"Pow1":     power(1),
	"Pow-1":    power(-1),
	"Pow2":     power(2),
	"Pow-2":    power(-2),
	"Pow3":     power(3),
	"Pow0.5":   power(0.5),
	"Pow-0.5":  power(-0.5),
	"Pow1.5":   power(1.5),
	"Pow-1.5":  power(-1.5),
	"Pow0.3":   power(0.3),
	"Pow19":    power(19),
	"Pow-20":   power(-20),
	"ReLU":     unary((*Var).ReLU),
	"GELU":     unary((*Var).GELU),
	"GELUErf":  unary((*Var).GELUErf),
	"SiLU":     unary((*Var).SiLU),
	"Sigmoid":  unary((*Var).Sigmoid),
	"Tanh":     unary((*Var).Tanh),
	"Softplus": unary((*Var).Softplus),

	"ClampCrossed":     func(x vars) *Var { return x[0].Clamp(2, -2) },
	"Normalize":        func(x vars) *Var { return x[0].Normalize(1, 1e-12) },
	"NormalizeEpsilon": func(x vars) *Var { return x[0].Normalize(-1, 0.01) },
	"SliceStep":        func(x vars) *Var { return x[0].SliceStep(1, 1, x[0].Dim(1), 3) },
	"SliceStepTwice": func(x vars) *Var {
		return x[0].SliceStep(-1, 0, 18, 2).SliceStep(0, 1, 4, 2).Mul(x[0].SliceStep(-1, 1, 18, 2).SliceStep(0, 0, 2, 1))
	},

	"Equal":        binary((*Var).Equal),
	"NotEqual":     binary((*Var).NotEqual),
	"Less":         binary((*Var).Less),
	"LessEqual":    binary((*Var).LessEqual),
	"Greater":      binary((*Var).Greater),
	"GreaterEqual": binary((*Var).GreaterEqual),
	"Where":        func(x vars) *Var { return x[0].Where(x[1], x[2]) },

	"Sum":            func(x vars) *Var { return x[0].Sum() },
	"SumOuter":       func(x vars) *Var { return x[0].Sum(0, -1) },
	"Mean":           func(x vars) *Var { return x[0].Mean() },
	"MeanAxis":       func(x vars) *Var { return x[0].Mean(1) },
	"Variance":       func(x vars) *Var { return x[0].Variance(-1) },
	"VarianceBiased": func(x vars) *Var { return x[0].PopulationVariance() },
	"LogSumExp":      func(x vars) *Var { return x[0].LogSumExp(-1) },
	"CumSum":         func(x vars) *Var { return x[0].CumSum(1) },
	"Max":            func(x vars) *Var { return x[0].Max(1) },
	"Min":            func(x vars) *Var { return x[0].Min() },
	"ArgMax":         func(x vars) *Var { return x[0].ArgMax(1) },
	"ArgMin":         func(x vars) *Var { return x[0].ArgMin() },
	"TopK":           func(x vars) *Var { values, _ := x[0].TopK(1, 2); return values },
	"TopKPositions":  func(x vars) *Var { _, positions := x[0].TopK(-1, 2); return positions },
	"Softmax":        func(x vars) *Var { return x[0].Softmax(-1) },
	"SoftmaxFirst":   func(x vars) *Var { return x[0].Softmax(0) },
	"LogSoftmax":     func(x vars) *Var { return x[0].LogSoftmax(1) },

	"Reshape":    func(x vars) *Var { return x[0].Reshape(2, -1, 2) },
	"Permute":    func(x vars) *Var { return x[0].Permute(2, 0, 1) },
	"Transpose":  func(x vars) *Var { return x[0].Transpose(0, -1) },
	"Slice":      func(x vars) *Var { return x[0].Slice(1, 1, 3) },
	"Select":     func(x vars) *Var { return x[0].Select(1, -1) },
	"Squeeze":    func(x vars) *Var { return x[0].Squeeze(1).Unsqueeze(-1) },
	"Expand":     func(x vars) *Var { return x[0].Expand(2, 3, 2, 4) },
	"Concat":     func(x vars) *Var { return autograd.Concat(1, x[0], x[1], x[0]) },
	"Stack":      func(x vars) *Var { return autograd.Stack(-1, x...) },
	"Split":      func(x vars) *Var { p := x[0].Split(-1, 1, 0, 3); return autograd.Concat(-1, p[2], p[1], p[0]) },
	"Pad":        func(x vars) *Var { return x[0].Pad(-1, 1, 2, 7) },
	"Gather":     func(x vars) *Var { return x[0].Gather(1, x[1]) },
	"ScatterAdd": func(x vars) *Var { return x[0].ScatterAdd(0, x[1], x[2]) },
	"Embedding":  binary((*Var).Embedding),

	"MatMul":              binary((*Var).MatMul),
	"MatMulItself":        func(x vars) *Var { return x[0].MatMul(x[0]) },
	"Linear":              func(x vars) *Var { return x[0].Linear(x[1], x.optional(2)) },
	"LayerNorm":           func(x vars) *Var { return x[0].LayerNorm(nil, nil, 1e-5) },
	"LayerNormAffine":     func(x vars) *Var { return x[0].LayerNorm(x[1], x[2], 1e-5) },
	"LayerNormItself":     func(x vars) *Var { return x[0].LayerNorm(x[0], x[0], 1e-5) },
	"RMSNorm":             func(x vars) *Var { return x[0].RMSNorm(x.optional(1), 1e-5) },
	"Attention":           func(x vars) *Var { return x[0].Attention(x[1], x[2], masked(x, 3)) },
	"AttentionCausal":     func(x vars) *Var { return x[0].Attention(x[1], x[2], causal) },
	"AttentionItself":     func(x vars) *Var { return x[0].Attention(x[0], x[0], autograd.AttentionOptions{Scale: 0.3}) },
	"GroupedAttention":    func(x vars) *Var { return x[0].GroupedAttention(x[1], x[2], masked(x, 3)) },
	"GroupedCausal":       func(x vars) *Var { return x[0].GroupedAttention(x[1], x[2], causal) },
	"LinearLoRA":          func(x vars) *Var { return x[0].LinearLoRA(x[1], x.optional(4), x[2], x[3], 1.5) },
	"SwiGLU":              func(x vars) *Var { return x[0].SwiGLU(x[1]) },
	"SwiGLUItself":        func(x vars) *Var { return x[0].SwiGLU(x[0]) },
	"Rotate":              func(x vars) *Var { return rotate(x[0], x[1]) },
	"SelfAttention":       func(x vars) *Var { return x[0].SelfAttention(2, masked(x, 1)) },
	"SelfAttentionCausal": func(x vars) *Var { return x[0].SelfAttention(2, causal) },

	"AttentionBias":     func(x vars) *Var { return x[0].Attention(x[1], x[2], biased(x[3])) },
	"GroupedBias":       func(x vars) *Var { return x[0].GroupedAttention(x[1], x[2], biased(x[3])) },
	"SelfAttentionBias": func(x vars) *Var { return x[0].SelfAttention(2, autograd.AttentionOptions{Causal: true, Mask: x[1]}) },
	"RelativePositions": func(x vars) *Var {
		return x[0].Attention(x[1], x[2], autograd.AttentionOptions{Mask: x[4].Embedding(x[3]).Permute(2, 0, 1), Scale: 1})
	},

	"Losses":             losses(),
	"LossesEach":         losses(autograd.PerExample()),
	"LossesSmoothed":     losses(autograd.LabelSmoothing(0.2)),
	"LossesEachSmoothed": losses(autograd.PerExample(), autograd.LabelSmoothing(0.2)),
	"LossesOver7":        losses(autograd.MeanOver(7)),
	"LossesIgnoring1":    losses(autograd.IgnoreIndex(1), autograd.LabelSmoothing(0.2)),
	"HeadLosses": func(x vars) *Var {
		return x[0].LinearCrossEntropy(x[1], x[2], classWeights(x, 3), autograd.PerExample(), autograd.LabelSmoothing(0.2))
	},

	"CrossEntropy": func(x vars) *Var { return x[0].CrossEntropy(x[1]) },
	"Smoothed": func(x vars) *Var {
		return x[0].CrossEntropy(x[1], autograd.IgnoreIndex(0), autograd.LabelSmoothing(0.1))
	},
	"Head":                         func(x vars) *Var { return x[0].LinearCrossEntropy(x[1], x[2]) },
	"HeadItself":                   func(x vars) *Var { return x[0].LinearCrossEntropy(x[0], x[1]) },
	"MeanSquaredError":             binary((*Var).MeanSquaredError),
	"BinaryCrossEntropyWithLogits": binary((*Var).BinaryCrossEntropyWithLogits),
}

func TestOperationsMatchPyTorch(t *testing.T) {
	matchFixture(t, "testdata/operations.safetensors", operations)
}

func matchFixture(t *testing.T, path string, operations map[string]function) {
	file, tested := fixture.Load(t, path), map[string]bool{}
	for _, key := range file.Names("") {
		name, isOutput := strings.CutSuffix(key, "/out")
		if !isOutput {
			continue
		}
		operation, _, _ := strings.Cut(name, "/")
		tested[operation] = true
		var inputs []*Tensor
		want := result{out: file[key]}
		for i, input := range file.Names(name + "/in") {
			inputs, want.grads = append(inputs, file[input]), append(want.grads, file[fmt.Sprint(name, "/grad", i)])
		}
		t.Run(name, func(t *testing.T) {
			for _, r := range everyRig(t, cpu.Options{Threads: 1}, tape.Options{}) {
				t.Run(r.Name, func(t *testing.T) {
					r.t = t
					matchEveryWay(t, r, operations[operation], floatsAs(tensor.Float64, inputs), want, 1e-9)
					matchEveryWay(t, r, operations[operation], inputs, want, 2e-5)
				})
			}
		})
	}
	if len(tested) != len(operations) {
		t.Errorf("the fixture has %d operations, and the table %d", len(tested), len(operations))
	}
}

func TestArangeMatchesPyTorch(t *testing.T) {
	file := fixture.Load(t, "testdata/operations.safetensors")
	for i := range 7 {
		limits, want := tensor.Values[float64](file[fmt.Sprint("arange", i, "/limits")]), file[fmt.Sprint("arange", i, "/values")]
		for dtype, tolerance := range map[tensor.DType]float64{tensor.Float64: 1e-15, tensor.Float32: 1e-7, tensor.Int32: 0} {
			if dtype == tensor.Int32 && limits[2] != math.Trunc(limits[2]) {
				continue
			}
			got := tensor.Arange(dtype, limits[0], limits[1], limits[2])
			if fixture.Close(t, fmt.Sprint(dtype, limits), got, want, tolerance); got.DType() != dtype {
				t.Errorf("got %v, want %v", got.DType(), dtype)
			}
		}
	}
}

// matchEveryWay checks f on each arrangement of its inputs, used twice, recomputed, and with one input trained.
func matchEveryWay(t *testing.T, r rig, f function, inputs []*Tensor, want result, tolerance float64) {
	differentiable := slices.ContainsFunc(want.grads, func(g *Tensor) bool { return g != nil })
	for _, a := range arrangements {
		what, f := fmt.Sprint(inputs[0].DType(), ", ", a.name), arranged(f, a.arrange)
		out := r.value(f, inputs...)
		fixture.Close(t, what+": prediction", out, want.out, tolerance)
		if (out.DType() == tensor.Int32) != (want.out.DType() == tensor.Int32) {
			t.Errorf("%s: the result is %v", what, out.DType())
		}
		if differentiable {
			r.differentiate(f, inputs...).wantClose(t, what, want, tolerance)
		}
		if t.Failed() {
			return
		}
	}
	if !differentiable {
		return
	}
	r.differentiate(twice(f), inputs...).wantClose(t, "twice", want, tolerance)
	r.differentiate(arranged(twice(f), arrangements[1].arrange), inputs...).wantClose(t, "computed, twice", want, tolerance)
	recomputed := func(x vars) *Var { return x[0].Recompute(func(*Var) *Var { return f(x) }) }
	r.differentiate(recomputed, inputs...).wantClose(t, "recomputed", want, tolerance)
	for trained, grad := range want.grads {
		if grad == nil {
			continue
		}
		params, alone := paramsOf(inputs...), result{want.out, make([]*Tensor, len(inputs))}
		for i, p := range params {
			if i != trained {
				freeze(p)
			}
		}
		alone.grads[trained] = grad
		r.differentiateParams(f, params).wantClose(t, "others frozen", alone, tolerance)
	}
}
