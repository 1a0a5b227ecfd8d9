package main

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestOnlyAnswersAreScoredAndExamplesDontSeeEachOther(t *testing.T) {
	dir, model := recipetest.Run(t, recipetest.Kinds()["dense"].Resize(func(s *arch.Sizes) { s.Context = 64 }), 8)
	path := writeFile(t, "chats.jsonl", `{"instruction": "a", "output": "bc"}`+"\n"+`{"instruction": "de", "output": "f"}`)
	var sum, count float64
	for prompt, answer := range map[string]string{"User: a\n\nAssistant:": " bc\xff", "User: de\n\nAssistant:": " f\xff"} {
		var ids []int32
		for i, b := range []byte(prompt + answer) {
			if i >= len(prompt) {
				sum, count = sum+nextLoss(t, model, ids, int32(b)), count+1
			}
			ids = append(ids, int32(b))
		}
	}
	got := clitest.JSONLines[report](t, clitest.Run(t, command(), "-ckpt", dir, "-data", path, "-json").OK(t))[0]
	if got.Tokens != int64(count) || math.Abs(got.Loss-sum/count) > 1e-5 {
		t.Errorf("got %+v, want %v over %v", got, sum/count, count)
	}
	clitest.Run(t, command(), "-ckpt", dir, "-data", path, "-max-tokens", "3").Fails(t, cli.StatusUsage, "conversations")
	clitest.Run(t, command(), "-ckpt", dir, "-data", path, "-stride", "3").Fails(t, cli.StatusUsage, "conversations")
}
