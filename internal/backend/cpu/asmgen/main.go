// Command asmgen writes the project's assembly. It is a module of its own, so that users never download avo.
//
//	go generate ./internal/backend/cpu/...        # from the root: every package
//	go run . simd                            # from here: the packages named
//
// To add a kernel to a package:
//
//  1. Give the package's table a field of the kernel's type, a portable twin, and a caller that checks lengths.
//  2. Write the kernel here with t.Func, in the language of package vec. functions.go has exp, log, sigmoid and tanh.
//  3. Generate, and test every set in simd.Supported against float64.
//
// To give a new package kernels, add a line to packages. It fills its table with portable twins, and then calls the
// generated useVectorKernels(&table, set.Name).
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"
)

// packages lists the packages that have kernels. Each lies in the folder of its name, beside this one.
func packages() []vec.Package {
	return []vec.Package{
		{Name: "simd", Table: "Loops[float32]", Kernels: simdKernels},
		{Name: "mixed", Table: "Kernels", Kernels: mixedKernels},
		{Name: "csr", Table: "Kernels", Kernels: sparseKernels},
		{Name: "gates", Table: "kernels[float32]", Kernels: gateKernels},
	}
}

func simdKernels(t *vec.Target) {
	mapKernels(t)
	elementwiseKernels(t)
	sumKernels(t)
	softmaxKernels(t)
	normKernels(t)
	matrixVectorKernels(t)
	productKernels(t)
	rotaryKernels(t)
	swiGLUKernels(t)
	curveKernels(t)
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "asmgen:", err)
		os.Exit(1)
	}
}

func run(names []string) error {
	chosen := packages()
	if len(names) > 0 {
		chosen = slices.DeleteFunc(chosen, func(pkg vec.Package) bool { return !slices.Contains(names, pkg.Name) })
		if len(chosen) != len(names) {
			return fmt.Errorf("not all of %q are in the list of packages in main.go", names)
		}
	}
	for _, pkg := range chosen {
		files, err := vec.Generate(pkg)
		if err != nil {
			return fmt.Errorf("%s: %w", pkg.Name, err)
		}
		for name, text := range files {
			if err := os.WriteFile(filepath.Join("..", pkg.Name, name), text, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}
