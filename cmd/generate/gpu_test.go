package main

import (
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag/gputest"
	"github.com/gradus-ml/gradus/internal/testutil/recipetest"
)

func TestAGPUWritesWhatTheCPUDoes(t *testing.T) {
	gputest.Begin(t)
	for name, r := range recipetest.Kinds() {
		dir, _ := recipetest.Run(t, r, 8)
		args := []string{"-ckpt", dir, "-prompt", "abc", "-n", "8", "-temperature", "0", "-ignore-eot", "-json"}
		got := clitest.JSONLines[report](t, gputest.Run(t, standin.OrReal(1), command(), args...).OK(t))[0]
		if want := generate(t, args...); !slices.Equal(got.IDs, want.IDs) || got.Device != "cuda:0" || want.Device != "cpu" {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
		args = []string{"-ckpt", dir, "-prompt", "abc", "-n", "8", "-samples", "2", "-top-k", "1", "-ignore-eot", "-json"}
		if last := clitest.JSONLines[report](t, gputest.Run(t, standin.OrReal(1), command(), args...).OK(t))[1]; !slices.Equal(last.IDs, got.IDs) {
			t.Errorf("%s: a batch gave %v, want %v", name, last.IDs, got.IDs)
		}
	}
}
