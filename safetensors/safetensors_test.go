package safetensors_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/format/numio"
	format "github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/safetensors"
	"github.com/gradus-ml/gradus/tensor"
)

func open(t *testing.T, path string) *safetensors.File {
	file, err := safetensors.Open(path)
	mt.OK(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func written(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "w.safetensors")
	mt.OK(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestEveryTypeReadsAsInPyTorch(t *testing.T) {
	file, want := open(t, "testdata/types.safetensors"), fixture.Load(t, "testdata/doubles.safetensors")
	refused := map[string]string{"C64": "can't read", "I64.huge": "9223372036854775807 does not fit"}
	types := map[tensor.DType]string{
		tensor.Float32: "F8_E4M3 F8_E5M2 F16 BF16 F32 F32.empty", tensor.Float64: "F64 U32 I64",
		tensor.Int32: "BOOL I8 U8 I16 U16 I32 U64 I64.scalar",
	}
	if list := file.Tensors(); len(list) != len(want)+len(refused) || list[0].Name != "BF16" || file.Metadata()["format"] != "pt" {
		t.Fatalf("the file has %v and %v", list, file.Metadata())
	}
	for _, info := range file.Tensors() {
		got, err := file.Read(info.Name)
		if cause := refused[info.Name]; cause != "" {
			mt.WantError(t, err, "types.safetensors", info.Name, cause)
			continue
		}
		mt.OK(t, err)
		fixture.Close(t, info.Name, got, want[info.Name], 0)
		dtype, _, _ := strings.Cut(info.Name, ".")
		if info.DType != dtype || !slices.Equal(info.Shape, got.Shape()) || !slices.Contains(strings.Fields(types[got.DType()]), info.Name) {
			t.Errorf("%+v came as %v%v", info, got.DType(), got.Shape())
		}
	}
	_, err := file.Read("absent")
	mt.WantError(t, err, "types.safetensors", `no tensor "absent"`)
}

func TestIntegersLoadIfAndOnlyIfExact(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		value := rapid.Int64().Draw(t, "value") >> rapid.IntRange(0, 63).Draw(t, "right") << rapid.IntRange(0, 40).Draw(t, "left")
		_, single := new(big.Float).SetInt64(value).Float32()
		_, double := new(big.Float).SetInt64(value).Float64()
		var file bytes.Buffer
		mt.OK(t, format.WriteHeader(&file, []format.Entry{{Name: "0", DType: "F32"}, {Name: "1", DType: "I64"}}, nil))
		mt.OK(t, errors.Join(numio.Write(&file, []float32{1}), numio.Write(&file, []int64{value})))
		for dtype, exact := range map[tensor.DType]bool{
			tensor.Float32: single == big.Exact, tensor.Float64: double == big.Exact, tensor.Int32: value == int64(int32(value)),
		} {
			m := []*nn.Param{autograd.ParamOf(tensor.Zeros(tensor.Float32)), autograd.ParamOf(tensor.Zeros(dtype))}
			err, want := nn.Load(bytes.NewReader(file.Bytes()), m), [2]float64{}
			if exact {
				want = [2]float64{1, float64(value)}
			}
			if got := [2]float64{mt.Must(m[0].Value()).At(), mt.Must(m[1].Value()).At()}; got != want || (err == nil) != exact {
				t.Fatalf("%v: got %v and %v, want %v", dtype, got, err, want)
			}
		}
	})
}

type encoder struct {
	Embeddings        *nn.Embedding
	Norm              *nn.LayerNorm
	NumBatchesTracked *nn.Param
	FC                *nn.Linear
}

func newEncoder(classes int) *encoder {
	return &encoder{nn.NewEmbedding(4, 2), nn.NewLayerNorm(2), nn.NewParam(nn.Constant(0)), nn.NewLinear(2, classes)}
}

var modern = strings.NewReplacer("bert.", "", ".gamma", ".weight", ".beta", ".bias").Replace

func without(prefixes ...string) func(string) string {
	return func(name string) string {
		if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) }) {
			return ""
		}
		return modern(name)
	}
}

const ids = "bert.embeddings.position_ids"

func TestLoadRenamesAndReports(t *testing.T) {
	file, stored := open(t, "testdata/published.safetensors"), fixture.Load(t, "testdata/published.safetensors")
	for name, c := range map[string]struct {
		classes int
		options safetensors.LoadOptions
		want    safetensors.Report
	}{
		"unused":   {5, safetensors.LoadOptions{Rename: modern, AllowUnused: true}, safetensors.Report{Unused: []string{ids}}},
		"left out": {5, safetensors.LoadOptions{Rename: without(ids)}, safetensors.Report{Unused: []string{ids}}},
		"new head": {3, safetensors.LoadOptions{Rename: without(ids, "fc."), AllowMissing: true},
			safetensors.Report{Missing: []string{"fc.weight", "fc.bias"}, Unused: []string{ids, "fc.bias", "fc.weight"}}},
	} {
		m := newEncoder(c.classes)
		report, err := file.Load(m, c.options)
		if err != nil || !reflect.DeepEqual(report, c.want) {
			t.Fatalf("%s: got %v and %v", name, report, err)
		}
		want := fixture.File{}
		if len(report.Missing) > 0 {
			fresh := newEncoder(c.classes)
			mt.OK(t, errors.Join(nn.Init(m, 1), nn.Init(fresh, 1)))
			want = mt.Weights(fresh)
		}
		for name, values := range stored {
			if !slices.Contains(report.Unused, name) {
				want[modern(name)] = values
			}
		}
		mt.Close(t, name, mt.Weights(m), want, 0)
	}
}

func TestARefusedLoadChangesNothing(t *testing.T) {
	file := open(t, "testdata/published.safetensors")
	alike := func(name string) string { return strings.Replace(without("fc.")(name), "norm.bias", "norm.weight", 1) }
	for cause, options := range map[string]safetensors.LoadOptions{
		"missing: embeddings.weight, norm.weight":                 {},
		`extra: "` + ids + `" as "embeddings.position_ids"`:       {Rename: without("fc."), AllowMissing: true},
		"missing: fc.weight, fc.bias":                             {Rename: without("fc."), AllowUnused: true},
		"fc.weight is F32[5 2] and should be F32[3 2]":            {Rename: modern, AllowMissing: true, AllowUnused: true},
		`"bert.norm.beta" and "bert.norm.gamma" are both norm.we`: {Rename: alike, AllowMissing: true, AllowUnused: true},
		"no name is in both":                                      {Rename: strings.ToUpper, AllowMissing: true, AllowUnused: true},
	} {
		m := newEncoder(3)
		mt.OK(t, nn.Init(m, 1))
		before := mt.Weights(m)
		report, err := file.Load(m, options)
		mt.WantError(t, err, "published.safetensors", cause)
		mt.Close(t, cause, mt.Weights(m), before, 0)
		if len(report.Unused) == 0 {
			t.Errorf("%s: the report is %v", cause, report)
		}
	}
}

func TestQuantizedWeightsNeedTheirScales(t *testing.T) {
	var content bytes.Buffer
	mt.OK(t, format.WriteHeader(&content, []format.Entry{
		{Name: "0.weight_scale", DType: "F32"}, {Name: "0.weight", DType: "I8", Shape: []int{2}},
	}, nil))
	content.WriteString("\x00\x00\x00\x3f\x03\xff")
	file, m := open(t, written(t, content.Bytes())), []*nn.RMSNorm{nn.NewRMSNorm(2)}
	_, err := file.Load(m, safetensors.LoadOptions{AllowUnused: true})
	mt.WantError(t, err, "0.weight_scale", "quantized")
	mt.Must(file.Load(m, safetensors.LoadOptions{Rename: without("0.weight_scale")}))
	fixture.Close(t, "weight", mt.Must(m[0].Weight.Value()), tensor.New([]float32{3, -1}), 0)
}

func TestWrongFilesAreNamed(t *testing.T) {
	whole := mt.Must(os.ReadFile("testdata/published.safetensors"))
	for path, cause := range map[string]string{
		t.TempDir(): "folder", written(t, whole[:len(whole)-1]): "cut short", written(t, nil): "empty",
		written(t, []byte("version https://git-lfs.github.com/spec/v1\n")): "Git LFS",
	} {
		_, err := safetensors.Open(path)
		mt.WantError(t, err, path, cause)
	}
	if _, err := safetensors.Open("absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	path := written(t, whole)
	file := open(t, path)
	mt.OK(t, os.Truncate(path, int64(len(whole)-1)))
	_, err := file.Load(newEncoder(5), safetensors.LoadOptions{Rename: without(ids)})
	mt.WantError(t, err, path, "changed since")
}

func FuzzFile(f *testing.F) {
	f.Add(mt.Must(os.ReadFile("testdata/types.safetensors")))
	f.Add(mt.Must(os.ReadFile("testdata/published.safetensors")))
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := safetensors.Open(written(t, content))
		if err != nil {
			mt.WantError(t, err, "w.safetensors")
			return
		}
		defer file.Close()
		for _, info := range file.Tensors() {
			if got, err := file.Read(info.Name); err == nil && !slices.Equal(got.Shape(), info.Shape) {
				t.Errorf("%+v came as %v", info, got.Shape())
			}
		}
		m := newEncoder(5)
		mt.OK(t, nn.Init(m, 1))
		before := mt.Weights(m)
		if _, err := file.Load(m, safetensors.LoadOptions{Rename: modern, AllowMissing: true, AllowUnused: true}); err != nil {
			mt.Close(t, "after the refusal", mt.Weights(m), before, 0)
		}
	})
}
