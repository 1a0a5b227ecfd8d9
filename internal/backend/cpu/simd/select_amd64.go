package simd

import (
	"sync"

	"golang.org/x/sys/cpu"
)

var checkAVX512 = sync.OnceValue(func() error { return selfCheck(loopsOf(AVX512)) })

// Package cpu reports an extension only if the operating system saves its registers too.
func vectorCandidates() []candidate {
	x86 := &cpu.X86
	if !x86.HasAVX2 || !x86.HasFMA {
		return nil
	}
	if x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512VL {
		return []candidate{{name: AVX512, check: checkAVX512}, {name: AVX2}}
	}
	return []candidate{{name: AVX2}}
}
