package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cuda/standin"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/cli/deviceflag/gputest"
)

func TestGemmOnAGPU(t *testing.T) {
	gputest.Begin(t)
	machine := standin.New(standin.Options{})
	lines := clitest.JSONLines[gemmResult](t, gputest.Run(t, machine.API(), command(), append(slices.Clone(smallGemm), "-json")...).OK(t))
	if r := lines[0]; len(lines) != 15 || r.Device != "cuda:0" || r.Speed <= 0 || r.Peak != 0 || machine.Products() < 2*8*15 {
		t.Errorf("got %+v", lines)
	}
}

func TestGRUOnAGPUSaysWhereItRuns(t *testing.T) {
	gputest.Begin(t)
	result := gputest.Run(t, standin.OrReal(1), command(), strings.Fields("gru -batch 2 -seq 3 -width 4 -warmup 0 -steps 1")...).OK(t)
	if !strings.Contains(result.Stderr, "(cuda:0); the recurrence itself runs on the CPU") {
		t.Errorf("got %+v", result)
	}
}
