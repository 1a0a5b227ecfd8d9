package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
)

func TestMatchesPyTorch(t *testing.T) {
	file := fixture.Load(t, "testdata/llama.safetensors")
	for _, recompute := range []bool{false, true} {
		model := NewLlama(Config{Layers: 2, Heads: 3, Width: 18, MLPWidth: 21, Vocab: 19, Context: 9})
		mt.Set(t, model, mt.Under(file, "weight/"))
		tape := autograd.NewTape(autograd.TapeOptions{Recompute: recompute})

		logits := mt.Must(tape.Predict(t.Context(), func() *autograd.Var { return model.Forward(tape.Input(file["ids"])) }))
		fixture.Close(t, "logits", logits, file["logits"], 1e-5)
		mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
			loss := model.Loss(tape.Input(file["ids"]), tape.Input(file["targets"]))
			fixture.Close(t, "loss", loss.Tensor(), file["loss"], 1e-5)
			return loss
		}))
		mt.Close(t, "gradient", mt.Gradients(model), mt.Under(file, "grad/"), 1e-5)
	}
}

var small = Config{Layers: 1, Heads: 2, Width: 32, MLPWidth: 48, Vocab: 128, Context: 16}

func TestLearns(t *testing.T) {
	var out strings.Builder
	mt.OK(t, run(t.Context(), &out, options{config: small, batch: 4, steps: 80}))
	var first, last float64
	_, tail, _ := strings.Cut(out.String(), "step 80:")
	mt.Must(fmt.Sscanf(out.String(), "step 1: loss %f", &first))
	mt.Must(fmt.Sscanf(tail, " loss %f", &last))
	if first < 4.5 || last > 1.5 {
		t.Errorf("the loss went from %v to %v", first, last)
	}
}

func TestPrintsJSON(t *testing.T) {
	var out strings.Builder
	mt.OK(t, run(t.Context(), &out, options{config: small, batch: 1, steps: 2, warmup: 1, json: true}))
	var line map[string]float64
	mt.OK(t, json.Unmarshal([]byte(out.String()), &line))
	if _, ok := line["step_ms"]; !ok || len(line) != 1 {
		t.Errorf("it printed %s", out.String())
	}
	mt.WantError(t, run(t.Context(), &out, options{config: small, batch: 1}), "-steps")
}
