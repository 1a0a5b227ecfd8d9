package gpt2_test

import (
	"testing"

	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/optim"
)

var tiny = gpt2.Config{Layers: 4, Heads: 4, Width: 128, Vocab: 256, Context: 64}

// BenchmarkStep times forward, backward and the AdamW update.
func BenchmarkStep(b *testing.B) {
	for _, c := range []struct {
		name         string
		config       gpt2.Config
		rows, length int
	}{
		{"tiny_12x64", tiny, 12, 64},
		{"124M_4x64", gpt2.Small(), 4, 64},
		{"124M_1x1024", gpt2.Small(), 1, 1024},
	} {
		b.Run(c.name, func(b *testing.B) {
			model, tape := initialized(b, c.config), newTape()
			opt := mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 1e-4, WeightDecay: 0.01}))
			step := func() {
				ids := randomIDs(uint64(opt.Steps()), c.config.Vocab, c.rows, c.length+1)
				mt.Must(backward(b, tape, model, ids.Slice(1, 0, c.length), ids.Slice(1, 1, c.length+1)))
				mt.OK(b, opt.Step())
			}
			step() // The first one allocates the gradients and the state.
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
			b.ReportMetric(float64(b.N*c.rows*c.length)/b.Elapsed().Seconds(), "tokens/s")
		})
	}
}

// BenchmarkDecode times one token, in sequences of up to 128.
func BenchmarkDecode(b *testing.B) {
	for _, c := range []struct {
		name   string
		config gpt2.Config
	}{{"tiny", tiny}, {"124M", gpt2.Small()}} {
		b.Run(c.name, func(b *testing.B) {
			model := initialized(b, c.config)
			var decoder *gpt2.Decoder
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if i%min(128, c.config.Context) == 0 {
					decoder = model.NewDecoder(nil)
				}
				mt.Must(decoder.Next(b.Context(), []int32{int32(i % c.config.Vocab)}))
			}
		})
	}
}
