package compat_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/gradus-ml/gradus/"

// onlyForCommands are what the library must not link: they are heavy, or make a program need libc.
var onlyForCommands = []string{"github.com/schollz/progressbar", "gonum.org/v1/plot", "git.sr.ht/~sbinet/gg", purego}

const purego = "github.com/ebitengine/purego"

// TestLayers holds the imports to the table in the manual. It follows them through the internal
// packages that the table leaves out.
func TestLayers(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the go command")
	}
	t.Parallel()
	rows := readLayers(t)
	for _, system := range []string{"linux", "darwin", "windows"} {
		cmd := goCommand("list", "-f", `{{.Name}} {{.ImportPath}} {{join .Deps " "}}`, "./...")
		cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS="+system, "GOARCH=amd64", "CGO_ENABLED=0"), os.Stderr
		out, err := cmd.Output()
		check(t, err)
		for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
			words := strings.Fields(line)
			name, path, deps := words[0], words[1], words[2:]
			library := name != "main" && !strings.Contains(path, "/internal/") && path != "./compat"
			row := rows.of(path)
			if library && row < 0 {
				t.Errorf("%s is public, and has no row in the table of layers", path)
			}
			for _, dep := range deps {
				if (library || strings.HasPrefix(path, "./cmd/")) && (strings.HasSuffix(dep, "/cuda/standin") || strings.HasSuffix(dep, "/cuda/ptx")) {
					t.Errorf("on %s, %s links the test tool %s", system, path, dep)
				}
				if row >= 0 && rows.of(dep) > row {
					t.Errorf("on %s, %s depends on %s, which is in a later row", system, path, dep)
				}
				for _, heavy := range onlyForCommands {
					if library && strings.HasPrefix(dep, heavy) && (path != "./device/mpi" && path != "./cuda" || heavy != purego) {
						t.Errorf("on %s, %s links %s", system, path, dep)
					}
				}
			}
		}
	}
}

// layers has the packages of each row. A name that ends in /… covers all below it.
type layers [][]string

func readLayers(t *testing.T) (rows layers) {
	_, section, _ := strings.Cut(readFile(t, "../docs/architecture.md"), "## Layers")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, cell := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(section, -1) {
		rows = append(rows, strings.Split(strings.ReplaceAll(cell[1], "`", ""), ", "))
	}
	if len(rows) == 0 {
		t.Fatal("docs/architecture.md has no table under the heading Layers")
	}
	return rows
}

// of returns a package's row, or -1.
func (l layers) of(path string) int {
	return slices.IndexFunc(l, func(row []string) bool {
		return slices.ContainsFunc(row, func(name string) bool {
			parent, all := strings.CutSuffix("./"+name, "/…")
			return path == parent || all && strings.HasPrefix(path, parent+"/")
		})
	})
}
