package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

const questionsFile = "testdata/questions.jsonl"

func TestFiguresAreThoseOfTransformers(t *testing.T) {
	var models map[string]map[string]map[string]float64
	if file, err := os.ReadFile("testdata/transformers.json"); err != nil || json.Unmarshal(file, &models) != nil || len(models) == 0 {
		t.Fatal("can't read the figures: ", err)
	}
	t.Chdir("testdata")
	for name, cases := range models {
		dir := recipetest.CopyCarried(t, name).Dir
		for flags, want := range cases {
			for _, batch := range []string{"1", "3", "1000"} {
				args := append(strings.Fields(flags), "-ckpt", dir, "-batch", batch, "-json")
				got := clitest.JSONLines[map[string]any](t, clitest.Run(t, command(), args...).OK(t))[0]
				for key, value := range want {
					if figure, ok := got[key].(float64); !ok || math.Abs(figure-value) > 1e-4 {
						t.Errorf("%s %s -batch %s: %s is %v, want %v", name, flags, batch, key, got[key], value)
					}
				}
			}
		}
	}
}

// endingLoss scores an ending that fits a row, a token at a time.
func endingLoss(t *testing.T, model arch.Model, context, ending string, seq int) (sum float64) {
	var ids []int32
	for _, b := range []byte(context + ending) {
		ids = append(ids, int32(b))
	}
	for i := len(context); i < len(ids); i++ {
		sum += nextLoss(t, model, ids[max(0, len(ids)-1-seq):i], ids[i])
	}
	return sum
}

// The vocabulary is wide so that a pass has several chunks of logits.
func TestEveryKindOfModelChooses(t *testing.T) {
	for name, r := range recipetest.Kinds() {
		dir, model := recipetest.Run(t, r.Resize(func(s *arch.Sizes) { s.Vocab = 4096 }), 8)
		random := rand.New(rand.NewPCG(1, 2))
		word := func(most int) string {
			start := random.IntN(len(text) - most)
			return text[start : start+1+random.IntN(most)]
		}
		const count = 24
		var file []byte
		var right, rightNorm, loss, tokens float64
		for range count {
			context, n := word(12), 1+random.IntN(5)
			var endings []string
			var sums, means []float64
			for len(endings) < n {
				if ending := word(7); !slices.Contains(endings, ending) {
					sum := endingLoss(t, model, context, " "+ending, r.Config.RowLimit().Longest)
					endings, sums, means = append(endings, ending), append(sums, sum), append(means, sum/float64(1+len(ending)))
				}
			}
			label := random.IntN(n)
			if sums[label] == slices.Min(sums) {
				right++
			}
			if means[label] == slices.Min(means) {
				rightNorm++
			}
			loss, tokens = loss+sums[label], tokens+float64(1+len(endings[label]))
			record, _ := json.Marshal(map[string]any{"ctx": context, "endings": endings, "label": label})
			file = append(file, record...)
		}
		result := clitest.RunWithInput(t, command(), string(file), "-ckpt", dir, "-tokenizer", "bytes", "-choices", "-", "-json").OK(t)
		got := clitest.JSONLines[choicesReport](t, result)[0]
		if got.Accuracy != right/count || got.AccuracyNorm != rightNorm/count || math.Abs(got.Loss-loss/tokens) > 1e-4 || (got.Cut == 0) != (name == "gru") {
			t.Errorf("%s: got %#v, want %v, %v and the loss %v", name, got, right/count, rightNorm/count, loss/tokens)
		}
	}
}

func TestTheFirstOfEqualEndingsWinsAndLossesAreReported(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"], 0)
	path := writeFile(t, "a.jsonl", `{"ctx": "too long for a row", "endings": ["a", "b"], "label": 0} {"ctx": "a", "endings": ["a", "b"]}`)
	got := clitest.Run(t, command(), "-ckpt", dir, "-choices", path).OK(t)
	if got.Stdout != "accuracy 1.0000, and 1.0000 by mean loss a token, over 1 questions; loss 5.5452 on the right endings\n" ||
		!strings.Contains(got.Stderr, "a.jsonl that have no label") || !strings.Contains(got.Stderr, "1 of 1 questions don't fit rows of 8") {
		t.Errorf("got %q and %q", got.Stdout, got.Stderr)
	}
}

func TestRefusalsOfChoices(t *testing.T) {
	r := recipetest.Kinds()["dense"]
	dir, _ := recipetest.Run(t, r, 1)
	diverged, _ := recipetest.Run(t, r, float32(math.NaN()))
	ascii, _ := recipetest.Run(t, arch.NewRecipe(r.Resize(func(s *arch.Sizes) { s.Vocab = 128 }).Config), 1)
	run := func(model, file string, args ...string) clitest.Result {
		return clitest.Run(t, command(), append(args, "-ckpt", model, "-choices", file)...)
	}
	for _, flag := range []string{"-data a", "-stride 1", "-max-tokens 1", "-field a", "-train-on all", "-data-format text", "-seq 9"} {
		run(dir, questionsFile, strings.Fields(flag)...).Fails(t, cli.StatusUsage, strings.Fields(flag)[0])
	}
	run(dir, "testdata/text.txt").Fails(t, cli.StatusFailure, "text.txt", "records of ctx")
	run(diverged, questionsFile).Fails(t, cli.StatusFailure, "NaN")
	run(ascii, questionsFile).Fails(t, cli.StatusFailure, "-tokenizer")
	run(ascii, questionsFile, "-tokenizer", "bytes").Fails(t, cli.StatusFailure, "questions.jsonl", "vocabulary is 128")
}
