package generator_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/checkpoint"
	"github.com/gradus-ml/gradus/generator"
	"github.com/gradus-ml/gradus/internal/arch"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/tokenizer"
)

// join returns each sample as one piece.
func join(pieces iter.Seq2[generator.Piece, error]) (samples []generator.Piece, _ error) {
	for piece, err := range pieces {
		if err != nil {
			return samples, err
		}
		for len(samples) <= piece.Sample {
			samples = append(samples, generator.Piece{})
		}
		piece.Text = samples[piece.Sample].Text + piece.Text
		samples[piece.Sample] = piece
	}
	return samples, nil
}

func onBytes(t *testing.T, context int) *generator.Generator {
	_, model := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = context }), 8)
	return mt.Must(generator.New(model, tokenizer.Bytes(), nil))
}

func TestGreedyEqualsTransformers(t *testing.T) {
	for name, reason := range map[string]string{"chat": "end_of_text", "added": "length"} {
		c := recipetest.CopyCarried(t, name)
		g := mt.Must(generator.Load(t.Context(), c.Dir, nil))
		got := mt.Must(join(g.Text(t.Context(), c.Prompt, generator.Options{MaxTokens: 8, Temperature: new(0.0)})))
		if len(got) != 1 || !slices.Equal(got[0].IDs, c.Greedy) || got[0].Reason != reason {
			t.Errorf("%s: got %+v, want %v", name, got, c.Greedy)
		}
	}
}

func TestATokenizerCarriesTheModelsSettings(t *testing.T) {
	c := recipetest.CopyCarried(t, "chat")
	ids := func(settings string, o generator.Options) []int32 {
		c.Write(t, "generation_config.json", settings)
		model, tok, err := checkpoint.LoadLlama(t.Context(), c.Dir, checkpoint.Options{})
		mt.OK(t, err)
		o.MaxTokens, o.IgnoreEnd = 25, true
		return mt.Must(join(mt.Must(generator.New(model, tok, nil)).Text(t.Context(), "a", o)))[0].IDs
	}
	for settings, same := range map[string]generator.Options{
		`{"do_sample": false}`:                             {Temperature: new(0.0)},
		`{"do_sample": false, "repetition_penalty": 0.01}`: {Temperature: new(0.0), RepetitionPenalty: new(0.01)},
		`{"temperature": 3, "top_k": 5, "top_p": 0.7}`:     {Temperature: new(3.0), TopK: new(5), TopP: new(0.7)},
		`{"min_p": 0.9}`:                                   {MinP: new(0.9)},
	} {
		if got := ids(settings, generator.Options{}); !slices.Equal(got, ids("{}", same)) || slices.Equal(got, ids("{}", generator.Options{})) {
			t.Errorf("%s is not %+v", settings, same)
		}
	}
}

func TestThePenaltyCountsThePromptAndEachSamplesOwnTokens(t *testing.T) {
	const prompt = "abcdefghijklmnop"
	_, model := recipetest.Run(t, recipetest.Kinds()["gru"], 8)
	options := generator.Options{MaxTokens: 30, IgnoreEnd: true, Samples: 3, TopK: new(2), RepetitionPenalty: new(1e9)}
	for _, sample := range mt.Must(join(mt.Must(generator.New(model, tokenizer.Bytes(), nil)).Text(t.Context(), prompt, options))) {
		seen := []int32(prompt)
		for _, id := range sample.IDs {
			logits := recipetest.NextLogits(t, model, seen)
			for _, id := range seen {
				logits[id] = -1e9
			}
			if second := slices.Sorted(slices.Values(logits))[len(logits)-2]; logits[id] < second-1e-4 {
				t.Fatalf("sample %d has %d after %v", sample.Sample, id, seen)
			}
			seen = append(seen, id)
		}
	}
}

func TestGoroutinesShareAModelOfEveryKind(t *testing.T) {
	for name, r := range recipetest.Kinds() {
		dir, model := recipetest.Run(t, r, 8)
		built, loaded := mt.Must(generator.New(model, tokenizer.Bytes(), nil)), mt.Must(generator.Load(t.Context(), dir, nil))
		var group sync.WaitGroup
		for seed := range uint64(4) {
			options := generator.Options{MaxTokens: 12, Seed: seed, Samples: 2, IgnoreEnd: true}
			want := mt.Must(join(built.Text(t.Context(), "ab", options)))
			group.Go(func() {
				if got := mt.Must(join(loaded.Text(t.Context(), "ab", options))); len(got) != 2 || !reflect.DeepEqual(got, want) {
					t.Errorf("%s: got %+v, want %+v", name, got, want)
				}
			})
		}
		group.Wait()
	}
}

func TestAChatKeepsTheSystemMessageAndTheQuestionPastTheContext(t *testing.T) {
	_, model := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 50 }), 8)
	g := mt.Must(generator.New(model, tokenizer.Bytes(), nil))
	messages := []generator.Message{{Role: "system", Content: "S"}, {Role: "user", Content: "an old question"}, {Role: "assistant", Content: "an old answer"}, {Role: "user", Content: "Q"}}
	got := mt.Must(join(g.Chat(t.Context(), messages, generator.Options{MaxTokens: 60, IgnoreEnd: true, Temperature: new(0.0)})))[0]
	kept, answer := []int32("System: S\n\nUser: Q\n\nAssistant:"), []int32(nil)
	for _, id := range got.IDs {
		if free := 50 - len(kept); len(answer) > free {
			answer = answer[len(answer)-free/2:]
		}
		if logits := recipetest.NextLogits(t, model, slices.Concat(kept, answer)); logits[id] < slices.Max(logits)-1e-4 {
			t.Fatalf("got %d after %v", id, answer)
		}
		answer = append(answer, id)
	}
	if len(got.IDs) != 60 {
		t.Errorf("got %+v", got)
	}
}

func TestStopAndCancel(t *testing.T) {
	g, options := onBytes(t, 8), generator.Options{IgnoreEnd: true, Temperature: new(100.0)}
	text := []rune(mt.Must(join(g.Text(t.Context(), "", options)))[0].Text)
	at := slices.IndexFunc(text[5:], func(r rune) bool { return r < 128 }) + 5
	options.Stop = []string{string(text[at])}
	before, _, _ := strings.Cut(string(text), options.Stop[0])
	if got := mt.Must(join(g.Text(t.Context(), "", options)))[0]; got.Text != before || got.Reason != "stop" {
		t.Errorf("got %+v, want %q", got, before)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, last = range g.Text(ctx, "", generator.Options{MaxTokens: 1 << 30, IgnoreEnd: true}) {
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("got %v", last)
	}
}

func TestRefusals(t *testing.T) {
	g := onBytes(t, 40)
	for want, options := range map[string]generator.Options{
		"temperature": {Temperature: new(-1.0)}, "top-p": {TopP: new(0.0)}, "min-p": {MinP: new(2.0)}, "penalty": {RepetitionPenalty: new(0.0)},
		"the same": {Samples: 2, Temperature: new(0.0)}, "stop string": {Stop: []string{""}}, "0 or more": {MaxTokens: -1},
	} {
		_, err := join(g.Text(t.Context(), "a", options))
		mt.WantError(t, err, want)
	}
	for want, messages := range map[string][]generator.Message{
		"nothing to answer": nil, `"User"`: {{Role: "User", Content: "a"}}, "end the messages": {{Role: "user", Content: "a"}, {Role: "assistant", Content: "b"}},
		"shorten": {{Role: "user", Content: strings.Repeat("a", 40)}},
	} {
		_, err := join(g.Chat(t.Context(), messages, generator.Options{}))
		if mt.WantError(t, err, want); errors.Is(err, generator.ErrTooLong) != (want == "shorten") {
			t.Errorf("got %v", err)
		}
	}
	_, model := recipetest.Run(t, recipetest.Kinds()["dense"], 1)
	for want, tok := range map[string]*tokenizer.Tokenizer{"is nil": nil, "50257 tokens": tokenizer.GPT2()} {
		_, err := generator.New(model, tok, nil)
		mt.WantError(t, err, want)
	}
	_, err := generator.New(nil, tokenizer.Bytes(), nil)
	mt.WantError(t, err, "this is nil")
}
