package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	for _, pkg := range packages() {
		files, err := vec.Generate(pkg)
		if err != nil {
			t.Fatalf("%s: %v", pkg.Name, err)
		}
		for name, want := range files {
			path := filepath.Join("..", pkg.Name, name)
			got, err := os.ReadFile(path)
			if err != nil || !bytes.Equal(bytes.ReplaceAll(got, []byte("\r\n"), []byte("\n")), want) {
				t.Errorf("%s is out of date: run go generate ./internal/backend/cpu/...", path)
			}
		}
	}
}

func TestUnknownPackageIsRefused(t *testing.T) {
	if err := run([]string{"nowhere"}); err == nil {
		t.Error("an unknown package was accepted")
	}
}
