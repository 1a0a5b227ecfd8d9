package decoding_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

const vocab, window = 11, 70 // A cache grows at 64.

type decoder[D any] interface {
	Next(context.Context, []int32) ([]float32, error)
	Len() int
	Truncate(int)
	Clone() D
}

type model[D any] interface {
	arch.Model
	NewDecoder(*tensor.Runtime) D
}

type nextBatch[D any] func(context.Context, []D, []int32) ([][]float32, error)

func TestGPT2(t *testing.T) {
	m := mt.Must(gpt2.New(gpt2.Config{Layers: 2, Heads: 2, Width: 16, Vocab: vocab, Context: window}))
	testDecoders(t, m, gpt2.NextBatch, window)
}

func TestLlamaWithAnAdapter(t *testing.T) {
	m := mt.Must(llama.New(llama.Config{Layers: 2, Heads: 4, KeyValueHeads: 2, Width: 16, MLPWidth: 32, Vocab: vocab, Context: window}))
	mt.OK(t, nn.AddLoRA(m, nn.LoRAOptions{Rank: 2}))
	testDecoders(t, m, llama.NextBatch, window)
}

func TestGRU(t *testing.T) {
	testDecoders(t, mt.Must(gru.NewLanguageModel(gru.Config{Layers: 2, Width: 16, Vocab: vocab})), gru.NextBatch, 1<<20)
}

func testDecoders[D decoder[D]](t *testing.T, m model[D], batch nextBatch[D], context int) {
	for _, p := range nn.Parameters(m) { // large enough for every position to matter
		random := nn.NewParam(nn.Normal(0, 0.3), p.Shape()...)
		mt.OK(t, nn.Init(map[string]*nn.Param{p.Name: random}, 1))
		mt.OK(t, p.Set(mt.Must(random.Value())))
	}
	whole := func(ids []int32) *tensor.Tensor {
		return tensor.New(recipetest.NextLogits(t, m, ids[max(len(ids)-context, 0):]))
	}
	t.Run("any calls give the logits of whole passes", func(t *testing.T) {
		proptest.Check(t, func(rt *rapid.T) { anyCalls(t.Context(), rt, m.NewDecoder(nil), batch, whole) })
	})
	t.Run("goroutines clone one", func(t *testing.T) {
		var group sync.WaitGroup
		start := m.NewDecoder(nil)
		mt.Must(start.Next(t.Context(), []int32{1, 2}))
		for id := range int32(4) {
			group.Go(func() {
				got := mt.Must(start.Clone().Next(t.Context(), []int32{id}))
				fixture.Close(t, "the logits", tensor.New(got), whole([]int32{1, 2, id}), 1e-4)
			})
		}
		group.Wait()
	})
	t.Run("bad batches", func(t *testing.T) {
		var none D
		d, other := m.NewDecoder(nil), m.NewDecoder(mt.Must(tensor.NewRuntime(tensor.RuntimeOptions{Threads: 1})))
		for want, decoders := range map[string][]D{"one id for each": {d}, "twice": {d, d}, "nil": {d, none}, "runtime": {d, other}} {
			_, err := batch(t.Context(), decoders, []int32{1, 2})
			mt.WantError(t, err, want)
		}
	})
}

func anyCalls[D decoder[D]](ctx context.Context, t *rapid.T, first D, batch nextBatch[D], whole func([]int32) *tensor.Tensor) {
	decoders, sequences, id := []D{first}, [][]int32{nil}, rapid.Int32Range(0, vocab-1)
	check := func(i int, logits []float32, ids ...int32) {
		sequences[i] = slices.Concat(sequences[i], ids)
		fixture.Close(t, "the logits", tensor.New(logits), whole(sequences[i]), 1e-4)
	}
	for range 10 {
		i := rapid.IntRange(0, len(decoders)-1).Draw(t, "decoder")
		switch call := rapid.SampledFrom([]string{"next", "clone", "truncate", "batch", "failed batch"}).Draw(t, "call"); call {
		case "next":
			n := rapid.SampledFrom([]int{1, 3, 63, 69}).Draw(t, "length")
			ids := rapid.SliceOfN(id, n, n).Draw(t, "ids")
			check(i, mt.Must(decoders[i].Next(ctx, ids)), ids...)
		case "clone":
			decoders, sequences = append(decoders, decoders[i].Clone()), append(sequences, sequences[i])
		case "truncate":
			n := len(sequences[i]) - rapid.IntRange(-1, len(sequences[i])+1).Draw(t, "cut")
			decoders[i].Truncate(n)
			sequences[i] = sequences[i][:max(min(n, len(sequences[i])), 0)]
		default:
			ids := rapid.SliceOfN(id, len(decoders), len(decoders)).Draw(t, "ids")
			if call == "failed batch" {
				ids[i] = vocab
			}
			all, err := batch(ctx, decoders, ids)
			if (err != nil) != (call == "failed batch") {
				t.Fatalf("a %s gives %v", call, err)
			}
			for i, logits := range all {
				check(i, logits, ids[i])
			}
		}
		if decoders[i].Len() != len(sequences[i]) {
			t.Fatalf("the length is %d, want %d", decoders[i].Len(), len(sequences[i]))
		}
	}
}

func TestABatchOfTransformersHasTheBitsOfSingleOnes(t *testing.T) {
	m := mt.Must(llama.New(llama.Config{Layers: 1, Heads: 2, Width: 32, MLPWidth: 48, Vocab: vocab, Context: window}))
	mt.OK(t, nn.Init(m, 1))
	d := m.NewDecoder(nil)
	mt.Must(d.Next(t.Context(), []int32{1, 2}))
	var clones []*llama.Decoder
	ids := []int32{0, 1, 2, 3, 4, 5, 6}
	for range ids {
		clones = append(clones, d.Clone())
	}
	for i, got := range mt.Must(llama.NextBatch(t.Context(), clones, ids)) {
		if want := mt.Must(d.Clone().Next(t.Context(), ids[i:i+1])); !slices.Equal(got, want) {
			t.Errorf("row %d is %v, want %v", i, got, want)
		}
	}
	copied := *d
	_, err := copied.Clone().Next(t.Context(), ids)
	mt.WantError(t, err, "is a copy")
}
