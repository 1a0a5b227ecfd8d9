//go:build !nompi && !android && linux && (amd64 || arm64)

package driver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unsafe"
)

// tools returns the folder of scripts/cuda-tools, which CI sets.
func tools(t *testing.T) string {
	folder := os.Getenv("GRADUS_CUDA_TOOLS")
	if folder == "" {
		t.Skip("needs NVIDIA's headers; .ci/checks/cuda.sh runs it")
	}
	return folder
}

// kindOf names what a Go type must be in C, in the terms of testdata/agree.h.
func kindOf(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[Pointer]():
		return "Address"
	case t.Kind() == reflect.Pointer:
		return "To<" + kindOf(t.Elem()) + ">"
	case t.Kind() == reflect.String:
		return "Text"
	case t.Kind() == reflect.UnsafePointer || t.Kind() == reflect.Uintptr:
		return "Opaque"
	case t.Kind() == reflect.Float32:
		return "float"
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Array:
		return fmt.Sprintf("Struct<%d, %d>", t.Size(), t.Align())
	}
	return fmt.Sprintf("Integer<%d>", t.Size())
}

func TestHeadersAgree(t *testing.T) {
	include := filepath.Join(tools(t), "include")
	source := "#include \"agree.h\"\n"
	for _, table := range []reflect.Type{reflect.TypeFor[CUDA](), reflect.TypeFor[BLAS](), reflect.TypeFor[NCCL]()} {
		for field := range table.Fields() {
			kinds := []string{kindOf(field.Type.Out(0))}
			for in := range field.Type.Ins() {
				kinds = append(kinds, kindOf(in))
			}
			symbol := field.Tag.Get("c")
			source += fmt.Sprintf("static_assert(agrees<%s>(%s));\n", strings.Join(kinds, ", "), symbol)
			source += fmt.Sprintf("static_assert(SYMBOL(%s) == %q);\n", strings.TrimSuffix(symbol, "_v2"), symbol)
		}
	}
	constants, err := os.ReadFile("constants.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, found := range regexp.MustCompile(`= (\S+) *(?:// )?(.*)`).FindAllStringSubmatch(string(constants), -1) {
		source += fmt.Sprintf("static_assert(%s == %s);\n", found[1], found[2])
	}
	source += fmt.Sprintf("static_assert(offsetof(cublasLtMatmulHeuristicResult_t, state) == %d);\n", unsafe.Offsetof(Heuristic{}.State))
	compile := exec.Command("g++", "-std=c++17", "-fsyntax-only", "-I", include, "-I", "testdata", "-x", "c++", "-")
	compile.Stdin = strings.NewReader(source)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
}
