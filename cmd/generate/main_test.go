package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
	"github.com/gradus-ml/gradus/internal/text/sampling"
)

func generate(t *testing.T, args ...string) report {
	t.Helper()
	lines := clitest.JSONLines[report](t, clitest.Run(t, command(), append(args, "-json")...).OK(t))
	if len(lines) != 1 {
		t.Fatalf("got %d lines", len(lines))
	}
	return lines[0]
}

func denseRun(t *testing.T) string {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"], 1)
	return dir
}

func TestGreedyAgreesWithWholePassesPastTheContext(t *testing.T) {
	for name, r := range recipetest.Kinds() {
		dir, model := recipetest.Run(t, r, 8)
		got := generate(t, "-ckpt", dir, "-prompt", "abc", "-n", "20", "-temperature", "0", "-ignore-eot")
		if got.Tokens != 20 || len(got.IDs) != 20 || got.PromptTokens != 3 || got.Reason != "length" {
			t.Fatalf("%s: got %+v", name, got)
		}
		seen := []int32{'a', 'b', 'c'}
		for i, id := range got.IDs {
			if context := r.Sizes().Context; name != "gru" && len(seen) > context {
				seen = seen[len(seen)-context/2:]
			}
			if logits := recipetest.NextLogits(t, model, seen); logits[id] < slices.Max(logits)-1e-4 {
				t.Fatalf("%s: token %d has the logit %v, and the best is %v", name, i, logits[id], slices.Max(logits))
			}
			seen = append(seen, id)
		}
	}
}

func TestSeedAndStop(t *testing.T) {
	dir := denseRun(t)
	with := func(args ...string) report {
		return generate(t, append(args, "-ckpt", dir, "-n", "40", "-ignore-eot")...)
	}
	first := with("-threads", "1")
	if !slices.Equal(first.IDs, with("-threads", "3").IDs) || slices.Equal(first.IDs, with("-seed", "2").IDs) {
		t.Error("the text must depend on the seed, and not on the threads")
	}
	letter := strings.IndexFunc(first.Text, func(r rune) bool { return r >= 'a' && r <= 'z' })
	if got := with("-stop", "never", "-stop", first.Text[letter:letter+1]); got.Text != first.Text[:letter] || got.Reason != "stop" {
		t.Errorf("got %+v, want %q", got, first.Text[:letter])
	}
	greedy := with("-temperature", "0").IDs
	if !slices.Equal(with("-top-k", "1").IDs, greedy) || !slices.Equal(with("-top-p", "1e-6").IDs, greedy) {
		t.Error("the narrowest sampling is not greedy")
	}
}

func TestSamplesComeInOrderAndTheFirstIsTheSingleOne(t *testing.T) {
	for name, r := range recipetest.Kinds() {
		dir, _ := recipetest.Run(t, r, 1)
		args := []string{"-ckpt", dir, "-prompt", "abc", "-n", "40"}
		for _, letter := range "abcdefghijklmnop" { // so that samples end at different times
			args = append(args, "-stop", string(letter))
		}
		all := clitest.JSONLines[report](t, clitest.Run(t, command(), append(args, "-samples", "35", "-json")...).OK(t))
		if len(all) != 35 || !slices.Equal(all[0].IDs, generate(t, args...).IDs) || slices.Equal(all[0].IDs, all[32].IDs) {
			t.Fatalf("%s: got %+v", name, all)
		}
		want, lengths := "", map[int]bool{}
		for i, sample := range all[:6] {
			want += strings.TrimSuffix(fmt.Sprintf("--- sample %d\n%s", i+1, sampling.Printable(sample.Text)), "\n") + "\n"
			lengths[sample.Tokens] = true
		}
		if got := clitest.Run(t, command(), append(args, "-samples", "6")...).OK(t).Stdout; got != want || len(lengths) < 2 {
			t.Errorf("%s: got %q, want %q, of %d lengths", name, got, want, len(lengths))
		}
	}
}

func TestRandomBytesAreSafeToShow(t *testing.T) {
	text := clitest.Run(t, command(), "-ckpt", denseRun(t), "-n", "300", "-ignore-eot").OK(t).Stdout
	control := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if !utf8.ValidString(text) || strings.ContainsFunc(text, control) || !strings.Contains(text, `\x1`) || !strings.HasSuffix(text, "\n") {
		t.Errorf("got %q", text)
	}
}

func TestPromptFromInput(t *testing.T) {
	args := []string{"-ckpt", denseRun(t), "-n", "5", "-json"}
	r := clitest.RunWithInput(t, command(), "\uFEFFone\r\ntwo three", append(args, "-prompt-file", "-")...).OK(t)
	got, want := clitest.JSONLines[report](t, r)[0], generate(t, append(args, "-prompt", "one\ntwo three")...)
	if got.PromptTokens != 13 || !slices.Equal(got.IDs, want.IDs) || !strings.Contains(r.Stderr, "only the last 4") {
		t.Errorf("got %+v and %q, want %+v", got, r.Stderr, want)
	}
	args = append(args, "-prompt-file", "-")
	clitest.RunWithInput(t, command(), "caf\xe9", args...).Fails(t, cli.StatusFailure, "not UTF-8")
	clitest.RunWithInput(t, command(), "a\x00b\x00", args...).Fails(t, cli.StatusFailure, "UTF-16 without")
	clitest.RunWithInput(t, command(), strings.Repeat("a", maxPrompt+1), args...).Fails(t, cli.StatusFailure, "1 MiB")
}

func TestClosedPipeEndsAnEndlessText(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	args := []string{"-ckpt", denseRun(t), "-n", "1000000000", "-ignore-eot"}
	if status := command().Run(t.Context(), cli.Streams{Stdout: w, Stderr: io.Discard}, args); status != 141 {
		t.Errorf("status %d", status)
	}
}

func TestRefusals(t *testing.T) {
	dir := denseRun(t)
	for args, want := range map[string]string{
		"-top-p 0": "-top-p", "-top-p 2": "-top-p", "-temperature -1": "-temperature", "-n -1": "-n", "-stop=": "-stop",
		"-prompt a -prompt-file b": "not both", "-prompt two words": "in quotes", "-ckpt=": "-ckpt",
		"-min-p 2": "-min-p", "-repetition-penalty 0": "-repetition-penalty", "-samples 0": "-samples", "-samples 2 -chat": "needs -prompt",
		"-samples 2 -temperature 0": "are the same", "-min-p 0.1 -temperature 0": "no effect",
	} {
		clitest.Run(t, command(), append([]string{"-ckpt", dir}, strings.Fields(args)...)...).Fails(t, cli.StatusUsage, want)
	}
	small := recipetest.Kinds()["dense"]
	small = arch.NewRecipe(small.Resize(func(s *arch.Sizes) { s.Vocab = 100 }).Config)
	unknown, _ := recipetest.Run(t, small, 1)
	clitest.Run(t, command(), "-ckpt", unknown).Fails(t, cli.StatusFailure, "vocabulary of 100", "-tokenizer")
	clitest.Run(t, command(), "-ckpt", unknown, "-tokenizer", "bytes", "-prompt", "z").Fails(t, cli.StatusFailure, "id 122")

	diverged, _ := recipetest.Run(t, recipetest.Kinds()["dense"], float32(math.NaN()))
	clitest.Run(t, command(), "-ckpt", diverged).Fails(t, cli.StatusFailure, "not finite")

	path := filepath.Join(dir, "save-0001-step-0", "model.safetensors")
	weights, _ := os.ReadFile(path)
	weights[len(weights)-1] ^= 1
	if err := os.WriteFile(path, weights, 0o666); err != nil {
		t.Fatal(err)
	}
	clitest.Run(t, command(), "-ckpt", dir).Fails(t, cli.StatusFailure, "is damaged")
}
