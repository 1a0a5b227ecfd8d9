package simd

import (
	"slices"
	"sync"
	"testing"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd/interpret"
)

func interpreted(name string) (*Set, error) {
	set := &Set{Name: name + interpretedSuffix, Loops: loopsOf(name)}
	return set, interpret.Replace(&set.Loops, name+"_amd64.s")
}

var interpretedAVX512 = sync.OnceValues(func() (*Set, error) { return interpreted(AVX512) })

func interpretedSets(t testing.TB) []*Set {
	if testing.Short() { // the race detector slows the interpreter tenfold
		return nil
	}
	set, err := interpretedAVX512()
	if err != nil {
		t.Fatal(err)
	}
	return []*Set{set}
}

// This holds the interpreter to the processor, for the sets that both can run.
func TestInterpreterGivesTheProcessorsBits(t *testing.T) {
	names := slices.DeleteFunc(Supported(), func(name string) bool { return name == Portable })
	if len(names) == 0 {
		t.Skip("this processor lacks AVX2")
	}
	for _, name := range names {
		set, err := interpreted(name)
		if err != nil {
			t.Fatal(err)
		}
		native := loopsOf(name)
		runRig(t, &native, 0, func(r *rig[float32]) {
			in := r.uniform(probeValues, 0.1, 2.5)
			for _, p := range probes(in[:probeValues/2], in[probeValues/2:]) {
				got, want := slices.Clone(in), slices.Clone(in)
				p.run(&set.Loops, got)
				p.run(&native, want)
				r.sameBits(name+" "+p.name, got, want)
			}
		})
	}
}
