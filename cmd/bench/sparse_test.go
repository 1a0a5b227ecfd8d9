package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/clitest"
)

func benchSparse(t *testing.T, flags string, more ...string) clitest.Result {
	args := strings.Fields("sparse -input-size 48 -output-size 32 -sparsity-factor 0.2 -threads 2 " + flags)
	return clitest.Run(t, command(), append(args, more...)...)
}

func benchSparseJSON(t *testing.T, flags string) sparseLine {
	lines := clitest.JSONLines[sparseLine](t, benchSparse(t, "-json "+flags).OK(t))
	if len(lines) != 1 {
		t.Fatalf("got %d lines", len(lines))
	}
	return lines[0]
}

func TestSparseValidates(t *testing.T) {
	for _, flags := range []string{
		"", "-batch-size 37 -groups 3 -block-size 4,2", "-block-size 16 -batch-size 20 -data-type half",
		"-data-type half -partials-type half -batch-size 9", "-sparsity-factor 0", "-sparsity-factor 1 -single-phase wu",
		"-weighted-area-begin 3,5 -weighted-area-end 20,48 -weighted-area-weighting 9 -block-size 2", "-variable-seed",
		`-plan-constraints {"useDense":true} -matmul-options {"memoryBudgetBytes":100} -batch-size 5`,
	} {
		if line := benchSparseJSON(t, flags); line.Mismatches == nil || *line.Mismatches != 0 {
			t.Errorf("%s: got %+v", flags, line)
		}
	}
}

func TestSparseReports(t *testing.T) {
	const flags = `-report-plan -report-dense-gradw-serial-splits -groups 2 -batch-size 7 ` +
		`-matmul-options {"memoryBudgetBytes":100,"headroom":1} -plan-constraints {"useDense":false,"partition":{"x":5,"z":3}}`
	out := benchSparse(t, flags).OK(t).Stdout
	for _, phrase := range []string{
		"forward, input gradient, weight gradient", "x=5 y=2 z=3", "616 blocks", "2 of groups, 2 of inputs, 32 of outputs",
		"10 output buckets", "4 input buckets", "validated",
	} {
		if !strings.Contains(out, phrase) {
			t.Errorf("the output lacks %q:\n%s", phrase, out)
		}
	}
	if again := benchSparse(t, flags).Stdout; again != out {
		t.Errorf("a second run printed\n%s", again)
	}
	line := benchSparseJSON(t, flags+` -single-phase fwd -matmul-options {"doGradAPass":true}`)
	if !slices.Equal(line.Plan.Passes, []string{"fwd", "bwd"}) || line.Splits != nil {
		t.Errorf("got %+v with %+v", line, line.Plan)
	}
	if line := benchSparseJSON(t, `-plan-constraints {"useDense":true}`); line.Method != "dense" || line.OutputBuckets != nil {
		t.Errorf("got %+v", line)
	}
}

func TestSparseStopsEarly(t *testing.T) {
	for _, flag := range []string{"-plan-only -report-times", "-compile-only -report-times", "-ignore-data"} {
		if line := benchSparseJSON(t, flag); line.Values == 0 || line.Mismatches != nil || line.Forward != nil {
			t.Errorf("%s: got %+v", flag, line)
		}
	}
}

func TestSparseTimesThePlannedPasses(t *testing.T) {
	if line := benchSparseJSON(t, "-report-times -single-phase wu"); line.Forward == nil || line.Backward != nil || line.Update == nil {
		t.Errorf("got %+v", line)
	}
}

func TestSparseProfile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	if out := benchSparse(t, "-profile -profile-dir", dir).OK(t).Stdout; !strings.Contains(out, "CPU profile") {
		t.Errorf("got %s", out)
	}
	for _, name := range []string{"cpu.pprof", "heap.pprof"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s is empty or missing: %v", name, err)
		}
	}
}

func TestProfilesReplaceOnlyProfiles(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "heap.pprof")
	var heap bytes.Buffer
	if err := errors.Join(pprof.WriteHeapProfile(&heap), os.WriteFile(path, heap.Bytes(), 0o666)); err != nil {
		t.Fatal(err)
	}
	benchSparse(t, "-plan-only -profile-dir", dir).OK(t)
	if err := os.WriteFile(path, []byte("my notes"), 0o666); err != nil {
		t.Fatal(err)
	}
	benchSparse(t, "-profile-dir", dir).Fails(t, 1, "heap.pprof is not a profile")
	if got, _ := os.ReadFile(path); string(got) != "my notes" {
		t.Errorf("the file holds %q", got)
	}
}

func TestSparseRefusals(t *testing.T) {
	for flags, phrase := range map[string]string{
		"-block-size 5": "don't tile", "-block-size 0": "at least 1", "-sparsity-factor 2": "from 0 to 1",
		"-weighted-area-end 33,1": "begin ≤ end", "-weighted-area-weighting -1": "at least 0",
		"-report-times -profile": "leave out one", "-input-size 99999999": "16777216",
		`-matmul-options {"dogradapass":true}`: "unknown key", `-matmul-options {"partialsType":"double"}`: "neither half nor float",
		`-matmul-options {"headroom":"much"}`: "give a number", `-matmul-options {"memoryBudgetBytes":0}`: "at least 1",
		"-matmul-options {": "not JSON", "-plan-constraints []": "not a JSON object",
		`-plan-constraints {"partition":{"w":1}}`: "unknown key", `-plan-constraints {"partition":{"x":0}}`: "at least 1",
		`-plan-constraints {"partition":{"y":13}} -block-size 4`: "the 12 block columns",
	} {
		benchSparse(t, flags).Fails(t, cli.StatusFailure, phrase)
	}
	benchSparse(t, "-weighted-area-end 4").Fails(t, cli.StatusUsage, "16,4")
	clitest.Run(t, command(), "sparse", "-input-size", "4").Fails(t, cli.StatusUsage, "-output-size is required")
}
