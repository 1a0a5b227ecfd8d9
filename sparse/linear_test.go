package sparse_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

func layerOf(s sparse.Shape, density float64, seed uint64) *sparse.Linear {
	l := must(sparse.NewLinear(s.Inputs, s.Outputs, sparse.LinearOptions{Density: density, Block: s.Block}))
	check(nn.Init(l, seed))
	return l
}

func floatsOf(t *tensor.Tensor, err error) []float32 {
	check(err)
	if t.DType() == tensor.Float64 {
		return apply(tensor.Values[float64](t), func(v float64) float32 { return float32(v) })
	}
	return tensor.Values[float32](t)
}

func predict(l nn.Layer, x *tensor.Tensor) (*tensor.Tensor, error) {
	tape := autograd.NewTape(autograd.TapeOptions{})
	return tape.Predict(context.Background(), func() *autograd.Var { return l.Forward(tape.Input(x)) })
}

func dot(a, b *autograd.Var) *autograd.Var { return a.Reshape(-1).Linear(b.Reshape(1, -1), nil) }

// backward gives the layer's output the gradient dy.
func backward(l *sparse.Linear, x, dy []float32) {
	tape, s := autograd.NewTape(autograd.TapeOptions{}), l.Shape()
	must(tape.Backward(context.Background(), func() *autograd.Var {
		y := l.Forward(tape.Input(tensor.New(x, len(x)/s.Inputs, s.Inputs)))
		return dot(y, tape.Input(tensor.New(dy, len(dy))))
	}))
}

func TestLinearMatchesDenseProducts(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s := drawShape(t)
		m := drawMatrix(t, s)
		l := layerOf(s, 1, 1)
		check(l.SetMatrix(m))
		leading := rapid.SampledFrom([][]int{{}, {1}, {3, 9}, {0}, {2, 1, 40}}).Draw(t, "leading axes")
		rows := tensor.Zeros(tensor.Float32, leading...).Size()
		x, dy := uniform(1, rows*s.Inputs), uniform(2, rows*s.Outputs)
		want, bias, wantBias := reference([]*sparse.Matrix{m}, x, dy), floatsOf(l.Bias.Value()), make([]float64, s.Outputs)
		for i := range want.y {
			want.y[i] += float64(bias[i%s.Outputs])
			wantBias[i%s.Outputs] += float64(dy[i])
		}
		model := struct {
			Layer *sparse.Linear
			X, DY *nn.Param
		}{l, autograd.ParamOf(tensor.New(x, append(leading, s.Inputs)...)), autograd.ParamOf(tensor.New(dy, append(leading, s.Outputs)...))}
		check(nn.Convert(&model, rapid.SampledFrom([]tensor.DType{tensor.Float32, tensor.Float32, tensor.Float64}).Draw(t, "type")))
		tape := autograd.NewTape(autograd.TapeOptions{
			Runtime:   runtimeOf(rapid.SampledFrom(kernelSets).Draw(t, "kernels"), rapid.IntRange(1, 4).Draw(t, "threads")),
			Recompute: rapid.Bool().Draw(t, "recompute"),
		})
		for range 2 { // The second pass adds to the first's gradients.
			must(tape.Backward(context.Background(), func() *autograd.Var {
				return dot(tape.Use(model.X).Scope(l, l.Forward), tape.Use(model.DY)).Scale(0.5)
			}))
		}
		wantClose(t, "forward", floatsOf(model.DY.Grad()), want.y, 1e-5)
		wantClose(t, "input gradient", floatsOf(model.X.Grad()), want.dx, 1e-5)
		wantClose(t, "bias gradient", floatsOf(l.Bias.Grad()), wantBias, 1e-5)
		unused := make([]float64, l.Values.Size()-len(want.dw))
		wantClose(t, "weight gradient", floatsOf(l.Values.Grad()), append(want.dw, unused...), 1e-5)
	})
}

func TestInitialPatternIsEvenAndSeeded(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		s, percent := drawShape(t), rapid.IntRange(1, 100).Draw(t, "percent")
		l := layerOf(s, float64(percent)/100, 7)
		m, area := must(l.Matrix()), s.Block.Rows*s.Block.Cols
		blocks := (s.Outputs*s.Inputs/area*percent + 99) / 100
		wantEqual(t, "blocks and weights", []int{m.Blocks(), int(nn.Count(l))}, []int{blocks, blocks*area + s.Outputs})
		for _, offsets := range [][]int32{m.CSR().Offsets, m.CSC().Offsets} {
			var counts []int32
			for i, offset := range offsets[1:] {
				counts = append(counts, (offset-offsets[i])/int32(area))
			}
			if slices.Max(counts)-slices.Min(counts) > 1 {
				t.Fatalf("the lines have uneven counts: %v", counts)
			}
		}
		wantSameMatrix(t, "the same seed", must(layerOf(s, float64(percent)/100, 7).Matrix()), m)
	})
	columns := func(seed uint64) []int32 { return must(layerOf(shape(20, 20, 1, 1), 0.2, seed).Matrix()).CSR().Columns }
	if slices.Equal(columns(1), columns(2)) {
		t.Error("two seeds gave one pattern")
	}
}

func TestSaveAndLoadCarryThePattern(t *testing.T) {
	s, x := shape(8, 12, 2, 2), tensor.New(uniform(1, 24), 2, 12)
	saved, loaded := layerOf(s, 0.3, 1), layerOf(s, 0.3, 2)
	must(predict(loaded, x)) // What this derives from the old pattern must not last.
	var file bytes.Buffer
	check(nn.Save(&file, saved))
	moduletest.WantError(t, nn.Load(bytes.NewReader(file.Bytes()), layerOf(shape(8, 12, 1, 4), 0.3, 1)), "values")
	check(nn.Load(&file, loaded))
	wantSameMatrix(t, "loaded", must(loaded.Matrix()), must(saved.Matrix()))
	wantEqual(t, "outputs", floatsOf(predict(loaded, x)), floatsOf(predict(saved, x)))
}

func TestALayerOfAnotherWidthRefusesTheFile(t *testing.T) {
	// Both have twelve blocks in four rows, and the narrow one's columns all exist in the wide one.
	narrow, wide := layerOf(shape(8, 12, 2, 2), 0.5, 1), layerOf(shape(8, 24, 2, 2), 0.25, 2)
	before := must(wide.Matrix())
	var file bytes.Buffer
	check(nn.Save(&file, narrow))
	moduletest.WantError(t, nn.Load(&file, wide), "inputs is I32[0 12] and should be I32[0 24]")
	wantSameMatrix(t, "after the error", must(wide.Matrix()), before)
	for _, p := range nn.Parameters(wide) { // Code that copies parameters must not trip over the empty one.
		check(p.Set(must(p.Value())))
	}
}

// FuzzLoadedPattern damages the pattern in a file. The layer must refuse it, or else compute with it correctly.
func FuzzLoadedPattern(f *testing.F) {
	for _, value := range []int32{-4, 0, 1, 4, 8, 12, math.MaxInt32, math.MinInt32} {
		for at := range uint8(9) {
			f.Add(at, value)
		}
	}
	s, x := shape(4, 12, 2, 2), uniform(1, 12*9)
	f.Fuzz(func(t *testing.T, at uint8, value int32) {
		saved, loaded := layerOf(s, 0.5, 1), layerOf(s, 0.5, 2)
		pattern := append(tensor.Values[int32](must(saved.Columns.Value())), tensor.Values[int32](must(saved.Offsets.Value()))...)
		pattern[int(at)%len(pattern)] = value
		check(saved.Columns.Set(tensor.New(pattern[:6], 6)))
		check(saved.Offsets.Set(tensor.New(pattern[6:], 3)))
		saved.Bias, loaded.Bias = nil, nil
		var file bytes.Buffer
		check(nn.Save(&file, saved))
		check(nn.Load(&file, loaded))
		y, err := predict(loaded, tensor.New(x, 9, 12))
		m, damage := loaded.Matrix()
		if damage != nil {
			moduletest.WantError(t, err, "is damaged")
			return
		}
		wantClose(t, "forward", floatsOf(y, err), reference([]*sparse.Matrix{must(sparse.FromCSR(m.CSR()))}, x, make([]float32, 36)).y, 1e-5)
	})
}

func TestSparsify(t *testing.T) {
	options := sparse.LinearOptions{Density: 0.5, Block: sparse.Block{Rows: 2, Cols: 2}}
	dense := &nn.Linear{Weight: nn.NewParam(nn.Constant(3), 4, 4), Bias: nn.NewParam(nn.Constant(2), 4)}
	fresh := must(sparse.Sparsify(dense, options))
	check(nn.Init(fresh, 1))
	wantEqual(t, "fresh outputs", floatsOf(predict(fresh, tensor.New([]float32{1, 1, 1, 1}, 4))), []float32{8, 8, 8, 8})

	check(nn.Init(dense, 1))
	check(dense.Weight.Set(tensor.New([]float32{-9, 0, 1, 2, 0, 0, 3, 4, 5, 6, 0, 1, 7, 8, 1, 0}, 4, 4)))
	pruned := must(sparse.Sparsify(dense, options))
	wantSameMatrix(t, "pruned", must(pruned.Matrix()), must(sparse.FromCSR(example())))
	wantEqual(t, "outputs", floatsOf(predict(pruned, tensor.New([]float32{1, 2, 3, 4}, 4))), []float32{13, 27, 19, 25})

	nn.Freeze(dense)
	if frozen := must(sparse.Sparsify(dense, options)); frozen.Values.Trainable() || frozen.Bias.Trainable() || !pruned.Values.Trainable() {
		t.Error("a layer must be frozen exactly if its dense one was")
	}

	dense.Bias = nil
	if must(sparse.Sparsify(dense, options)).Bias != nil {
		t.Error("a bias appeared")
	}
}

func TestHeadroomTakesLopsidedPatterns(t *testing.T) {
	l := must(sparse.NewLinear(10, 10, sparse.LinearOptions{Density: 0.1, Headroom: 0.3}))
	check(nn.Init(l, 1))
	before := must(l.Matrix())
	moduletest.WantError(t, l.SetMatrix(firstOnes(14)), "room for 13")
	moduletest.WantError(t, l.SetMatrix(must(sparse.FromCSR(example()))), "must be 10×10")
	wantSameMatrix(t, "after errors", must(l.Matrix()), before)
	check(l.SetMatrix(firstOnes(13)))
	wantSameMatrix(t, "lopsided", must(l.Matrix()), firstOnes(13))

	// The room that a smaller pattern leaves must not keep an old gradient.
	opt := must(optim.NewSGD(l, optim.SGDOptions{Rate: 0.1}))
	backward(l, uniform(1, 10), uniform(2, 10))
	moduletest.WantError(t, l.SetMatrix(firstOnes(2)), "step the optimizer first")
	check(opt.Step())
	check(l.SetMatrix(firstOnes(2)))
	backward(l, uniform(1, 10), uniform(2, 10))
	wantEqual(t, "unused gradient", floatsOf(l.Values.Grad())[2:], make([]float32, 11))
}

func TestMisuseOfLinear(t *testing.T) {
	moduletest.WantError(t, second(sparse.NewLinear(4, 4, sparse.LinearOptions{})), "above 0")
	moduletest.WantError(t, second(sparse.NewLinear(4, 6, sparse.LinearOptions{Density: 1, Block: sparse.Block{Rows: 4, Cols: 4}})), "don't tile")
	moduletest.WantError(t, second(sparse.Sparsify(&nn.Linear{}, sparse.LinearOptions{Density: 1})), "no weight")
	x := tensor.New(uniform(1, 10), 10)
	blank := must(sparse.NewLinear(10, 10, sparse.LinearOptions{Density: 0.1}))
	moduletest.WantError(t, second(predict(blank, x)), "no values yet")
	moduletest.WantError(t, nn.Save(io.Discard, blank), "no values yet")
	moduletest.WantError(t, second(predict(&sparse.Linear{}, x)), "NewLinear")

	l := layerOf(shape(10, 10, 1, 1), 0.1, 1)
	moduletest.WantError(t, second(predict(l, tensor.New(uniform(1, 10), 2, 5))), "10 inputs")
	moduletest.WantError(t, second(predict(l, tensor.Zeros(tensor.Int32, 10))), "int32")
	tape := autograd.NewTape(autograd.TapeOptions{})
	moduletest.WantError(t, second(tape.Backward(t.Context(), func() *autograd.Var {
		loss := dot(l.Forward(tape.Input(x)), tape.Input(x))
		check(l.Columns.Set(tensor.Zeros(tensor.Int32, 10)))
		return loss
	})), "changed between forward and backward")
	l.Values = nn.NewParam(nn.Constant(1), 9, 1, 1)
	moduletest.WantError(t, second(predict(l, x)), "NewLinear")
}

func TestConcurrentPrediction(t *testing.T) {
	s := shape(64, 32, 16, 16)
	l, twin := layerOf(s, 0.5, 1), layerOf(s, 0.5, 1)
	var group sync.WaitGroup
	for rows := 1; rows < 40; rows += 6 {
		x := tensor.New(uniform(1, rows*32), rows, 32)
		want := floatsOf(predict(twin, x))
		group.Go(func() {
			if !slices.Equal(floatsOf(predict(l, x)), want) {
				t.Errorf("%d rows: the outputs differ", rows)
			}
		})
	}
	group.Wait()
}

func TestInitKeepsThePatternOfFrozenValues(t *testing.T) {
	layer := must(sparse.NewLinear(16, 16, sparse.LinearOptions{Density: 0.25}))
	check(nn.Init(layer, 1))
	before := must(must(layer.Matrix()).Dense())
	nn.Freeze(layer.Values)
	check(nn.Init(layer, 2))
	wantEqual(t, "the weights", must(must(layer.Matrix()).Dense()), before)
}
