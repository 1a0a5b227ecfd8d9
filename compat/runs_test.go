package compat_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// tolerance is relative. Kernel sets differ by a hundredth of it or less.
const tolerance = 2e-4

// mixedTolerance is for steps in mixed precision. They were recorded in float32, which is what some processors give.
const mixedTolerance = 2e-3

// storedRuns were saved after step 600. Beside each is what the gradus that made it then printed.
var storedRuns = []string{
	"v1/dense", "v1/sparse", "v1/gru", "v1/replicas", "v1/llmc",
	"v2/llama", "v2/mixed", "v2/tokenizer", "v2/lora", "v2/chat",
}

const lastRecordedStep = 606

func TestStoredRunsOpen(t *testing.T) {
	t.Parallel()
	for _, name := range storedRuns {
		t.Run(name, func(t *testing.T) {
			s := withStoredRun(t, name)
			matchRecord(t, name, "info", s.json("ckpt info run"))
			matchRecord(t, name, "evaluate", s.json("evaluate -ckpt run -data -"))
			matchRecord(t, name, "generate", s.json("generate -ckpt run -prompt The -n 12 -temperature 0"))
			if !strings.HasPrefix(name, "v1/") {
				matchRecord(t, name, "held-out", s.json("evaluate -ckpt run"))
				matchRecord(t, name, "best", s.json("evaluate -ckpt run/best"))
			}
		})
	}
}

func TestAStoredTokenFileNamesItsTokenizer(t *testing.T) {
	t.Parallel()
	s := withStoredRun(t, "v2/tokenizer")
	s.run("tokenize -tokenizer run -o again.bin -")
	const header = 1024
	if readFile(t, s.dir, "again.bin")[header:] != readFile(t, s.dir, "tokens.bin")[header:] {
		t.Error("the run's tokenizer no longer gives the stored ids")
	}
	name := newestSave(s).Model["tokenizer"].(string)
	if _, stderr, status := s.try("train -data tokens.bin -tokenizer gpt2 -dry-run"); status == 0 || !strings.Contains(stderr, name) {
		t.Errorf("with another tokenizer than %s: exit status %d: %s", name, status, stderr)
	}
}

func TestStoredRunsResume(t *testing.T) {
	t.Parallel()
	cases := [][2]string{{"v1/replicas", "-replicas 1"}, {"v1/replicas", "-replicas 4 -zero 1"}, {"v2/llama", "-replicas 2 -zero 3"}}
	for _, name := range storedRuns {
		cases = append(cases, [2]string{name, ""})
	}
	for _, c := range cases {
		name, flags := c[0], c[1]
		t.Run(name+flags, func(t *testing.T) {
			s := withStoredRun(t, name)
			before, metrics := newestSave(s), readFile(t, s.dir, "run", "metrics.jsonl")
			stdout, stderr := s.run(fmt.Sprintf("train -resume run -steps %d -json %s", lastRecordedStep, flags))
			if strings.Contains(stderr, "warning") {
				t.Errorf("resuming warned: %s", stderr)
			}
			var steps []object
			for _, line := range parseLines(t, stdout) {
				if line["event"] == "step" {
					steps = append(steps, line)
				}
			}
			matchRecord(t, name, "steps", steps)
			if best := "run/best/manifest.json"; !strings.HasPrefix(name, "v1/") && readFile(t, s.dir, best) != readFile(t, "testdata", name, best) {
				t.Error("resuming replaced the best weights")
			}
			if !strings.HasPrefix(readFile(t, s.dir, "run", "metrics.jsonl"), metrics) {
				t.Error("resuming changed the earlier metrics")
			}
			if flags == "" {
				// A setting that is no longer read would be lost here, even if these few steps don't show it.
				after := newestSave(s)
				before.Settings["steps"] = float64(lastRecordedStep)
				delete(before.Settings, "written_by")
				if before.Settings["relative_paths"] != nil { // The run has moved, and keeps its data's new paths.
					delete(before.Settings, "relative_paths")
					delete(before.Settings, "data")
				}
				matchFields(t, "the new save's model", after.Model, before.Model, tolerance)
				matchFields(t, "the new save's settings", after.Settings, before.Settings, tolerance)
			}
		})
	}
}

func TestAStoredRunFindsItsDataAfterAMove(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	check(t, os.CopyFS(filepath.Join(s.dir, "moved"), os.DirFS("testdata/v2/tokenizer")))
	matchRecord(t, "v2/tokenizer", "held-out", s.json("evaluate -ckpt moved/run"))
}

func withStoredRun(t *testing.T, name string) *shell {
	s := newShell(t)
	check(t, os.CopyFS(s.dir, os.DirFS(filepath.Join("testdata", name))))
	if input, err := os.ReadFile(filepath.Join(s.dir, "input.txt")); err == nil {
		s.input = string(input)
	}
	return s
}

type save struct{ Model, Settings object }

func newestSave(s *shell) save {
	paths, err := filepath.Glob(filepath.Join(s.dir, "run", "save-*", "manifest.json"))
	if len(paths) == 0 {
		s.t.Fatalf("the run has no save (%v)", err)
	}
	return parse[struct{ Save save }](s.t, readFile(s.t, paths[len(paths)-1])).Save
}

func matchRecord(t *testing.T, name, record string, got []object) {
	t.Helper()
	want := parseLines(t, readFile(t, "testdata", name, record+".jsonl"))
	if len(got) != len(want) {
		t.Fatalf("%s: got %d lines, and %d are recorded", record, len(got), len(want))
	}
	within := tolerance
	if name == "v2/mixed" && record == "steps" {
		within = mixedTolerance
	}
	for i := range want {
		for _, varies := range []string{"ms", "tokens_per_s", "token_ms", "prompt_ms", "path"} {
			delete(want[i], varies)
		}
		matchFields(t, fmt.Sprintf("%s, line %d", record, i+1), got[i], want[i], within)
	}
}

// matchFields lets got have more fields than want.
func matchFields(t *testing.T, what string, got, want object, within float64) {
	t.Helper()
	for key, value := range want {
		same := reflect.DeepEqual(got[key], value)
		switch value := value.(type) {
		case float64:
			x, ok := got[key].(float64)
			same = ok && math.Abs(x-value) <= within*math.Abs(value)
		case object:
			inner, _ := got[key].(object)
			matchFields(t, what+", "+key, inner, value, within)
			continue
		}
		if !same {
			t.Errorf("%s: %s is %v, and was recorded as %v", what, key, got[key], value)
		}
	}
}

func near(got, want float64) bool { return math.Abs(got-want) <= tolerance*math.Abs(want) }
