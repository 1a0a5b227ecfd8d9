package autograd_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

type (
	convOptions = autograd.ConvOptions
	poolOptions = autograd.PoolOptions
	normOptions = autograd.BatchNormOptions
)

func conv1d(o convOptions) function {
	return func(x vars) *Var { return x[0].Conv1d(x[1], x.optional(2), o) }
}

func conv2d(o convOptions) function {
	return func(x vars) *Var { return x[0].Conv2d(x[1], x.optional(2), o) }
}

func maxPool(o poolOptions) function { return func(x vars) *Var { return x[0].MaxPool(o) } }
func avgPool(o poolOptions) function { return func(x vars) *Var { return x[0].AvgPool(o) } }

func batchNorm(o normOptions) function {
	return func(x vars) *Var { return x[0].BatchNorm(x.optional(1), x.optional(2), o) }
}

func TestVisionMatchesPyTorch(t *testing.T) {
	overlapping := poolOptions{Size: []int{3, 3}, Stride: []int{2}, Padding: []int{1}}
	ceil := poolOptions{Size: []int{4}, Stride: []int{3}, Padding: []int{1}, Ceil: true}
	matchFixture(t, "testdata/vision.safetensors", map[string]function{
		"Conv1d":             conv1d(convOptions{}),
		"Conv1dOptions":      conv1d(convOptions{Stride: []int{2}, Padding: []int{3}, Dilation: []int{2}, Groups: 2}),
		"Conv2d":             conv2d(convOptions{}),
		"Conv2dSame":         conv2d(convOptions{Padding: []int{1}}),
		"Conv2dOptions":      conv2d(convOptions{Stride: []int{2, 3}, Padding: []int{3, 1}, Dilation: []int{2, 1}, Groups: 2}),
		"Depthwise":          conv2d(convOptions{Stride: []int{2}, Padding: []int{1}, Groups: 3}),
		"MaxPool":            maxPool(poolOptions{Size: []int{2, 3}}),
		"AvgPool":            avgPool(poolOptions{Size: []int{2, 3}}),
		"MaxPoolOverlapping": maxPool(overlapping),
		"AvgPoolOverlapping": avgPool(overlapping),
		"MaxPoolCeil":        maxPool(ceil),
		"AvgPoolCeil":        avgPool(ceil),
		"AdaptiveMaxPool":    func(x vars) *Var { return x[0].AdaptiveMaxPool(3, 2) },
		"AdaptiveAvgPool":    func(x vars) *Var { return x[0].AdaptiveAvgPool(3, 2) },
		"AdaptiveMaxPool1d":  func(x vars) *Var { return x[0].AdaptiveMaxPool(4) },
		"AdaptiveAvgPool1d":  func(x vars) *Var { return x[0].AdaptiveAvgPool(4) },
		"BatchNorm":          batchNorm(normOptions{Epsilon: new(1e-3)}),
	})
}

// A constant channel would give NaN without an epsilon.
func TestBatchNormHasPyTorchsDefaults(t *testing.T) {
	mean, variance := nn.NewBuffer(nn.Constant(0), 1), nn.NewBuffer(nn.Constant(1), 1)
	mt.OK(t, nn.Init([]*nn.Param{mean, variance}, 1))
	got := plainRig(t).differentiate(batchNorm(normOptions{RunningMean: mean, RunningVar: variance}), tensor.New([]float32{5, 5}, 2, 1))
	fixture.Close(t, "the output", got.out, tensor.Zeros(tensor.Float32, 2, 1), 1e-4)
	fixture.Close(t, "the mean", mt.Must(mean.Value()), tensor.New([]float32{0.5}), 1e-6)
}

// frozenStatistics returns options with which training normalizes by fixed statistics.
func frozenStatistics(t *rapid.T, channels int) normOptions {
	o := normOptions{RunningMean: nn.NewBuffer(nn.Normal(0, 1), channels), RunningVar: nn.NewBuffer(nn.Uniform(0.5, 2), channels)}
	must(t, nn.Init(&o, 1))
	nn.Freeze(o.RunningMean)
	return o
}

func TestVisionGradientsMatchFiniteDifferences(t *testing.T) {
	matchDifferences(t, map[string]generator{
		"convolution": func(d *draws) function {
			o := convOptions{Groups: d.between(1, 2)}
			in, out := d.between(1, 2), o.Groups*d.between(1, 2)
			x, w := []int{d.between(0, 2), o.Groups * in}, []int{out, in}
			for range d.between(1, 2) {
				kernel, padding, dilation := d.between(1, 3), d.between(0, 2), d.between(1, 2)
				o.Stride, o.Padding, o.Dilation = append(o.Stride, d.between(1, 2)), append(o.Padding, padding), append(o.Dilation, dilation)
				x, w = append(x, max((kernel-1)*dilation+1-2*padding, 1)+d.between(0, 1)), append(w, kernel)
			}
			if d.floats(x, w, []int{out}); len(x) == 3 {
				return conv1d(o)
			}
			return conv2d(o)
		},
		"pooling": func(d *draws) function {
			o, x := poolOptions{Ceil: d.coin()}, []int{d.between(0, 2), d.between(1, 2)}
			for range d.between(1, 2) {
				size := d.between(1, 3)
				o.Size, o.Stride, o.Padding = append(o.Size, size), append(o.Stride, d.between(1, 3)), append(o.Padding, d.between(0, size/2))
				x = append(x, size+d.between(0, 2))
			}
			d.floats(x)
			return func(x vars) *Var {
				return x[0].MaxPool(o).Add(x[0].AvgPool(o)).AdaptiveAvgPool(o.Stride...).Add(x[0].AdaptiveMaxPool(o.Stride...))
			}
		},
		"batch norm": func(d *draws) function {
			channels := d.between(1, 2)
			d.floats([]int{d.between(2, 3), channels, d.between(1, 3), 3}[:d.between(2, 4)], []int{channels}, []int{channels})
			if d.coin() {
				return batchNorm(normOptions{Epsilon: new(0.1)})
			}
			o := frozenStatistics(d.t, channels)
			return func(x vars) *Var {
				must(d.t, nn.Convert(&o, x[0].DType()))
				return batchNorm(o)(x)
			}
		},
	})
}

// The sizes here give many tasks, and planes of several pieces.
func TestPoolingAndBatchNormAreTheSameOnAnyThreads(t *testing.T) {
	one, several := plainRig(t), newRig(t, 5, tape.Options{})
	pool := poolOptions{Size: []int{3, 2}, Stride: []int{2}, Padding: []int{1}}
	inputs := []*Tensor{normal(1, 3, 7, 37, 41), normal(2, 7), normal(3, 7)}
	pooled := func(x vars) *Var { return x[0].MaxPool(pool).Add(x[0].AvgPool(pool)) }
	for _, f := range []function{pooled, batchNorm(normOptions{})} {
		several.differentiate(f, inputs...).wantClose(t, "five threads", one.differentiate(f, inputs...), 0)
	}
	byLayerNorm := func(x vars) *Var {
		y := x[0].Transpose(0, 1).Reshape(7, -1).LayerNorm(nil, nil, 1e-5)
		return y.Mul(x[1].Unsqueeze(1)).Add(x[2].Unsqueeze(1)).Reshape(7, 3, 37, 41).Transpose(0, 1)
	}
	want := one.differentiate(byLayerNorm, floatsAs(tensor.Float64, inputs)...)
	one.differentiate(batchNorm(normOptions{}), inputs...).wantClose(t, "beside LayerNorm", want, 1e-4)
}

func TestVisionFaultsNameTheirCause(t *testing.T) {
	buffer, weight := nn.NewBuffer(nn.Constant(1), 4), autograd.ParamOf(normal(1, 4))
	x, w := []int{2, 4, 5, 5}, []int{6, 4, 3, 3}
	for _, c := range []struct {
		op, cause string
		f         function
		shapes    [][]int
	}{
		{"Conv2d", "[batch channels height width]", conv2d(convOptions{}), [][]int{{4, 5, 5}, w}},
		{"Conv1d", "[batch channels length]", conv1d(convOptions{}), [][]int{x, w}},
		{"Conv2d", "takes 4 channels, and the input has 5", conv2d(convOptions{}), [][]int{{2, 5, 5, 4}, w}},
		{"Conv2d", "must have 4 axes", conv2d(convOptions{}), [][]int{x, {6, 4, 3}}},
		{"Conv2d", "nil or missing", func(x vars) *Var { return x[0].Conv2d(nil, nil, convOptions{}) }, [][]int{x}},
		{"Conv2d", "the bias", conv2d(convOptions{}), [][]int{x, w, {4}}},
		{"Conv2d", "4 groups must divide", conv2d(convOptions{Groups: 4}), [][]int{x, w}},
		{"Conv2d", "Groups is -1", conv2d(convOptions{Groups: -1}), [][]int{x, w}},
		{"Conv2d", "Stride is [1 0]", conv2d(convOptions{Stride: []int{1, 0}}), [][]int{x, w}},
		{"Conv2d", "one for each axis", conv2d(convOptions{Padding: []int{1, 1, 1, 1}}), [][]int{x, w}},
		{"Conv2d", "larger than axis 3", conv2d(convOptions{Dilation: []int{2, 3}}), [][]int{x, w}},
		{"MaxPool", "or two for", maxPool(poolOptions{Size: []int{2}}), [][]int{x}},
		{"MaxPool", "half of Size", maxPool(poolOptions{Size: []int{3, 3}, Padding: []int{2}}), [][]int{x}},
		{"AvgPool", "larger than axis 2", avgPool(poolOptions{Size: []int{6, 2}}), [][]int{x}},
		{"AvgPool", "only the batch may be empty", avgPool(poolOptions{Size: []int{2}}), [][]int{{1, 2, 0}}},
		{"AdaptiveAvgPool", "the size is [0 1]", func(x vars) *Var { return x[0].AdaptiveAvgPool(0, 1) }, [][]int{x}},
		{"BatchNorm", "[batch channels ...]", batchNorm(normOptions{}), [][]int{{4}}},
		{"BatchNorm", "larger batch", batchNorm(normOptions{}), [][]int{{1, 4, 1, 1}}},
		{"BatchNorm", "4 channels on axis 1", batchNorm(normOptions{}), [][]int{x, {5}}},
		{"BatchNorm", "momentum", batchNorm(normOptions{Momentum: new(2.0)}), [][]int{x}},
		{"BatchNorm", "epsilon", batchNorm(normOptions{Epsilon: new(-1.0)}), [][]int{x}},
		{"BatchNorm", "both or neither", batchNorm(normOptions{RunningMean: buffer}), [][]int{x}},
		{"BatchNorm", "nn.NewBuffer", batchNorm(normOptions{RunningMean: buffer, RunningVar: weight}), [][]int{x}},
		{"BatchNorm", "count of batches", batchNorm(normOptions{Batches: buffer}), [][]int{x}},
	} {
		r := plainRig(t)
		_, err := r.predict(func() *Var {
			var inputs vars
			for _, shape := range c.shapes {
				inputs = append(inputs, r.Input(normal(1, shape...)))
			}
			return c.f(inputs)
		})
		wantFault(t, err, c.op, c.cause)
	}
}
