package modelfile

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tensor"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, phrase)
		}
	}
}

func contents(t testing.TB, path ...string) []byte {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return file
}

func open(t *testing.T, name string) *File {
	t.Helper()
	f, err := Open(t.Context(), builtin.Table(), name, Options{})
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

func load(t *testing.T, name string) arch.Model {
	t.Helper()
	model, err := open(t, name).Model(t.Context())
	check(t, err)
	return model
}

func exportGPT2(t *testing.T, path string, model *gpt2.Model, options ExportOptions) error {
	return Export(t.Context(), builtin.Table(), path, builtin.GPT2(model.Config()), model, options)
}

// logitsOf runs a model on the ids of testdata/make.py.
func logitsOf(t *testing.T, model arch.Model) []float64 {
	t.Helper()
	tape := autograd.NewTape(autograd.TapeOptions{})
	logits, err := tape.Predict(t.Context(), func() *autograd.Var {
		return model.Forward(tape.Input(tensor.New([]int32{3, 10, 0, 7}, 1, 4)))
	})
	check(t, err)
	return tensor.Values[float64](logits)
}

// transformersLogits are those of one of the folders in testdata.
func transformersLogits(t *testing.T, folder string) []float64 {
	var all map[string][]float64
	check(t, json.Unmarshal(contents(t, "testdata/logits.json"), &all))
	return all[folder]
}

func expectLogits(t *testing.T, name string, want []float64) {
	t.Helper()
	got := logitsOf(t, load(t, name))
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 2e-5 }) {
		t.Errorf("%s: the logits are\n%.6f, want\n%.6f", name, got, want)
	}
}

// folder is a Hugging Face folder that a test can alter.
type folder map[string][]byte

func readFolder(t *testing.T, dir string) folder {
	entries, err := os.ReadDir(dir)
	check(t, err)
	f := folder{}
	for _, entry := range entries {
		f[entry.Name()] = contents(t, dir, entry.Name())
	}
	return f
}

func (f folder) write(t *testing.T) string {
	dir := t.TempDir()
	for name, file := range f {
		check(t, os.WriteFile(filepath.Join(dir, name), file, 0o666))
	}
	return dir
}

// with replaces a file, or removes it if file is nil.
func (f folder) with(name string, file []byte) folder {
	f = maps.Clone(f)
	f[name] = file
	if file == nil {
		delete(f, name)
	}
	return f
}

func (f folder) withSetting(t *testing.T, key string, value any) folder {
	var config map[string]any
	check(t, json.Unmarshal(f[huggingface.ConfigFile], &config))
	config[key] = value
	text, err := json.Marshal(config)
	check(t, err)
	return f.with(huggingface.ConfigFile, text)
}

type storedTensor struct {
	dtype string
	shape []int
	data  []byte
}

func (f folder) tensors(t *testing.T) map[string]storedTensor {
	file := bytes.NewReader(f[huggingface.WeightsFile])
	header, err := safetensors.ReadHeader(file, file.Size())
	check(t, err)
	tensors := map[string]storedTensor{}
	for _, e := range header.Entries {
		data, _ := io.ReadAll(header.Section(file, e))
		tensors[e.Name] = storedTensor{e.DType, e.Shape, data}
	}
	return tensors
}

func (f folder) withTensors(t *testing.T, change func(map[string]storedTensor)) folder {
	tensors := f.tensors(t)
	change(tensors)
	var entries []safetensors.Entry
	var file, data bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		entries = append(entries, safetensors.Entry{Name: name, DType: tensors[name].dtype, Shape: tensors[name].shape})
		data.Write(tensors[name].data)
	}
	check(t, safetensors.WriteHeader(&file, entries, nil))
	return f.with(huggingface.WeightsFile, append(file.Bytes(), data.Bytes()...))
}
