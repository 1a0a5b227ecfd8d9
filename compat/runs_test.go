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

// storedRuns were saved after step 600. Beside each is what the gradus that made it then printed.
var storedRuns = []string{"v1/dense", "v1/sparse", "v1/gru", "v1/replicas", "v1/llmc"}

const lastRecordedStep = 606

func TestStoredRunsOpen(t *testing.T) {
	t.Parallel()
	for _, name := range storedRuns {
		t.Run(name, func(t *testing.T) {
			s := withStoredRun(t, name)
			matchRecord(t, name, "info", s.json("ckpt info run"))
			matchRecord(t, name, "evaluate", s.json("evaluate -ckpt run -data -"))
			matchRecord(t, name, "generate", s.json("generate -ckpt run -prompt The -n 12 -temperature 0"))
		})
	}
}

func TestStoredRunsResume(t *testing.T) {
	t.Parallel()
	cases := [][2]string{{"v1/replicas", "-replicas 1"}, {"v1/replicas", "-replicas 4 -zero 1"}}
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
			if !strings.HasPrefix(readFile(t, s.dir, "run", "metrics.jsonl"), metrics) {
				t.Error("resuming changed the earlier metrics")
			}
			if flags == "" {
				// A setting that is no longer read would be lost here, even if these few steps don't show it.
				after := newestSave(s)
				before.Settings["steps"] = float64(lastRecordedStep)
				delete(before.Settings, "written_by")
				matchFields(t, "the new save's model", after.Model, before.Model)
				matchFields(t, "the new save's settings", after.Settings, before.Settings)
			}
		})
	}
}

func withStoredRun(t *testing.T, name string) *shell {
	s := newShell(t)
	check(t, os.CopyFS(filepath.Join(s.dir, "run"), os.DirFS(filepath.Join("testdata", name, "run"))))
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
	for i := range want {
		for _, varies := range []string{"ms", "tokens_per_s", "token_ms", "prompt_ms", "path"} {
			delete(want[i], varies)
		}
		matchFields(t, fmt.Sprintf("%s, line %d", record, i+1), got[i], want[i])
	}
}

// matchFields lets got have more fields than want.
func matchFields(t *testing.T, what string, got, want object) {
	t.Helper()
	for key, value := range want {
		same := reflect.DeepEqual(got[key], value)
		switch value := value.(type) {
		case float64:
			x, ok := got[key].(float64)
			same = ok && near(x, value)
		case object:
			inner, _ := got[key].(object)
			matchFields(t, what+", "+key, inner, value)
			continue
		}
		if !same {
			t.Errorf("%s: %s is %v, and was recorded as %v", what, key, got[key], value)
		}
	}
}

func near(got, want float64) bool { return math.Abs(got-want) <= tolerance*math.Abs(want) }
