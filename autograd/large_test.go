package autograd_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

// These inputs are large enough to be cut into tasks, tiles and chunks.

// viewer is the views that a Tensor and a Var have in common.
type viewer[V any] interface {
	Permute(...int) V
	Slice(int, int, int) V
	Expand(...int) V
	Reshape(...int) V
}

type viewCase[V any] struct {
	name  string
	shape []int
	view  func(V) V
}

func viewCases[V viewer[V]]() []viewCase[V] {
	return []viewCase[V]{
		{"transpose", []int{2, 70, 131}, func(x V) V { return x.Permute(0, 2, 1) }},
		{"reverse", []int{67, 3, 65}, func(x V) V { return x.Permute(2, 1, 0) }},
		{"heads", []int{2, 50, 9, 12}, func(x V) V { return x.Permute(0, 2, 1, 3) }},
		{"half", []int{500, 20}, func(x V) V { return x.Slice(1, 3, 13) }},
		{"half, split", []int{500, 20}, func(x V) V { return x.Slice(1, 3, 19).Reshape(50, 10, 2, 8) }},
		{"column", []int{9000, 2}, func(x V) V { return x.Slice(1, 1, 2) }},
		{"rows", []int{300, 50}, func(x V) V { return x.Slice(0, 7, 290) }},
		{"bias", []int{33}, func(x V) V { return x.Expand(4000, 33) }},
		{"scalar", []int{}, func(x V) V { return x.Expand(140_000) }},
		{"row scale", []int{500, 1}, func(x V) V { return x.Expand(500, 19) }},
		{"apart", []int{5, 1, 9, 1}, func(x V) V { return x.Expand(3, 5, 7, 9, 11) }},
		{"middle", []int{40, 1, 10}, func(x V) V { return x.Expand(40, 30, 10) }},
	}
}

// TestProductsOfLargeViews works out which element each position shows, and then uses a plain loop.
func TestProductsOfLargeViews(t *testing.T) {
	for i, c := range viewCases[*Tensor]() {
		t.Run(c.name, func(t *testing.T) {
			shown := c.view(tabulate(c.shape, func(i int) int32 { return int32(i) }))
			x, y := normal(1, c.shape...), normal(2, shown.Shape()...)
			xs, ys := tensor.Values[float64](x), tensor.Values[float64](y)
			z, dx, dy := make([]float64, len(ys)), make([]float64, len(xs)), make([]float64, len(ys))
			for at, from := range tensor.Values[int32](shown) {
				z[at], dy[at] = xs[from]*ys[at], xs[from]*weight(at)
				dx[from] += ys[at] * weight(at)
			}
			shaped := func(values []float64, like *Tensor) *Tensor { return tensor.New(values).Reshape(like.Shape()...) }
			want := result{shaped(z, y), []*Tensor{shaped(dx, x), shaped(dy, y)}}

			view := viewCases[*Var]()[i].view
			f := func(x vars) *Var { return view(x[0]).Mul(x[1]) }
			newRig(t, 2, tape.Options{}).differentiate(twice(f), x, y).wantClose(t, "float32", want, 1e-4)
			if !testing.Short() {
				plainRig(t).differentiate(f, x.Convert(tensor.Float64), y.Convert(tensor.Float64)).wantClose(t, "float64", want, 1e-10)
			}
		})
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	x, y := normal(1, 6, 50, 72), normal(2, 6, 50, 72)
	gain, matrix := normal(3, 72), normal(4, 40, 72)
	heads := normal(5, 2, 3, 70, 16)
	cases := map[string][]*Tensor{
		"Add": {x, gain}, "Sub": {x, normal(6, 6, 1, 72)}, "Mul": {x, normal(6, 6, 50, 1)}, "Div": {x, y}, "Maximum": {x, y},
		"Expand": {normal(7, 3, 1, 4)}, "GELU": {x}, "Sin": {x}, "Where": {x, labels(2, 50, 72), gain},
		"Sum": {x}, "SumOuter": {x}, "MeanAxis": {x}, "Variance": {x}, "Max": {x}, "CumSum": {x}, "LogSumExp": {x},
		"SoftmaxFirst": {x}, "LogSoftmax": {x}, "Permute": {x}, "Concat": {x, y},
		"Gather": {x, labels(50, 6, 60, 72)}, "Embedding": {labels(40, 600), matrix},
		"MatMul": {x, normal(8, 6, 72, 30)}, "Linear": {x, matrix, normal(9, 40)},
		"LayerNormAffine": {x, gain, gain}, "RMSNorm": {x, gain}, "AttentionItself": {heads}, "SelfAttentionCausal": {x},
		"CrossEntropy": {x, labels(72, 6, 50)}, "Head": {x, matrix, labels(40, 6, 50)},
		"Pow19": {x}, "Normalize": {x}, "LossesSmoothed": {x, labels(72, 6, 50), gain}, "LossesEach": {x, y},
		"AttentionBias": {heads, heads, heads, normal(10, 3, 70, 70)}, "SelfAttentionBias": {normal(11, 1, 300, 96), normal(12, 300, 300)},
	}
	rigs := []rig{plainRig(t), newRig(t, 2, tape.Options{}), newRig(t, 7, tape.Options{})}
	for name, inputs := range cases {
		f := func(x vars) *Var { return operations[name](x).Dropout(0.1) }
		want := rigs[0].differentiate(f, inputs...)
		for _, r := range rigs[1:] {
			r.differentiate(f, inputs...).wantClose(t, fmt.Sprint(name, " on ", r.Runtime.CPU().Threads()), want, 0)
		}
	}
}

func TestLinearCrossEntropyEqualsItsParts(t *testing.T) {
	for _, c := range []struct {
		name                 string
		rows, width, classes int
	}{{"logits kept", 20, 24, 300}, {"one chunk", 270, 8, 30}, {"three chunks", 2*256 + 5, 2, 4096}} {
		t.Run(c.name, func(t *testing.T) {
			if testing.Short() && c.classes > 1000 {
				t.Skip("slow under the race detector")
			}
			inputs := []*Tensor{normal(1, c.rows, c.width), normal(2, c.classes, c.width), labels(7, c.rows)}
			options := []autograd.CrossEntropyOption{autograd.IgnoreIndex(3), autograd.LabelSmoothing(0.1)}
			scale := float64(c.rows) // so that the gradients are large beside the tolerance
			fused := func(x vars) *Var { return x[0].LinearCrossEntropy(x[1], x[2], options...).Scale(scale) }
			parts := func(x vars) *Var { return x[0].Linear(x[1], nil).CrossEntropy(x[2], options...).Scale(scale) }
			r := plainRig(t)
			want := r.differentiate(parts, inputs...)
			r.differentiate(fused, inputs...).wantClose(t, "both trained", want, 1e-4)
			fixture.Close(t, "prediction", r.value(fused, inputs...), want.out, 1e-5)
			for frozen := range 2 {
				params, alone := paramsOf(inputs...), result{want.out, slices.Clone(want.grads)}
				freeze(params[frozen])
				alone.grads[frozen] = nil
				r.differentiateParams(fused, params).wantClose(t, "one frozen", alone, 1e-4)
			}
		})
	}
}

func TestConvertPassesTheGradientBetweenFloats(t *testing.T) {
	x := tensor.New([]float32{1, 2, 3})
	want := result{tensor.New([]float64{1, 4, 9}), []*Tensor{tabulate([]int{3}, func(i int) float64 { return 2 * float64(i+1) * weight(i) })}}
	there := func(x vars) *Var { return x[0].Convert(tensor.Float64).Pow(2).Convert(tensor.Float32) }
	plainRig(t).differentiate(twice(there), x).wantClose(t, "through float64", want, 0)
}

func TestAllTargetsIgnoredGiveNoLoss(t *testing.T) {
	got := plainRig(t).differentiate(operations["CrossEntropy"], normal(1, 2, 3), tensor.New([]int32{-100, -100}))
	got.wantClose(t, "ignored", result{tensor.Scalar(0.0), []*Tensor{tensor.Zeros(tensor.Float32, 2, 3), nil}}, 0)
}
