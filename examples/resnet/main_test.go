package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/dist/placeplan"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

var reference = flag.String("reference", "testdata", "a folder that reference.py wrote")

func TestMatchesPyTorch(t *testing.T) {
	want := fixture.Load(t, filepath.Join(*reference, "results.safetensors"))
	for name, c := range map[string]struct {
		dtype            tensor.DType
		recompute, mixed bool
		values, grads    float64 // tolerances; a gradient jumps where rounding takes a ReLU's input across 0
	}{
		"float64":    {dtype: tensor.Float64, values: 1e-7, grads: 1e-7},
		"float32":    {dtype: tensor.Float32, values: 1e-4, grads: 3e-2},
		"recomputed": {dtype: tensor.Float32, recompute: true, values: 1e-4, grads: 3e-2},
		"mixed":      {dtype: tensor.Float32, mixed: true, values: 1e-2, grads: 0.4},
	} {
		t.Run(name, func(t *testing.T) {
			model := NewResNet(want["grad/bn1.bias"].Size(), want["grad/fc.bias"].Size())
			file := mt.Must(os.Open(filepath.Join(*reference, "model.safetensors")))
			defer file.Close()
			mt.OK(t, nn.Load(file, model))
			mt.OK(t, nn.Convert(model, c.dtype))
			runtime := mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{MixedPrecision: c.mixed}))
			tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Recompute: c.recompute})
			forward := func() *autograd.Var { return model.Forward(tape.Input(want["images"].Convert(c.dtype))) }

			got := fixture.File{"predicted": mt.Must(tape.Predict(t.Context(), forward))}
			mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
				logits := forward()
				got["logits"] = logits.Tensor()
				return logits.CrossEntropy(tape.Input(want["labels"]))
			}))
			wantNear(t, "logits", got, fixture.File{"predicted": want["predicted"], "logits": want["logits"]}, c.values)
			wantNear(t, "gradients", mt.Gradients(model), mt.Under(want, "grad/"), c.grads)
			wantNear(t, "buffers", mt.Weights(model), mt.Under(want, "after/"), c.values)
		})
	}
}

// wantNear holds the error in each tensor to a share of its norm.
func wantNear(t *testing.T, what string, got, want fixture.File, tolerance float64) {
	t.Helper()
	worst := 0.0
	for name := range want {
		values := tensor.Values[float64](want[name])
		share := floats.Distance(tensor.Values[float64](got.Get(t, name)), values, 2) / floats.Norm(values, 2)
		if worst = max(worst, share); !(share <= tolerance) {
			t.Errorf("%s: %s is off by %.2g of its norm", what, name, share)
		}
	}
	t.Logf("%s: %d tensors are within %.2g", what, len(want), worst)
}

func TestSpillingChangesNoBit(t *testing.T) {
	images, labels, _ := shapes{32, 1}.Batch(0, 4)
	var results [2]fixture.File
	noActivations := mt.Must(placeplan.Make(NewResNet(2, len(outlines)), placeplan.Options{})).Resident
	for i, memory := range []int64{0, noActivations} {
		model, tape := NewResNet(2, len(outlines)), autograd.NewTape(autograd.TapeOptions{})
		placement := mt.Must(device.Place(model, device.PlaceOptions{Memory: memory, SpillDir: t.TempDir()}))
		mt.OK(t, nn.Init(model, 1))
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var { return model.Loss(tape.Input(images), tape.Input(labels)) }))
		results[i] = mt.Weights(model)
		maps.Copy(results[i], mt.Gradients(model))
		mt.OK(t, placement.Close())
	}
	mt.Close(t, "spilled", results[1], results[0], 0)
}

var small = options{weights: "testdata/model.safetensors", precision: "mixed", width: 2, batch: 16, size: 24, steps: 100, rate: 1e-2}

func TestLearns(t *testing.T) {
	var out strings.Builder
	mt.OK(t, run(t.Context(), &out, small))
	var right, tested int
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	mt.Must(fmt.Sscanf(lines[len(lines)-1], "%d of %d", &right, &tested))
	if right < tested*5/8 { // A guess gets a quarter.
		t.Errorf("it printed %s", out.String())
	}
}

func TestOnlyTheHeadStartsAnew(t *testing.T) {
	model, file := NewResNet(small.width, 7), fixture.Load(t, small.weights)
	mt.OK(t, loadBody(model, small.weights))
	mt.OK(t, nn.Init(model, 1))
	got := mt.Weights(model)
	file["fc.weight"], file["fc.bias"] = got["fc.weight"], got["fc.bias"]
	mt.Close(t, "loaded", got, file, 0)
	mt.WantError(t, loadBody(NewResNet(3, 7), small.weights), "conv1.weight")
}

func TestPrintsJSON(t *testing.T) {
	var out strings.Builder
	o := small
	o.weights, o.steps, o.json = "", 1, true
	mt.OK(t, run(t.Context(), &out, o))
	var line map[string]float64
	mt.OK(t, json.Unmarshal([]byte(out.String()), &line))
	if _, ok := line["step_ms"]; !ok || len(line) != 1 {
		t.Errorf("it printed %s", out.String())
	}
	o.precision = "half"
	mt.WantError(t, run(t.Context(), &out, o), "-precision")
}

func BenchmarkStep(b *testing.B) {
	for _, precision := range []string{"mixed", "float32"} {
		b.Run(precision, func(b *testing.B) {
			var out strings.Builder
			mt.OK(b, run(b.Context(), &out, options{precision: precision, width: 64, batch: 16, size: 128, steps: b.N, rate: 1e-3, json: true}))
		})
	}
}
