package gru_test

import (
	"bytes"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// The fixtures are written by testdata/make.py.
func fixture(name string) *bytes.Reader {
	return bytes.NewReader(must(os.ReadFile("testdata/" + name + ".safetensors")))
}

// tensorsOf returns a file's tensors that have the prefix, without it.
func tensorsOf(r io.Reader, prefix string) results {
	all := results{}
	for _, entry := range must(safetensors.ReadHeader(r, -1)).Entries {
		values := make([]float32, entry.Len())
		if entry.DType == "I32" {
			ints := make([]int32, entry.Len())
			check(safetensors.ReadValues(r, entry.DType, ints))
			values = tensor.Values[float32](tensor.New(ints))
		} else {
			check(safetensors.ReadValues(r, entry.DType, values))
		}
		if name, ok := strings.CutPrefix(entry.Name, prefix); ok {
			all[name] = tensor.New(values, entry.Shape...)
		}
	}
	return all
}

func fileOf(tensors results) *bytes.Buffer {
	var file bytes.Buffer
	var entries []safetensors.Entry
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		entries = append(entries, safetensors.Entry{Name: name, DType: "F32", Shape: tensors[name].Shape()})
	}
	check(safetensors.WriteHeader(&file, entries, nil))
	for _, entry := range entries {
		check(safetensors.WriteValues(&file, "F32", tensor.Values[float32](tensors[entry.Name])))
	}
	return &file
}

func TestStackMatchesPyTorch(t *testing.T) {
	c := tensorsOf(fixture("cases"), "")
	gradients := nn.Parameters(must(gru.LoadPyTorch(fixture("cases"), gru.PyTorchOptions{Prefix: "grad.gru."})))
	for _, runtime := range everySet() {
		stack := must(gru.LoadPyTorch(fixture("torch_gru"), gru.PyTorchOptions{}))
		x, state := autograd.ParamOf(c["x"]), autograd.ParamOf(c["state"])
		tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
		must(tape.Backward(t.Context(), func() *autograd.Var {
			in := gru.Inputs{State: tape.Use(state), Lengths: tape.Input(c["lengths"].Convert(tensor.Int32))}
			outputs, final := stack.Run(tape.Use(x), in)
			wantClose(t, "the outputs", outputs.Tensor(), c["outputs"], 1e-6)
			wantClose(t, "the final states", final.Tensor(), c["final"], 1e-6)
			wantClose(t, "Last", stack.Last(tape.Use(x), in).Tensor(), c["final"], 1e-6)
			return outputs.Mul(tape.Input(c["d_outputs"])).Sum().Add(final.Mul(tape.Input(c["d_final"])).Sum())
		}))
		wantClose(t, "x's gradient", must(x.Grad()), c["grad.x"], 1e-6)
		wantClose(t, "the state's gradient", must(state.Grad()), c["grad.state"], 1e-6)
		for i, p := range nn.Parameters(stack) {
			wantClose(t, p.Name, must(p.Grad()), must(gradients[i].Value()), 1e-6)
		}
	}
}

func TestKerasAndONNXWeightsGiveTheirOutputs(t *testing.T) {
	x := tensorsOf(fixture("cases"), "")["x"]
	for _, format := range []gru.Format{gru.Keras, gru.ONNX} {
		for _, placement := range []string{"before", "after"} {
			for _, order := range orders {
				name := string(format) + "." + placement + "."
				weights := tensorsOf(fixture("cases"), name)
				want := weights["outputs"]
				delete(weights, "outputs")
				for _, trip := range []string{"imported", "exported and imported"} {
					layer := must(gru.NewLayer(3, 9, gru.Options{ResetAfter: placement == "after", Order: order}))
					check(layer.Import(format, weights))
					got := must(predict(func(tape *autograd.Tape) *autograd.Var { return layer.Forward(tape.Input(x)) }))
					wantClose(t, name+order+" "+trip, got, want, 1e-5)
					weights = must(layer.Export(format))
				}
			}
		}
	}
}

func TestSavePyTorchWritesWhatPyTorchDid(t *testing.T) {
	var file bytes.Buffer
	check(must(gru.LoadPyTorch(fixture("torch_gru"), gru.PyTorchOptions{})).SavePyTorch(&file))
	got, want := tensorsOf(&file, ""), tensorsOf(fixture("torch_gru"), "")
	wantResults(t, "saved", got, want, 0)
	wantResults(t, "extra", want, got, 0)
}

func TestPyTorchFileWithoutBiases(t *testing.T) {
	tensors := tensorsOf(fixture("torch_gru"), "")
	maps.DeleteFunc(tensors, func(name string, _ *tensor.Tensor) bool { return strings.HasPrefix(name, "bias") })
	layer := must(gru.LoadPyTorch(fileOf(tensors), gru.PyTorchOptions{BatchFirst: true})).Reversed[1]
	wantClose(t, "the bias", must(layer.RecurrentBias.Value()), tensor.Zeros(tensor.Float32, 3, 9), 0)
	if !layer.BatchFirst || !layer.Reverse {
		t.Errorf("got %+v", layer)
	}
}

func TestWrongPyTorchFiles(t *testing.T) {
	for text, spoil := range map[string]func(results){
		"save the state_dict of a torch.nn.GRU":                 func(r results) { delete(r, "weight_ih_l0") },
		"l1_reverse: bias_hh is missing":                        func(r results) { delete(r, "bias_hh_l1_reverse") },
		"weight_hh has the shape [36 9], and must have [27 9]":  func(r results) { r["weight_hh_l0"] = random(1, 36, 9) },
		"weight_ih_l0 has the shape [28 3], and a GRU's is [3×": func(r results) { r["weight_ih_l0"] = random(1, 28, 3) },
		`"head.weight" is no tensor of this GRU`:                func(r results) { r["head.weight"] = random(1, 2) },
	} {
		tensors := tensorsOf(fixture("torch_gru"), "")
		spoil(tensors)
		_, err := gru.LoadPyTorch(fileOf(tensors), gru.PyTorchOptions{})
		moduletest.WantError(t, err, text)
	}
	_, err := gru.LoadPyTorch(fixture("cases"), gru.PyTorchOptions{})
	moduletest.WantError(t, err, `try the Prefix "grad.gru."`)

	var claim bytes.Buffer // of 100 MB that never come
	check(safetensors.WriteHeader(&claim, []safetensors.Entry{
		{Name: "weight_ih_l0", DType: "F32", Shape: []int{6000, 2000}}, {Name: "weight_hh_l0", DType: "F32", Shape: []int{6000, 2000}},
	}, nil))
	_, err = gru.LoadPyTorch(&claim, gru.PyTorchOptions{})
	moduletest.WantError(t, err, "incomplete")
}

func TestWrongExchanges(t *testing.T) {
	cell := must(gru.NewCell(3, 9, gru.Options{}))
	check(nn.Init(cell, 1))
	before := must(cell.Export(gru.Keras))
	_, err := cell.Export(gru.PyTorch)
	moduletest.WantError(t, err, "PyTorch's GRU has ResetAfter")
	_, err = cell.Export("JAX")
	moduletest.WantError(t, err, "must be PyTorch, Keras or ONNX")

	weights := tensorsOf(fixture("cases"), "Keras.after.")
	moduletest.WantError(t, cell.Import(gru.Keras, weights), "ResetAfter false: bias has the shape [2 27], and must have [27]")
	delete(weights, "bias")
	moduletest.WantError(t, cell.Import(gru.Keras, weights), `"outputs" is not one of kernel, recurrent_kernel, bias`)
	wantResults(t, "after failing", must(cell.Export(gru.Keras)), before, 0)
}

func FuzzLoadPyTorch(f *testing.F) {
	f.Add(fileOf(results{"weight_ih_l0": random(1, 3, 2), "weight_hh_l0": random(2, 3, 1)}).Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		if stack, err := gru.LoadPyTorch(bytes.NewReader(file), gru.PyTorchOptions{}); err == nil {
			if err := stack.SavePyTorch(io.Discard); err != nil {
				t.Errorf("what was loaded can't be saved: %v", err)
			}
		}
	})
}
