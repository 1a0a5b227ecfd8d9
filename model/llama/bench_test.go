package llama_test

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/core/param"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

func smolLM2() llama.Config {
	return llama.Config{Layers: 30, Heads: 9, KeyValueHeads: 3, Width: 576, MLPWidth: 1536, Vocab: 49152, Context: 8192, TiedHead: true}
}

func BenchmarkStep(b *testing.B) { timeSteps(b, initialized(b, smolLM2())) }

func BenchmarkLoRAStep(b *testing.B) {
	model := initialized(b, smolLM2())
	toBFloat16(b, model, true)
	mt.OK(b, nn.AddLoRA(model, nn.LoRAOptions{Rank: 16}))
	mt.OK(b, nn.Init(model, 1))
	timeSteps(b, model)
}

func timeSteps(b *testing.B, model *llama.Model) {
	tape, ids := newTape(), someIDs(49152, 2, 256)
	opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-4, MaxNorm: 1}))
	step := func() {
		backward(b, tape, model, ids, ids)
		mt.OK(b, opt.Step())
	}
	step() // touches the memory
	for b.Loop() {
		step()
	}
}

// BenchmarkDecode times a token of the first 128, on bfloat16 weights.
func BenchmarkDecode(b *testing.B) {
	model := initialized(b, smolLM2())
	toBFloat16(b, model, true)
	decoder := model.NewDecoder(nil)
	for i := int32(0); b.Loop(); i++ {
		if i%128 == 0 {
			decoder = model.NewDecoder(nil)
		}
		mt.Must(decoder.Next(b.Context(), []int32{i % 128}))
	}
}

func matrices(model *llama.Model) (found []*param.Param) {
	for _, p := range nn.Parameters(model) {
		if len(p.Shape()) == 2 {
			found = append(found, (*param.Param)(p.Param))
		}
	}
	return found
}
