package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestAnAnswerContinuesTheTemplatesPrompt(t *testing.T) {
	c := recipetest.CopyCarried(t, "added")
	c.Write(t, "chat_template.jinja", "{{ bos_token }}{% for m in messages %}{{ m.content }}<|endoftext|>{% endfor %}")
	got := generate(t, "-ckpt", c.Dir, "-chat", "-system", "a", "-prompt", "b", "-n", "4", "-temperature", "0")
	want := generate(t, "-ckpt", c.Dir, "-prompt", "a<|endoftext|>b<|endoftext|>", "-n", "4", "-temperature", "0")
	if !slices.Equal(got.IDs, want.IDs) || got.PromptTokens != want.PromptTokens {
		t.Errorf("got %+v, want %+v", got, want)
	}
	clitest.Run(t, command(), "-ckpt", c.Dir, "-system", "a").Fails(t, cli.StatusUsage, "-chat")
}

func TestEachLineIsATurnThatSeesTheEarlierOnes(t *testing.T) {
	r := recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 200 })
	dir, _ := recipetest.Run(t, r, 8)
	flags := []string{"-ckpt", dir, "-n", "3", "-temperature", "0", "-ignore-eot"}
	turns := clitest.JSONLines[report](t, clitest.RunWithInput(t, command(), "\ufeffone\r\n\r\ntwo", append(flags, "-chat", "-json")...).OK(t))
	if len(turns) != 2 {
		t.Fatalf("got %+v", turns)
	}
	history := "User: one\n\nAssistant: " + turns[0].Text + "<|endoftext|>"
	for i, prompt := range []string{"User: one\n\nAssistant:", history + "User: two\n\nAssistant:"} {
		if want := generate(t, append(flags, "-prompt", prompt)...); !slices.Equal(turns[i].IDs, want.IDs) || turns[i].PromptTokens != want.PromptTokens {
			t.Errorf("turn %d is %+v, want %+v", i, turns[i], want)
		}
	}
}

func TestAFullContextDropsTheOldestTurns(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 64 }), 1)
	r := clitest.RunWithInput(t, command(), strings.Repeat("hello\n", 6), "-ckpt", dir, "-chat", "-n", "2", "-temperature", "0", "-json").OK(t)
	turns := clitest.JSONLines[report](t, r)
	if len(turns) != 6 || !strings.Contains(r.Stderr, "oldest turns") || turns[5].PromptTokens > 62 || turns[5].PromptTokens <= turns[0].PromptTokens {
		t.Errorf("got %+v\n%s", turns, r.Stderr)
	}
	clitest.Run(t, command(), "-ckpt", dir, "-chat", "-prompt", strings.Repeat("a", 64)).Fails(t, cli.StatusFailure, "at most 64", "shorten")
}

func TestEachTurnHasItsOwnDrawsInAFullContext(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 48 }), 1)
	r := clitest.RunWithInput(t, command(), strings.Repeat("hello\n", 4), "-ckpt", dir, "-chat", "-n", "8", "-temperature", "9", "-json").OK(t)
	turns := clitest.JSONLines[report](t, r)
	if turns[2].PromptTokens != turns[3].PromptTokens || slices.Equal(turns[2].IDs, turns[3].IDs) {
		t.Errorf("got %+v", turns)
	}
}

func TestMessagesFromFilesAsPeopleSaveThem(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 200 }), 1)
	lengths := func(input string, more ...string) (tokens []int) {
		flags := append([]string{"-ckpt", dir, "-chat", "-n", "0", "-json"}, more...)
		for _, turn := range clitest.JSONLines[report](t, clitest.RunWithInput(t, command(), input, flags...).OK(t)) {
			tokens = append(tokens, turn.PromptTokens)
		}
		return tokens
	}
	want := lengths("a\nb\n")
	for _, input := range []string{"a\rb\r", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		if got := lengths(input); len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%q gave prompts of %v tokens, want %v", input, got, want)
		}
	}
	if got := lengths("a\r\n", "-prompt-file", "-"); !slices.Equal(got, want[:1]) {
		t.Errorf("a file gave a prompt of %v tokens, want %v", got, want[0])
	}
}

func TestALongMessageIsRefusedAndTheChatGoesOn(t *testing.T) {
	dir, _ := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 100 }), 8)
	flags := []string{"-ckpt", dir, "-chat", "-n", "3", "-json"}
	want := clitest.JSONLines[report](t, clitest.RunWithInput(t, command(), "one\ntwo\n", flags...).OK(t))
	for _, length := range []int{100, 3 * maxPrompt} {
		r := clitest.RunWithInput(t, command(), "one\n"+strings.Repeat("a", length)+"\ntwo", flags...).OK(t)
		got := clitest.JSONLines[report](t, r)
		if len(got) != 3 || got[1].Reason != "too_long" || !strings.Contains(r.Stderr, "shorten it") ||
			!slices.Equal(got[2].IDs, want[1].IDs) || got[2].PromptTokens != want[1].PromptTokens {
			t.Errorf("got %+v, want %+v\n%s", got, want, r.Stderr)
		}
	}
	clitest.Run(t, command(), append(flags, "-system", strings.Repeat("a", 100))...).Fails(t, cli.StatusFailure, "-system", "too long")
}
