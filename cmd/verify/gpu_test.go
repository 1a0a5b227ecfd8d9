package main

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag/gputest"
)

func TestAGPUPassesTheEmbeddedReference(t *testing.T) {
	gputest.Begin(t)
	result := gputest.Run(t, standin.OrReal(1), command(), "-json").OK(t)
	done := clitest.JSONLines[doneLine](t, result)
	if start := clitest.JSONLines[startLine](t, result)[0]; start.Device != "cuda:0" || !done[len(done)-1].OK {
		t.Errorf("got %s", result.Stdout)
	}
}
