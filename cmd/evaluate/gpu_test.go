package main

import (
	"math"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag/gputest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestAGPUScoresAsTheCPUDoes(t *testing.T) {
	gputest.Begin(t)
	for name, r := range recipetest.Kinds() {
		dir, model := recipetest.Run(t, r, 8)
		args := []string{"-ckpt", dir, "-data", writeFile(t, "a.txt", text), "-json", "-scratch", t.TempDir()}
		got := clitest.JSONLines[report](t, gputest.Run(t, standin.OrReal(1), command(), args...).OK(t))[0]
		if want := tokenByToken(t, model, text, 8, 8); math.Abs(got.Loss-want) > 1e-4 || got.Device != "cuda:0" {
			t.Errorf("%s: got %+v, want the loss %v", name, got, want)
		}
		args = []string{"-ckpt", dir, "-choices", writeFile(t, "a.jsonl", `{"ctx": "ab", "endings": ["c", "de"], "label": 1}`), "-json"}
		chosen := clitest.JSONLines[choicesReport](t, gputest.Run(t, standin.OrReal(1), command(), args...).OK(t))[0]
		if want := endingLoss(t, model, "ab", " de", 8) / 3; math.Abs(chosen.Loss-want) > 1e-4 || chosen.Device != "cuda:0" {
			t.Errorf("%s: got %#v, want the loss %v", name, chosen, want)
		}
	}
}

func TestTheWeightsMustFitTheGPU(t *testing.T) {
	gputest.Begin(t)
	r := recipetest.Kinds()["dense"]
	sizes := r.Sizes()
	sizes.Width = 256
	r.Config = r.Config.WithSizes(sizes)
	dir, _ := recipetest.Run(t, r, 1)
	gputest.Run(t, gputest.Small(4<<20), command(), "-ckpt", dir).Fails(t, cli.StatusFailure, "(cuda:0) has 36 MiB free", "use a smaller model")
}
