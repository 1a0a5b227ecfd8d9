package csr

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// KernelsFor returns the kernels of the engine's set.
func KernelsFor(e *cpu.Engine) *Kernels {
	if e.Name() == simd.Portable {
		return &portableKernels
	}
	return tables.For(e.Set())
}

var tables = simd.Tables[*Kernels]{Purpose: "sparse", Make: vectorKernels, Check: (*Kernels).selfCheck}

// vectorKernels has the rates of Zen 5 for AVX-512, and those of Zen 3 for the rest. The planner needs only their ratios.
func vectorKernels(set string) *Kernels {
	k := &Kernels{
		tiles:     []variant[tileFunc]{{rate: 32}, {rate: 24}, {rate: 15}},
		elements:  variant[elementsFunc]{rate: 14.5},
		samples:   variant[samplesFunc]{rate: 14.5},
		outer:     variant[outerFunc]{rate: 37},
		dots:      []variant[dotsFunc]{{rate: 31}, {rate: 22}, {rate: 14.5}},
		vectors:   []variant[vectorFunc]{{rate: 8}, {rate: 5}, scalarVector},
		denseRate: 42,
	}
	if set == simd.AVX512 {
		k.tiles = []variant[tileFunc]{{rate: 92}, {rate: 72}, {rate: 32}}
		k.dots = []variant[dotsFunc]{{rate: 58}, {rate: 36}, {rate: 20}}
		k.elements.rate, k.samples.rate, k.outer.rate, k.denseRate = 31, 29, 92, 98
	}
	useVectorKernels(k, set)
	return k
}
