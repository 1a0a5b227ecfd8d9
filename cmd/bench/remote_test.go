package main

import (
	"os"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func TestRemoteReportsAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	result := clitest.Run(t, command(), "remote", "-entries", "3", "-elements", "1000", "-rounds", "2", "-evict", "-spill", dir, "-json").OK(t)
	if lines := clitest.JSONLines[remoteResult](t, result); len(lines) != 1 || lines[0].Bytes != 24000 || lines[0].Phases != 10 || !lines[0].Evicted {
		t.Errorf("got %s", result.Stdout)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v (%v)", left, err)
	}
}

func TestRemoteRefusesWhatCannotFit(t *testing.T) {
	dir := t.TempDir()
	clitest.Run(t, command(), "remote", "-entries", "500000000", "-elements", "268000000", "-spill", dir).Fails(t, cli.StatusFailure, dir, "MiB free", "-spill")
	clitest.Run(t, command(), "remote", "-elements", "2000000000", "-spill", dir).Fails(t, cli.StatusUsage, "-elements")
}
