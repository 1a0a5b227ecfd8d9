package ptx

import (
	"os"
	"path/filepath"
	"testing"
)

func TestShippedKernelsParse(t *testing.T) {
	paths, _ := filepath.Glob("../kernels/*.ptx")
	if len(paths) == 0 {
		t.Fatal("found no PTX")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			_, err = Parse(string(text))
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}
