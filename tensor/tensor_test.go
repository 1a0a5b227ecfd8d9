package tensor_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/gradus-ml/gradus/tensor"
)

func counting(shape ...int) *tensor.Tensor {
	values := tensor.Values[int32](tensor.Zeros(tensor.Int32, shape...))
	for i := range values {
		values[i] = int32(i)
	}
	return tensor.New(values, shape...)
}

func TestShapesAndValues(t *testing.T) {
	x := counting(2, 3)
	for name, c := range map[string]struct {
		got    *tensor.Tensor
		shape  []int
		values []int32
	}{
		"no shape":        {tensor.New([]float64{7}), []int{1}, []int32{7}},
		"scalar":          {tensor.Scalar[float32](7), nil, []int32{7}},
		"empty":           {tensor.New([]float32(nil), -1, 3), []int{0, 3}, nil},
		"zeros":           {tensor.Zeros(tensor.Float64, 1, 2), []int{1, 2}, []int32{0, 0}},
		"truncation":      {tensor.New([]float32{-1.9, 2.9}).Convert(tensor.Int32), []int{2}, []int32{-1, 2}},
		"converted view":  {x.Slice(1, 1, 2).Convert(tensor.Float64), []int{2, 1}, []int32{1, 4}},
		"transpose":       {x.Transpose(-1, 0), []int{3, 2}, []int32{0, 3, 1, 4, 2, 5}},
		"permute":         {counting(2, 1, 2).Permute(2, 0, 1), []int{2, 2, 1}, []int32{0, 2, 1, 3}},
		"slice":           {x.Slice(0, 1, 2).Slice(-1, 1, 3), []int{1, 2}, []int32{4, 5}},
		"empty slice":     {x.Slice(0, 2, 2).Slice(1, 3, 3), []int{0, 0}, nil},
		"strided slice":   {counting(2, 5).SliceStep(-1, 1, 4, 2), []int{2, 2}, []int32{1, 3, 6, 8}},
		"one long step":   {x.SliceStep(0, 1, 2, math.MaxInt), []int{1, 3}, []int32{3, 4, 5}},
		"expand":          {counting(2, 1).Expand(1, 2, 2), []int{1, 2, 2}, []int32{0, 0, 1, 1}},
		"reshape, a view": {counting(2, 3).Slice(1, 1, 3).Reshape(2, 1, 2), []int{2, 1, 2}, []int32{1, 2, 4, 5}},
		"reshape, a copy": {x.Transpose(0, 1).Reshape(-1), []int{6}, []int32{0, 3, 1, 4, 2, 5}},
	} {
		if got := tensor.Values[int32](c.got); !slices.Equal(c.got.Shape(), c.shape) || !slices.Equal(got, c.values) {
			t.Errorf("%s: got %v, want %v%v", name, c.got, c.shape, c.values)
		}
	}
	if x.Dim(-1) != 3 || x.Size() != 6 || x.Transpose(0, 1).At(2, 0) != 2 {
		t.Errorf("Dim, Size or At is wrong for %v", x)
	}
}

func TestATensorSharesNothingWithItsUser(t *testing.T) {
	values, shape := []float32{1, 2}, []int{1, 2}
	x := tensor.New(values, shape...).Expand(shape...)
	values[0], shape[0], x.Shape()[1], tensor.Values[float32](x)[1] = 9, 9, 9, 9
	x.Matrix().Set(0, 0, 9)
	if got := x.String(); got != "float32[1 2]\n[[1 2]]" {
		t.Errorf("it changed to %s", got)
	}
}

func TestFaults(t *testing.T) {
	x := counting(2, 3)
	for want, run := range map[string]func(){
		"New of [2 2]: 3 elements":        func() { tensor.New([]float32{1, 2, 3}, 2, 2) },
		"Zeros of [-1]: a size is":        func() { tensor.Zeros(tensor.Float32, -1) },
		"too many elements":               func() { tensor.Zeros(tensor.Float32, 0, math.MaxInt, 4) },
		"DType(0) is not an element type": func() { x.Convert(0) },
		"Dim of [2 3]: there is no axis":  func() { x.Dim(-3) },
		"At of [2 3]: the index [1]":      func() { x.At(1) },
		"At of [2 3]: the index [0 3]":    func() { x.At(0, 3) },
		"Reshape of [2 3] and [0 -1]":     func() { x.Reshape(0, -1) },
		"Permute of [2 3]: [1 0 2]":       func() { x.Permute(1, 0, 2) },
		"Transpose of [2 3]":              func() { x.Transpose(2, 0) },
		"Slice of [2 3]: 2:1":             func() { x.Slice(1, 2, 1) },
		"Expand of [2 3] and [3]":         func() { x.Expand(3) },
		"SliceStep of [2 3]: the step":    func() { x.SliceStep(1, 0, 3, 0) },
		"Arange: the step must":           func() { tensor.Arange(tensor.Int32, 0, 1, 0) },
		"towards the end":                 func() { tensor.Arange(tensor.Float32, 0, 1, -1) },
		"must be finite":                  func() { tensor.Arange(tensor.Float32, math.NaN(), 1, 1) },
		"too many steps":                  func() { tensor.Arange(tensor.Float32, 0, math.Inf(1), 1) },
		"whole numbers":                   func() { tensor.Arange(tensor.Int32, 0, 1, 0.5) },
		"Arange of [3]: 4e+09":            func() { tensor.Arange(tensor.Int32, 0, 5e9, 2e9) },
		"RandomNormal of [2]: the type":   func() { tensor.RandomNormal(1, tensor.Int32, 2) },
		"RandomUniform of [-2]":           func() { tensor.RandomUniform(1, tensor.Float32, -2) },
		"Matrix of [6]":                   func() { x.Reshape(6).Matrix() },
		"the tensor is nil":               func() { tensor.Values[float32](nil) },
	} {
		func() {
			defer func() {
				var fault *tensor.OpError
				if err, _ := recover().(error); !errors.As(err, &fault) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			}()
			run()
		}()
	}
}

func TestString(t *testing.T) {
	for want, x := range map[string]*tensor.Tensor{
		"<nil>":                               nil,
		"float64[] 0.33333":                   tensor.Scalar(1.0 / 3),
		"float32[2 0] []":                     tensor.Zeros(tensor.Float32, 2, 0),
		"int32[2] [     -1 1234567]":          tensor.New([]int32{-1, 1234567}),
		"float64[3] [  NaN  -Inf 1e-09]":      tensor.New([]float64{math.NaN(), math.Inf(-1), 1e-9}),
		"int32[2 1 2]\n[[[0 1]]\n\n [[2 3]]]": counting(2, 1, 2),
		"int32[2 101]\n[[  0   1   2 ...  98  99 100]\n [101 102 103 ... 199 200 201]]": counting(2, 101),
		"int32[300 1]\n[[  0]\n [  1]\n [  2]\n ...\n [297]\n [298]\n [299]]":           counting(300, 1),
	} {
		if got := x.String(); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestGonum(t *testing.T) {
	view := mat.NewDense(3, 3, []float64{0, 1, 2, 3, 4, 5, 6, 7, 8}).Slice(1, 3, 0, 3).T()
	x := tensor.FromMatrix(view, tensor.Float32)
	if !slices.Equal(tensor.Values[float32](x), []float32{3, 6, 4, 7, 5, 8}) || x.DType() != tensor.Float32 {
		t.Errorf("got %v", x)
	}
	if !mat.Equal(x.Matrix(), view) || !mat.Equal(x.Transpose(0, 1).Matrix(), view.T()) {
		t.Errorf("got %v back", x.Matrix())
	}
	if !tensor.Zeros(tensor.Float32, 0, 3).Matrix().IsEmpty() || tensor.FromMatrix(new(mat.Dense), tensor.Float64).Size() != 0 {
		t.Error("an empty matrix didn't stay empty")
	}
}

func TestNewRuntimeRefusesWhatCannotRun(t *testing.T) {
	for _, options := range []tensor.RuntimeOptions{{Threads: -1}, {Kernel: "abacus"}} {
		if runtime, err := tensor.NewRuntime(options); err == nil || runtime != nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}
