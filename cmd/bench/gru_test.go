package main

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestGRUMemoryIsLinearInLength(t *testing.T) {
	var bytes []int64
	for _, seq := range []string{"100", "400"} {
		result := clitest.Run(t, command(), "gru", "-batch", "4", "-seq", seq, "-width", "16", "-steps", "2", "-warmup", "0", "-json").OK(t)
		lines := clitest.JSONLines[gruResult](t, result)
		if len(lines) != 1 || lines[0].Width != 16 {
			t.Fatalf("got %s", result.Stdout)
		}
		bytes = append(bytes, lines[0].Bytes)
	}
	if bytes[1] < 3*bytes[0] || bytes[1] > 4*bytes[0] {
		t.Errorf("four times the length took %d bytes for %d", bytes[1], bytes[0])
	}
}

func TestGRURefusesWhatCannotFit(t *testing.T) {
	clitest.Run(t, command(), "gru", "-width", "2000000000").Fails(t, cli.StatusUsage, "-width")
}
