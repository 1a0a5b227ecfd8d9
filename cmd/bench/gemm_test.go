package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

var smallGemm = []string{"gemm", "-rows", "7", "-width", "10", "-vocab", "33", "-rounds", "1", "-round-time", "0s", "-threads", "1"}

func TestGemmTimesEveryFormOfEveryLayer(t *testing.T) {
	lines := clitest.JSONLines[gemmResult](t, clitest.Run(t, command(), append(slices.Clone(smallGemm), "-json")...).OK(t))
	if len(lines) != 15 {
		t.Fatalf("%d lines, want three for each of five layers", len(lines))
	}
	for _, r := range lines {
		if r.Kernel == "" || r.Threads != 1 || min(r.Speed, r.Peak, r.Share, r.Gonum) <= 0 {
			t.Errorf("incomplete: %+v", r)
		}
	}
	for i, want := range [][3]int{{7, 33, 10}, {7, 10, 33}, {33, 10, 7}} {
		if r := lines[12+i]; r.Layer != "head" || [3]int{r.M, r.N, r.K} != want {
			t.Errorf("got %+v, want the head at %v", r, want)
		}
	}
}

func TestGemmPrintsATable(t *testing.T) {
	out := clitest.Run(t, command(), smallGemm...).OK(t).Stdout
	if strings.Count(out, "\n") != 17 || !strings.Contains(out, "threads 1") || !strings.Contains(out, "weight_grad") {
		t.Errorf("printed:\n%s", out)
	}
}

func TestGemmRefusesHugeShapes(t *testing.T) {
	clitest.Run(t, command(), "gemm", "-rows", "2000000000").Fails(t, cli.StatusUsage, "-rows")
}
