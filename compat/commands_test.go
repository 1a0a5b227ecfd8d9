// These tests hold the promises of docs/compatibility.md. There is nothing here to import.
package compat_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// binDir is where the commands are built, once.
var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "gradus-compat")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildCommands = sync.OnceValue(func() error {
	out, err := goCommand("build", "-buildvcs=false", "-ldflags=-s -w", "-o", binDir+string(filepath.Separator), "./cmd/...").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the commands: %w\n%s", err, out)
	}
	return nil
})

// goCommand runs the go command in the module's root.
func goCommand(args ...string) *exec.Cmd {
	// go test caches a result until a file or folder that the test itself read changes,
	// and it can't see what a child process reads.
	_ = filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "runs", "testdata"}, entry.Name()) {
			return filepath.SkipDir
		}
		return nil
	})
	cmd := exec.Command("go", args...)
	cmd.Dir = ".."
	return cmd
}

// A shell runs the built commands in a folder of its own, which is also their home.
type shell struct {
	t     *testing.T
	dir   string
	input string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	if testing.Short() {
		t.Skip("builds the commands")
	}
	if err := buildCommands(); err != nil {
		t.Fatal(err)
	}
	return &shell{t: t, dir: t.TempDir(), input: readFile(t, "testdata/text.txt")}
}

// try runs a command line whose words have no spaces.
func (s *shell) try(line string) (stdout, stderr string, status int) {
	s.t.Helper()
	words := strings.Fields(line)
	var out, errOut strings.Builder
	cmd := exec.CommandContext(s.t.Context(), filepath.Join(binDir, words[0]), words[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.dir, strings.NewReader(s.input), &out, &errOut
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "HOME="+s.dir, "XDG_CACHE_HOME="+s.dir, "LocalAppData="+s.dir)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.t.Fatalf("%s: %v", line, err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func (s *shell) run(line string) (stdout, stderr string) {
	s.t.Helper()
	stdout, stderr, status := s.try(line)
	if status != 0 {
		s.t.Fatalf("%s: exit status %d: %s", line, status, stderr)
	}
	return stdout, stderr
}

func (s *shell) json(line string) []object {
	s.t.Helper()
	stdout, _ := s.run(line + " -json")
	return parseLines(s.t, stdout)
}

type object = map[string]any

func parseLines(t *testing.T, text string) (lines []object) {
	t.Helper()
	for line := range strings.Lines(text) {
		lines = append(lines, parse[object](t, line))
	}
	if len(lines) == 0 {
		t.Fatal("there are no lines of JSON")
	}
	return lines
}

func parse[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return v
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
