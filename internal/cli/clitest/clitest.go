// Package clitest runs commands inside tests.
package clitest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli"
)

// Result is what a command did.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Run runs c with an empty standard input.
func Run(t testing.TB, c cli.Command, args ...string) Result {
	return RunWithInput(t, c, "", args...)
}

// RunWithInput runs c with the given standard input.
func RunWithInput(t testing.TB, c cli.Command, input string, args ...string) Result {
	var stdout, stderr strings.Builder
	status := c.Run(t.Context(), cli.Streams{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr}, args)
	return Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String()}
}

// OK ends the test unless the command succeeded.
func (r Result) OK(t testing.TB) Result {
	t.Helper()
	if r.Status != cli.StatusOK {
		t.Fatalf("exit status %d: %s", r.Status, r.Stderr)
	}
	return r
}

// Fails checks the exit status, and that the last line of standard error has each of the phrases.
func (r Result) Fails(t testing.TB, status int, phrases ...string) {
	t.Helper()
	if r.Status != status {
		t.Errorf("exit status %d, want %d: %s", r.Status, status, r.Stderr)
	}
	text := strings.TrimSuffix(r.Stderr, "\n")
	last := text[strings.LastIndexByte(text, '\n')+1:]
	for _, phrase := range phrases {
		if !strings.Contains(last, phrase) {
			t.Errorf("the error %q lacks %q", last, phrase)
		}
	}
}

// JSONLines decodes each line of standard output as a T, and ends the test if one is not JSON.
func JSONLines[T any](t testing.TB, r Result) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(r.Stdout) {
		var v T
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatalf("output line %q: %v", line, err)
		}
		values = append(values, v)
	}
	return values
}
