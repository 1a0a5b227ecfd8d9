package inputs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func tree(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range strings.Fields("d/b.txt d/a.txt d/.hidden d/.git/x.txt d/sub/c.md d/sub/deep/e.txt v[1]/f.txt g[2].txt") {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestExpand(t *testing.T) {
	tree(t)
	for name, want := range map[string]string{
		"d":             "d/a.txt d/b.txt d/sub/c.md d/sub/deep/e.txt",
		"d/*.txt":       "d/a.txt d/b.txt",
		"d/**/*.txt":    "d/a.txt d/b.txt d/sub/deep/e.txt",
		"*/s?b":         "d/sub/c.md d/sub/deep/e.txt",
		"d/.h*":         "d/.hidden",
		"v[1]/*.txt":    "v[1]/f.txt",
		"g[2].txt":      "g[2].txt",
		"d/*.bin":       "no file matches",
		"nowhere/*.txt": "no file matches",
		"d/[":           "syntax error",
		"absent.txt":    "check the path",
	} {
		files, _, err := Expand(t.Context(), name, func(message string) { t.Error(message) })
		if got := filepath.ToSlash(strings.Join(files, " ")); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestLinksAreFollowedButNotInCircles(t *testing.T) {
	tree(t)
	for link, target := range map[string]string{"loop": "..", "broken": "absent", "good.txt": "../../a.txt"} {
		if err := os.Symlink(target, "d/sub/deep/"+link); err != nil {
			t.Skip("no symbolic links here:", err)
		}
	}
	var warnings []string
	files, _, err := Expand(t.Context(), "d/sub", func(message string) { warnings = append(warnings, message) })
	if err != nil || len(files) != 3 || len(warnings) != 2 {
		t.Errorf("files %q, warnings %q, %v", files, warnings, err)
	}
}

func TestAFolderIsReadOnceHoweverManyLinksLeadToIt(t *testing.T) {
	tree(t)
	const levels = 25 // 2²⁵ paths
	target := "../d/sub"
	for level := range levels {
		dir := fmt.Sprint("level", level)
		if err := errors.Join(os.Mkdir(dir, 0o755), os.Symlink(target, dir+"/a"), os.Symlink(target, dir+"/b")); err != nil {
			t.Skip("no symbolic links here:", err)
		}
		target = "../" + dir
	}
	warnings := 0
	files, _, err := Expand(t.Context(), filepath.Base(target), func(string) { warnings++ })
	if err != nil || len(files) != 2 || warnings != levels {
		t.Errorf("files %q, %d warnings, %v", files, warnings, err)
	}
}
