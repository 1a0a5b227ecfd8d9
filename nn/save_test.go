package nn_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func saved(t fixture.T, module any) []byte {
	var file bytes.Buffer
	mt.OK(t, nn.Save(&file, module))
	return file.Bytes()
}

func TestSaveAndLoadKeepEveryBit(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var from, to []*nn.Param
		for range rapid.IntRange(1, 4).Draw(t, "parameters") {
			shape := rapid.SliceOfN(rapid.IntRange(0, 4), 0, 3).Draw(t, "shape")
			dtype := rapid.SampledFrom([]tensor.DType{tensor.Float32, tensor.Float64, tensor.Int32}).Draw(t, "type")
			p := nn.NewParam(nn.Normal(0, 1000), shape...)
			mt.OK(t, nn.Init(p, rapid.Uint64().Draw(t, "seed")))
			from = append(from, autograd.ParamOf(mt.Must(p.Value()).Convert(dtype)))
			to = append(to, autograd.ParamOf(tensor.Zeros(dtype, shape...)))
		}
		// Load reads no further than its own bytes, so more may follow in the stream.
		stream := bytes.NewBuffer(append(saved(t, from), "next"...))
		mt.OK(t, nn.Load(iotest.HalfReader(stream), to))
		mt.Close(t, "loaded", mt.Weights(to), mt.Weights(from), 0)
		if stream.String() != "next" {
			t.Fatalf("%q is left in the stream", stream)
		}
	})
}

func TestLoadListsWhatDoesntMatch(t *testing.T) {
	file := saved(t, initialized(t, map[string]any{
		"a": nn.NewLinear(2, 3), "b": nn.NewRMSNorm(4), "old": nn.NewLayerNorm(1), "ids": nn.NewParam(nn.Constant(0), 1),
	}, 1))
	m := initialized(t, map[string]any{
		"a": nn.NewLinear(3, 3), "b": nn.NewLayerNorm(4), "new": nn.NewEmbedding(1, 1), "ids": autograd.ParamOf(tensor.New([]int32{1})),
	}, 2)
	before := mt.Weights(m)
	mt.WantError(t, nn.Load(bytes.NewReader(file), m), "missing: b.bias, new.weight;", `extra: "old.weight", "old.bias";`,
		"a.weight is F32[3 2] and should be F32[3 3]", "ids is F32[1] and should be I32[1]")
	mt.Close(t, "after the refusal", mt.Weights(m), before, 0)

	many := map[string]*nn.Linear{}
	for i := range 50 {
		many[strconv.Itoa(i)] = nn.NewLinear(1, 1)
	}
	mt.WantError(t, nn.Load(bytes.NewReader(file), many), "and 80 more")
}

func TestLoadingTiedWeights(t *testing.T) {
	untied, tied := initialized(t, newLanguageModel(false), 1), newLanguageModel(true)
	mt.WantError(t, nn.Load(bytes.NewReader(saved(t, untied)), tied), "embed.weight and head.weight differ")
	if _, err := tied.Embed.Weight.Value(); err == nil {
		t.Error("the refused file was loaded")
	}
	mt.WantError(t, nn.Load(bytes.NewBuffer(saved(t, untied)), tied), "embed.weight and head.weight differ")

	mt.OK(t, untied.Head.Weight.Set(mt.Must(untied.Embed.Weight.Value())))
	want := mt.Weights(untied)
	delete(want, "head.weight")
	for name, source := range map[string]any{
		"both names":  untied,
		"first name":  &languageModel{untied.Embed, untied.Norm, &nn.Linear{Bias: untied.Head.Bias}},
		"second name": &languageModel{nil, untied.Norm, untied.Head},
	} {
		tied := newLanguageModel(true)
		mt.OK(t, nn.Load(bytes.NewReader(saved(t, source)), tied))
		mt.Close(t, name, mt.Weights(tied), want, 0)
	}
}

func TestLoadConvertsFloats(t *testing.T) {
	for dtype, values := range map[string]string{
		"F16":  "\x00\x3e\x00\xc0",
		"BF16": "\xc0\x3f\x00\xc0",
		"F64":  "\x00\x00\x00\x00\x00\x00\xf8\x3f\x00\x00\x00\x00\x00\x00\x00\xc0",
	} {
		var file bytes.Buffer
		mt.OK(t, safetensors.WriteHeader(&file, []safetensors.Entry{{Name: "weight", DType: dtype, Shape: []int{2}}}, nil))
		file.WriteString(values)
		norm := nn.NewRMSNorm(2)
		mt.OK(t, nn.Load(&file, norm))
		fixture.Close(t, dtype, mt.Must(norm.Weight.Value()), tensor.New([]float32{1.5, -2}), 0)
	}
}

func TestAFileCutAnywhereIsRefused(t *testing.T) {
	file, m := saved(t, initialized(t, newLanguageModel(true), 1)), initialized(t, newLanguageModel(true), 2)
	before := mt.Weights(m)
	for n := range len(file) {
		var want []string
		if n > 8 {
			want = []string{"cut short"}
		}
		mt.WantError(t, nn.Load(bytes.NewReader(file[:n]), m), want...)
		mt.WantError(t, nn.Load(bytes.NewBuffer(file[:n]), newLanguageModel(true)), want...) // which can't seek
	}
	mt.Close(t, "after the refusals", mt.Weights(m), before, 0)
}

func TestLoadReadsAPipe(t *testing.T) {
	from, to := initialized(t, nn.NewLinear(2, 2), 1), nn.NewLinear(2, 2)
	r, w, err := os.Pipe()
	mt.OK(t, err)
	defer r.Close()
	mt.OK(t, errors.Join(nn.Save(w, from), w.Close(), nn.Load(r, to)))
	mt.Close(t, "loaded", mt.Weights(to), mt.Weights(from), 0)
}

func TestLoadNamesWrongFiles(t *testing.T) {
	m := initialized(t, nn.NewLinear(2, 2), 1)
	newer := strings.Replace(string(saved(t, m)), `version":"1"`, `version":"2"`, 1)
	for content, want := range map[string]string{"": "empty", "<!DOCTYPE html><html></html>": "HTML", newer: "upgrade"} {
		mt.WantError(t, nn.Load(strings.NewReader(content), m), want)
	}
}

func TestSaveReportsFailures(t *testing.T) {
	var file bytes.Buffer
	mt.WantError(t, nn.Save(&file, nn.NewLinear(2, 2)), "weight", "nn.Init")
	if file.Len() > 0 {
		t.Error("it wrote part of a model without values")
	}
	r, w := io.Pipe()
	r.Close()
	for _, width := range []int{1, 300} { // within the write buffer, and beyond it
		if err := nn.Save(w, initialized(t, nn.NewLinear(width, width), 1)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("width %d: the error is %v", width, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, tied := range []bool{false, true} {
		m := newLanguageModel(tied)
		mt.OK(f, nn.Init(m, 1))
		f.Add(saved(f, m))
	}
	norm := nn.NewBatchNorm(2) // It has buffers, and one is an integer.
	mt.OK(f, nn.Init(norm, 1))
	f.Add(saved(f, norm))
	f.Fuzz(func(t *testing.T, file []byte) {
		if norm := nn.NewBatchNorm(2); nn.Load(bytes.NewReader(file), norm) == nil {
			mt.OK(t, nn.Load(bytes.NewReader(saved(t, norm)), nn.NewBatchNorm(2)))
		}
		m := newLanguageModel(true)
		err, streamErr := nn.Load(bytes.NewReader(file), m), nn.Load(bytes.NewBuffer(file), newLanguageModel(true))
		if (err == nil) != (streamErr == nil) {
			t.Fatalf("a file gives %v, and a stream %v", err, streamErr)
		}
		if err != nil {
			mt.WantError(t, err)
			return
		}
		again := newLanguageModel(true)
		mt.OK(t, nn.Load(bytes.NewReader(saved(t, m)), again))
		mt.Close(t, "loaded again", mt.Weights(again), mt.Weights(m), 0)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestSavingFailsIfAWeightChangesMeanwhile(t *testing.T) {
	layer := initialized(t, nn.NewLinear(200, 200), 1)
	changing := writerFunc(func(p []byte) (int, error) { return len(p), nn.Init(layer.Bias, 2) })
	mt.WantError(t, nn.Save(changing, layer), "bias changed while it was being saved")
}
