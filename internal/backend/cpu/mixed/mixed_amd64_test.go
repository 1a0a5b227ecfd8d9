package mixed

import (
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd/interpret"
)

func TestInterpretedKernelsGiveTheReferencesBits(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector slows the interpreter tenfold")
	}
	portable, err := simd.Select(simd.Portable)
	if err != nil {
		t.Fatal(err)
	}
	for name, set := range map[string]string{AVX2: simd.AVX2, AVXVNNI: simd.AVX2, AVX512VNNI: simd.AVX512} {
		t.Run(name, func(t *testing.T) {
			k := newKernels(&simd.Set{Name: set, Loops: portable.Loops}, name)
			if err := interpret.Replace(k, set+"_amd64.s"); err != nil {
				t.Fatal(err)
			}
			matchesReference(t, k)
		})
	}
}
