package ptx

import (
	"os"
	"path/filepath"
	"testing"
)

// TestOutsideKernel runs product(a, b, c) for scripts/check_ptx.py, which makes the files and judges the result.
func TestOutsideKernel(t *testing.T) {
	folder := os.Getenv("GRADUS_PTX_CASE")
	if folder == "" {
		t.Skip("scripts/check_ptx.py runs this")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(folder, name))
		check(err)
		return data
	}
	module, err := Parse(string(read("product.ptx")))
	check(err)
	memory := NewMemory()
	var addresses []uint64
	var view []byte
	for _, name := range []string{"a", "b", "c"} {
		data := read(name)
		at := memory.Alloc(len(data))
		view, err = memory.Write(at, len(data))
		check(err)
		copy(view, data)
		addresses = append(addresses, at)
	}
	k := module.Kernel("product")
	check(k.Run(memory, 2, k.MaxThreads(), pack(addresses...)))
	check(os.WriteFile(filepath.Join(folder, "c"), view, 0o600))
}
