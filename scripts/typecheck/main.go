// Typecheck checks the types of packages for the platform in GOOS and GOARCH, and compiles nothing.
// go build and go vet would first compile every library for that platform.
//
//	GOOS=windows typecheck ./cmd/...
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
)

// listed is a package as go list describes it.
type listed struct {
	Dir, ImportPath string
	GoFiles         []string
	ImportMap       map[string]string
	Standard        bool
}

type importer func(path string) (*types.Package, error)

func (f importer) Import(path string) (*types.Package, error) { return f(path) }

func main() {
	platform := build.Default.GOOS + "/" + build.Default.GOARCH
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", platform, err)
		os.Exit(1)
	}
	fmt.Println("ok  ", platform)
}

func run(patterns []string) error {
	list := exec.Command("go", append([]string{"list", "-deps", "-json=Dir,ImportPath,GoFiles,ImportMap,Standard"}, patterns...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// A package is listed after all that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return err
		}
		if p.ImportPath == "unsafe" {
			continue
		}
		if checked[p.ImportPath], err = check(p, positions, checked); err != nil {
			return err
		}
	}
	return nil
}

func check(p listed, positions *token.FileSet, checked map[string]*types.Package) (*types.Package, error) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	config := types.Config{
		// Other modules' functions are checked too, since they may not suit the platform. Go's own do.
		IgnoreFuncBodies: p.Standard,
		Sizes:            types.SizesFor("gc", build.Default.GOARCH),
		Importer: importer(func(path string) (*types.Package, error) {
			if imported := checked[cmp.Or(p.ImportMap[path], path)]; imported != nil {
				return imported, nil
			}
			return nil, errors.New("go list did not give it")
		}),
	}
	return config.Check(p.ImportPath, positions, files, nil)
}
