package llama_test

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// toBFloat16 cuts the matrices to bfloat16, and holds them so if narrow.
func toBFloat16(t testing.TB, model *llama.Model, narrow bool) {
	for _, p := range matrices(model) {
		values := array.Elements[float32](mt.Must(p.Read(param.Values)))
		mt.OK(t, p.FillBFloat16(func(halves []uint16) error {
			for i, v := range values {
				halves[i] = uint16(math.Float32bits(v) >> 16)
			}
			return nil
		}))
		if !narrow {
			p.Memory(param.Values)
		}
	}
}

func TestWeightsStayBFloat16UntilTrainedAndChangeNoBit(t *testing.T) {
	config := llama.Config{Layers: 2, Heads: 6, KeyValueHeads: 2, Width: 96, MLPWidth: 130, Vocab: 300, Context: 128, TiedHead: true}
	for _, kernel := range []string{"", "portable"} {
		runtime := mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Kernel: kernel}))
		var results [2]fixture.File
		for i, narrow := range []bool{false, true} {
			model, tape := initialized(t, config), autograd.NewTape(autograd.TapeOptions{Runtime: runtime})
			toBFloat16(t, model, narrow)
			wantNarrow := func(want int) {
				t.Helper()
				got := 0
				for _, p := range matrices(model) {
					if p.WeightsOn((*compute.Runtime)(runtime).CPU()).DType() == array.BFloat16 {
						got++
					}
				}
				if narrow && got != want {
					t.Errorf("%d matrices are bfloat16, want %d", got, want)
				}
			}
			decoder, got := model.NewDecoder(runtime), fixture.File{}
			got["prompt"] = tensor.New(mt.Must(decoder.Next(t.Context(), []int32{1, 2, 3})))
			got["token"] = tensor.New(mt.Must(decoder.Next(t.Context(), []int32{4})))
			got["logits"] = mt.Must(predict(t, tape, model, someIDs(300, 2, 70)))
			got["value"] = mt.Must(model.Tokens.Weight.Value())
			wantNarrow(15)

			for _, p := range matrices(model)[:14] {
				p.SetFrozen(true)
			}
			opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-5}))
			for _, length := range []int{2, 20, 128} {
				backward(t, tape, model, someIDs(300, 1, length), someIDs(299, 1, length))
				mt.OK(t, opt.Step())
			}
			wantNarrow(14)
			for name, value := range mt.Weights(model) {
				got[name] = value
			}
			results[i] = got
		}
		mt.Close(t, kernel, results[1], results[0], 0)
	}
}
