package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestGreedyEqualsTransformersWithTheModelsTokenizer(t *testing.T) {
	for name, reason := range map[string]string{"chat": "end_of_text", "added": "length"} {
		c := recipetest.CopyCarried(t, name)
		got := generate(t, "-ckpt", c.Dir, "-prompt", c.Prompt, "-n", "8", "-temperature", "0")
		if !slices.Equal(got.IDs, c.Greedy) || got.PromptTokens != len(c.PromptIDs) || string(got.Reason) != reason {
			t.Errorf("%s: got %+v, want %v", name, got, c.Greedy)
		}
	}
}

func TestEndTokensShowByTheirSpelling(t *testing.T) {
	c := recipetest.CopyCarried(t, "chat")
	got := generate(t, "-ckpt", c.Dir, "-n", "1500", "-temperature", "1000", "-top-k", "0", "-top-p", "1", "-ignore-eot")
	ends := len(slices.DeleteFunc(slices.Clone(got.IDs), func(id int32) bool { return id != 1 }))
	if got.Tokens != 1500 || ends == 0 || strings.Count(got.Text, "<|end_of_text|>") != ends {
		t.Errorf("%d tokens, with %d ends: %q", got.Tokens, ends, got.Text)
	}
}

func TestGenerationSettingsAreTheDefaults(t *testing.T) {
	c, plain := recipetest.CopyCarried(t, "added"), recipetest.CopyCarried(t, "added")
	ids := func(dir, flags string) []int32 {
		return generate(t, append(strings.Fields(flags), "-ckpt", dir, "-n", "30", "-ignore-eot")...).IDs
	}
	const own = `{"do_sample": true, "temperature": 3, "top_k": 5, "top_p": 0.7}`
	for _, test := range []struct{ settings, flags, same string }{
		{`{}`, "", ""},
		{own, "", "-temperature 3 -top-k 5 -top-p 0.7"},
		{own, "-top-k 0", "-temperature 3 -top-p 0.7"},
		{own, "-temperature 1 -top-p 1", "-top-k 5"},
		{"\ufeff{\r\n\"top_k\": 2, \"top_p\": null}\r\n", "", "-top-k 2"},
		{`{"do_sample": false}`, "", "-temperature 0"},
		{`{"do_sample": false}`, "-seed 2", "-seed 2"},
		{`{"do_sample": false}`, "-min-p 0.9", "-min-p 0.9"},
		{`{"min_p": 0.9, "repetition_penalty": 0}`, "-repetition-penalty 1", "-min-p 0.9"},
		{`{"repetition_penalty": 0.01, "top_p": 7}`, "-temperature 0", "-temperature 0 -repetition-penalty 0.01"},
		{`{"temperature": -1}`, "-temperature 0", "-temperature 0"},
	} {
		c.Write(t, "generation_config.json", test.settings)
		if got := ids(c.Dir, test.flags); !slices.Equal(got, ids(plain.Dir, test.same)) || test.same != "" && slices.Equal(got, ids(plain.Dir, "")) {
			t.Errorf("%s with %q is not %q", test.settings, test.flags, test.same)
		}
	}
	clitest.Run(t, command(), "-ckpt", c.Dir).Fails(t, cli.StatusFailure, "generation_config.json", "temperature is -1")
}

func TestTokenizerFlag(t *testing.T) {
	c, foreign := recipetest.CopyCarried(t, "added"), recipetest.CopyCarried(t, "added")
	foreign.MakeForeign(t)
	clitest.Run(t, command(), "-ckpt", foreign.Dir).Fails(t, cli.StatusFailure, "SentencePiece", "-tokenizer")
	if got := generate(t, "-ckpt", foreign.Dir, "-tokenizer", c.Dir, "-prompt", c.Prompt, "-n", "8", "-temperature", "0"); !slices.Equal(got.IDs, c.Greedy) {
		t.Errorf("got %v, want %v", got.IDs, c.Greedy)
	}
	clitest.Run(t, command(), "-ckpt", denseRun(t), "-tokenizer", c.Dir).Fails(t, cli.StatusFailure, "271 tokens", "only 256", "name another")
	clitest.Run(t, command(), "-ckpt", c.Dir, "-tokenizer", "").Fails(t, cli.StatusUsage, "empty")
}
