package csr

import "github.com/gradus-ml/gradus/internal/kernel"

// KernelsFor returns the kernels of the engine's set.
func KernelsFor(e *kernel.Engine) *Kernels { return &portableKernels }
