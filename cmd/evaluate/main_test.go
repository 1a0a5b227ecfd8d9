package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/sys/sysmem"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/tokenizer"
)

const text = "Every token counts, the last too." // 33 bytes

func writeFile(t *testing.T, name, contents string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(contents), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// nextLoss is the loss of the token after ids, by a float64 softmax.
func nextLoss(t *testing.T, model arch.Model, ids []int32, target int32) float64 {
	logits, total := recipetest.NextLogits(t, model, ids), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit))
	}
	return math.Log(total) - float64(logits[target])
}

// tokenByToken is the mean loss on a document, from each prefix of each row.
func tokenByToken(t *testing.T, model arch.Model, document string, seq, stride int) float64 {
	ids := []int32{255}
	var sum float64
	for i, target := range []byte(document) {
		sum += nextLoss(t, model, ids[max(0, i-seq+stride)/stride*stride:], int32(target))
		ids = append(ids, int32(target))
	}
	return sum / float64(len(document))
}

func TestEveryTokenCountsOnce(t *testing.T) {
	path := writeFile(t, "a.txt", text)
	for name, r := range recipetest.Kinds() {
		dir, model := recipetest.Run(t, r, 8)
		for _, c := range []struct {
			args                string
			seq, stride, tokens int
		}{
			{"", 8, 8, 33}, {"-batch 2", 8, 8, 33}, {"-seq 5 -batch 3", 5, 5, 33}, {"-seq 1 -batch 1000000000", 1, 1, 33},
			{"-max-tokens 16", 8, 8, 16}, {"-max-tokens 3", 3, 3, 3}, {"-max-tokens 99", 8, 8, 33},
			{"-stride 8", 8, 8, 33}, {"-stride 3", 8, 3, 33}, {"-stride 1 -seq 6 -batch 7", 6, 1, 33}, {"-stride 7 -max-tokens 3", 3, 3, 3},
		} {
			args := append(strings.Fields(c.args), "-ckpt", dir, "-data", path, "-json", "-scratch", t.TempDir())
			got := clitest.JSONLines[report](t, clitest.Run(t, command(), args...).OK(t))[0]
			want := tokenByToken(t, model, text[:c.tokens], c.seq, c.stride)
			if math.Abs(got.Loss-want) > 1e-4 || math.Abs(got.Perplexity/math.Exp(want)-1) > 1e-3 || got.Tokens != int64(c.tokens) || got.Seq != c.seq {
				t.Errorf("%s %s: got %+v, want the loss %v", name, c.args, got, want)
			}
		}
	}
}

func TestModelThatKnowsNothing(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"], 0)
	got := clitest.RunWithInput(t, command(), text, "-ckpt", dir, "-scratch", t.TempDir(), "-data", "-", writeFile(t, "b.txt", "more")).OK(t).Stdout
	if want := fmt.Sprintf("loss %.4f, perplexity 256, over 38 tokens in rows of 8; %.4f bits per byte\n", math.Log(256), 8*38.0/37); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhichBytesCount(t *testing.T) {
	r := recipetest.Kinds()["dense"]
	bytes, _ := recipetest.Run(t, r, 1)
	gpt2, _ := recipetest.Run(t, r.WithTokenizer(tokenizer.GPT2()), 1)
	unknown, _ := recipetest.Run(t, arch.NewRecipe(r.Resize(func(s *arch.Sizes) { s.Vocab = 100 }).Config), 1)
	const mixed = "Ёлка, 日本 and 🙂"
	for _, c := range []struct {
		model, name, contents string
		want                  int
	}{
		{bytes, "a.txt", mixed, len(mixed)},
		{gpt2, "a.txt", mixed, len(mixed)},
		{gpt2, "saved.txt", "\ufeffone\r\ntwo", len("one\ntwo")},
		{gpt2, "marked.txt", "one<|endoftext|>two", 6},
		{gpt2, "two.jsonl", `{"text": "one"} {"text": "three"}`, 8},
		{gpt2, "ids.bin", "\x88\x3c\xe3\x03\x50\xc4", len(" world")}, // Hello, world, end-of-text
		{gpt2, "ends.bin", "\x50\xc4\x50\xc4", 0},
		{unknown, "ids.bin", "\x01\x00\x02\x00", 0},
		{bytes, "chat.jsonl", `{"prompt": "a", "completion": "b"}`, 0},
	} {
		got := clitest.JSONLines[report](t, clitest.Run(t, command(), "-ckpt", c.model, "-data", writeFile(t, c.name, c.contents), "-json").OK(t))[0]
		if got.Bytes != int64(c.want) || (got.BitsPerByte != nil) != (c.want > 0) ||
			c.want > 0 && math.Abs(*got.BitsPerByte*math.Ln2*float64(c.want)-got.Loss*float64(got.Tokens)) > 1e-9 {
			t.Errorf("%s: got %v of %d bytes, want %d", c.name, got, got.Bytes, c.want)
		}
	}
}

func TestTheValidationSplitIsScored(t *testing.T) {
	dir, model := recipetest.Run(t, recipetest.Kinds()["dense"], 8)
	folder := filepath.Dir(writeFile(t, "train.txt", "other words"))
	for _, c := range [][2]string{{"test.txt", "for the test"}, {"valid.txt", text}} {
		if err := os.WriteFile(filepath.Join(folder, c[0]), []byte(c[1]), 0o666); err != nil {
			t.Fatal(err)
		}
		result := clitest.Run(t, command(), "-ckpt", dir, "-data", folder, "-json").OK(t)
		got := clitest.JSONLines[report](t, result)[0]
		if math.Abs(got.Loss-tokenByToken(t, model, c[1], 8, 8)) > 1e-4 || !strings.Contains(result.Stderr, "train.txt (the train split)") {
			t.Errorf("with %s: got %+v, %s", c[0], got, result.Stderr)
		}
	}
}

func TestAnotherTokenizersIDsAreRefused(t *testing.T) {
	r := recipetest.Kinds()["dense"]
	r = r.WithTokenizer(tokenizer.GPT2())
	dir, _ := recipetest.Run(t, r, 0)
	args := []string{"-ckpt", dir, "-max-tokens", "2", "-data", writeFile(t, "chars.bin", strings.Repeat("\x01\x00\x40\x00", 100))}
	clitest.Run(t, command(), args...).Fails(t, cli.StatusFailure, "chars.bin has no id above 64", "-tokenizer gpt2")
	clitest.Run(t, command(), append(args, "-tokenizer", "gpt2")...).OK(t)
}

func TestRefusals(t *testing.T) {
	r := recipetest.Kinds()["dense"]
	dir, _ := recipetest.Run(t, r, 1)
	diverged, _ := recipetest.Run(t, r, float32(math.NaN()))
	r = arch.NewRecipe(r.Resize(func(s *arch.Sizes) { s.Vocab = 100 }).Config)
	unknown, _ := recipetest.Run(t, r, 1)
	path := writeFile(t, "a.txt", text)
	run := func(args ...string) clitest.Result {
		return clitest.Run(t, command(), append(args, "-scratch", t.TempDir())...)
	}

	run("-data", path).Fails(t, cli.StatusUsage, "-ckpt")
	run("-ckpt", dir).Fails(t, cli.StatusUsage, "-data")
	run("-ckpt", dir, "-data", path, "-seq", "9").Fails(t, cli.StatusUsage, "at most 8")
	run("-ckpt", dir, "-data", path, "-seq", "4", "-stride", "5").Fails(t, cli.StatusUsage, "at most 4")
	clitest.Run(t, command(), "-ckpt", dir, "-stride", "5").Fails(t, cli.StatusUsage, "-stride needs -data")
	run("-ckpt", dir, "-data", path+".gone").Fails(t, cli.StatusFailure, "a.txt.gone")
	run("-ckpt", dir, "-data", writeFile(t, "one.bin", "\x01\x00")).Fails(t, cli.StatusFailure, "one.bin")
	run("-ckpt", dir, "-data", writeFile(t, "wide.bin", "\x01\x00\x01\x01\x01\x00")).Fails(t, cli.StatusFailure, "257", "256")
	run("-ckpt", diverged, "-data", path).Fails(t, cli.StatusFailure, "NaN")
	run("-ckpt", unknown, "-data", path).Fails(t, cli.StatusFailure, "token files")
	clitest.RunWithInput(t, command(), text, "-ckpt", unknown, "-data", "-").Fails(t, cli.StatusFailure, "token files")
	run("-ckpt", dir, "-data", path, "-field", "body").Fails(t, cli.StatusUsage, "-field is for records")
	run("-ckpt", unknown, "-data", writeFile(t, "ids.bin", "\x01\x00\x02\x00\x03\x00")).OK(t)
}

func TestActivationsCountAgainstMemory(t *testing.T) {
	if _, err := sysmem.Read(); err != nil {
		t.Skip(err)
	}
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"], 1)
	file, err := modelfile.Open(t.Context(), builtin.Table(), dir, modelfile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if small, huge := checkMemory(nil, file, 1, 8), checkMemory(nil, file, 1<<20, 1<<20); small != nil || !strings.Contains(fmt.Sprint(huge), "lower -seq or -batch") {
		t.Errorf("got %v and %v", small, huge)
	}
}

func TestStandardInputUsesTheModelsTokenizer(t *testing.T) {
	c := recipetest.CopyCarried(t, "added")
	args := []string{"-ckpt", c.Dir, "-json", "-scratch", t.TempDir(), "-data"}
	for _, input := range []string{"-", writeFile(t, "a.txt", c.Text)} {
		got := clitest.JSONLines[report](t, clitest.RunWithInput(t, command(), c.Text, append(args, input)...).OK(t))[0]
		if got.Tokens != c.Tokens || math.Abs(got.Loss-c.Loss) > 1e-5 {
			t.Errorf("%s: got %+v, and transformers %v over %d", input, got, c.Loss, c.Tokens)
		}
	}
	c.MakeForeign(t)
	clitest.RunWithInput(t, command(), c.Text, append(args, "-")...).Fails(t, cli.StatusFailure, "SentencePiece", "token files")
}
