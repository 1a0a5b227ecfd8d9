package csr

import (
	"fmt"
	"os"
	"sync"

	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/kernel/simd"
)

// KernelsFor returns the kernels of the engine's set.
func KernelsFor(e *kernel.Engine) *Kernels {
	switch e.Name() {
	case simd.AVX512:
		return avx512Kernels()
	case simd.AVX2:
		return avx2Kernels()
	case simd.NEON:
		return neonKernels()
	}
	return &portableKernels
}

var (
	avx2Kernels   = sync.OnceValue(func() *Kernels { return vectorKernels(simd.AVX2) })
	neonKernels   = sync.OnceValue(func() *Kernels { return vectorKernels(simd.NEON) })
	avx512Kernels = sync.OnceValue(func() *Kernels {
		return checked(vectorKernels(simd.AVX512), avx2Kernels(), func(err error) {
			fmt.Fprintf(os.Stderr, "warning: the sparse avx512 kernels failed their self-check (%v): using avx2 instead\n", err)
		})
	})
)

// vectorKernels has the rates of AVX2 for every set. The planner needs only their ratios.
func vectorKernels(set string) *Kernels {
	k := &Kernels{
		tiles:     []variant[tileFunc]{{rate: 32}, {rate: 24}, {rate: 15}},
		elements:  variant[elementsFunc]{rate: 14.5},
		outer:     variant[outerFunc]{rate: 37},
		dots:      []variant[dotsFunc]{{rate: 31}, {rate: 22}, {rate: 14.5}},
		vectors:   []variant[vectorFunc]{{rate: 8}, {rate: 5}, scalarVector},
		denseRate: 42,
	}
	useVectorKernels(k, set)
	return k
}

// checked returns k if it passes its self-check. If not, it warns and returns the fallback.
func checked(k, fallback *Kernels, warn func(error)) *Kernels {
	if err := k.selfCheck(); err != nil {
		warn(err)
		return fallback
	}
	return k
}
