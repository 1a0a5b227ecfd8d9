package checkpoint_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/backend/backendtest"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

type growing interface {
	arch.Model
	GrowVocab(from, to int) error
}

func small(isLlama, tied bool, vocab int) growing {
	if isLlama {
		return mt.Must(llama.New(llama.Config{Layers: 1, Heads: 1, Width: 4, MLPWidth: 4, Vocab: vocab, Context: 8, TiedHead: tied}))
	}
	return mt.Must(gpt2.New(gpt2.Config{Layers: 1, Heads: 1, Width: 4, Vocab: vocab, Context: 8, UntiedHead: !tied}))
}

func TestNewTokensStartAsTheMeanOfTheOld(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		isLlama, tied := rapid.Bool().Draw(r, "llama"), rapid.Bool().Draw(r, "tied")
		from := rapid.IntRange(5, 9).Draw(r, "tokens")
		rows, to := from+rapid.IntRange(0, 3).Draw(r, "padding"), from+rapid.IntRange(0, 5).Draw(r, "added")
		model := small(isLlama, tied, rows)
		mt.OK(r, nn.Init(model, 1))
		want := mt.Weights(model)
		for name, old := range want {
			if name != "wte.weight" && name != "embed_tokens.weight" && name != "lm_head.weight" {
				continue
			}
			values := append(tensor.Values[float64](old), make([]float64, 4*max(to-rows, 0))...)
			for i := 4 * from; i < 4*to; i++ {
				values[i] = 0
				for row := range from {
					values[i] += old.At(row, i%4) / float64(from)
				}
			}
			want[name] = tensor.New(values, -1, 4)
		}
		mt.OK(r, model.GrowVocab(from, to))
		mt.Close(r, "grown", mt.Weights(model), want, 1e-8)

		// Its save fits a model that was made at that size, or that grew before it had weights.
		var file bytes.Buffer
		empty := small(isLlama, tied, rows)
		mt.OK(r, errors.Join(nn.Save(&file, model), empty.GrowVocab(from, to)))
		for _, other := range []growing{empty, small(isLlama, tied, max(rows, to))} {
			mt.OK(r, nn.Load(bytes.NewReader(file.Bytes()), other))
		}
	})
}

func step(t *testing.T, model checkpoint.Model, opt *optim.Optimizer, runtime *tensor.Runtime, ids []int32) error {
	tape, n := autograd.NewTape(autograd.TapeOptions{Runtime: runtime}), len(ids)-1
	mt.Must(tape.Backward(t.Context(), func() *autograd.Var {
		return model.Loss(tape.Input(tensor.New(ids[:n], 1, n)), tape.Input(tensor.New(ids[1:], 1, n)))
	}))
	return opt.Step()
}

func TestAGrownModelLearnsItsTokensAndIsExported(t *testing.T) {
	for _, name := range []string{"chat", "added"} { // a Llama with tokenizer.json, and a GPT-2 with the older files
		stored := mt.Must(checkpoint.Open(t.Context(), recipetest.CopyCarried(t, name).Dir, checkpoint.Options{}))
		model, old := mt.Must(stored.NewModel()).(growing), mt.Must(stored.Tokenizer())
		tok := mt.Must(mt.Must(old.WithSpecialTokens("<tool>")).WithTokens("gradus"))
		check(t, errors.Join(stored.Load(t.Context(), model), stored.Close(), model.GrowVocab(old.VocabSize(), tok.VocabSize())))
		ids, opt := tok.Encode("<tool>gradus"), mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.03}))
		for range 30 {
			check(t, step(t, model, opt, nil, ids))
		}
		out := t.TempDir()
		check(t, checkpoint.Export(t.Context(), out, model, checkpoint.ExportOptions{Tokenizer: tok}))

		stored = mt.Must(checkpoint.Open(t.Context(), out, checkpoint.Options{}))
		back, backTok := mt.Must(stored.NewModel()).(growing), mt.Must(stored.Tokenizer())
		check(t, errors.Join(stored.Load(t.Context(), back), stored.Close()))
		mt.Close(t, name, mt.Weights(back), mt.Weights(model), 0)
		logits := recipetest.NextLogits(t, back, ids[:1])
		if backTok.Name() != tok.Name() || !slices.Equal(backTok.EndIDs(), old.EndIDs()) || logits[old.VocabSize()+1] != slices.Max(logits) {
			t.Errorf("%s: it has %s, the ends %v and the logits %v", name, backTok.Name(), backTok.EndIDs(), logits[old.VocabSize():])
		}
	}
}

func TestGrowingOnEveryBackEnd(t *testing.T) {
	var first fixture.File
	for _, c := range mt.Must(backendtest.All(cpu.Options{})) {
		model, runtime := small(true, true, 5), (*tensor.Runtime)(c.Runtime)
		check(t, nn.Init(model, 1))
		opt := mt.Must(optim.NewSGD(model, optim.SGDOptions{Rate: 0.1, Runtime: runtime}))
		check(t, errors.Join(step(t, model, opt, runtime, []int32{1, 2}), model.GrowVocab(5, 6)))
		mt.WantError(t, step(t, model, opt, runtime, []int32{1, 5}), "make a new optimizer")
		if first == nil {
			first = mt.Weights(model)
		}
		mt.Close(t, c.Name, mt.Weights(model), first, 1e-5)
	}
}

func TestGrowVocabRefusals(t *testing.T) {
	model := small(false, false, 5).(*gpt2.Model)
	check(t, nn.Init(model, 1))
	mt.WantError(t, model.GrowVocab(6, 7), "from 6 tokens to 7")
	mt.WantError(t, model.GrowVocab(5, 4), "tokenizer's size")
	mt.WantError(t, model.GrowVocab(5, 1<<30), "must be from")
	head := model.Head
	model.Head = nn.NewLinear(4, 2)
	mt.WantError(t, model.GrowVocab(5, 6), "[2 4], not 5 rows")
	model.Head = head
	placement := mt.Must(device.Place(model, device.PlaceOptions{}))
	mt.WantError(t, model.GrowVocab(5, 6), "before device.Place")
	check(t, placement.Close())
	if model.Config().Vocab != 5 || model.Tokens.Weight.Shape()[0] != 5 {
		t.Error("a refusal changed the model")
	}
	nn.Freeze(model.Tokens)
	if err := model.GrowVocab(5, 6); err != nil || model.Tokens.Weight.Trainable() || !model.Head.Weight.Trainable() {
		t.Errorf("what was frozen has changed: %v", err)
	}
}
