// Package simd holds the single-threaded loops and product tiles of each kind of processor.
//
// [Select] gives a [Set], and [For] gives its [Loops] for float32 or float64. Every method of Loops checks its
// lengths and panics before any assembly runs. Unless a method says otherwise, its slices have one length, which may
// be zero; an output may be the very slice of an input, but may not overlap one otherwise; and `add` means += rather
// than =, without which the output's old contents are never read. An element's bits don't depend on where in a slice
// it lies. A sum's bits depend on the values and their number alone.
//
// The assembly is written by ../asmgen.
package simd

//go:generate go run -C ../asmgen .

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// Float is an element type that has loops.
type Float interface{ float32 | float64 }

// The names of the sets.
const (
	Portable = "portable"
	AVX2     = "avx2"
	AVX512   = "avx512"
	NEON     = "neon"
)

// Set is the arithmetic of one kind of processor. It never changes and is safe for concurrent use.
type Set struct {
	Name string
	// Warning is empty, or says why the set asked for was passed over for this one. The user should see it.
	Warning string
	// Warn reports that [Tables] passed over this set. It prints to standard error, unless replaced before any use.
	Warn func(message string)

	Loops[float32]
	double Loops[float64]
}

// Loops is a set's arithmetic for one element type.
type Loops[T Float] struct {
	Tile Tile
	kernels[T]
}

// Tile holds the sizes in which a processor multiplies matrices best.
type Tile struct {
	Rows, Cols int // the block of C that stays in registers
	// A block of B with BlockDepth rows and BlockCols columns stays in the second-level cache.
	// BlockCols is a multiple of Cols.
	BlockDepth, BlockCols int
}

// For returns the loops of s for T. Those for float64 are always the portable ones.
func For[T Float](s *Set) *Loops[T] {
	if loops, ok := any(&s.Loops).(*Loops[T]); ok {
		return loops
	}
	return any(&s.double).(*Loops[T])
}

// candidate is a set that this processor can run.
type candidate struct {
	name  string
	check func() error // nil for a set that is trusted without a self-check
}

func candidates() []candidate {
	return append(vectorCandidates(), candidate{name: Portable})
}

// Supported returns the names of the sets that this processor can run, best first.
func Supported() []string { return namesOf(candidates()) }

func namesOf(list []candidate) []string {
	names := make([]string, len(list))
	for i, c := range list {
		names[i] = c.name
	}
	return names
}

// Select returns the named set, or the best that this processor can run when name is empty.
// A set that fails its self-check gives way to the next best, whose Warning says so.
func Select(name string) (*Set, error) { return selectFrom(candidates(), name) }

func selectFrom(list []candidate, name string) (*Set, error) {
	if name != "" {
		names := namesOf(list)
		at := slices.Index(names, name)
		if at < 0 {
			choices := strings.Join(names, " or ")
			if slices.Contains([]string{AVX2, AVX512, NEON}, name) {
				return nil, fmt.Errorf("this processor can't run the %s kernel set: choose %s", name, choices)
			}
			return nil, fmt.Errorf("unknown kernel set %q: choose %s", name, choices)
		}
		list = list[at:]
	}
	warning := ""
	for ; list[0].check != nil; list = list[1:] {
		err := list[0].check()
		if err == nil {
			break
		}
		warning = failedCheck(list[0].name, err, list[1].name)
	}
	return &Set{
		Name: list[0].name, Warning: warning, Warn: func(message string) { fmt.Fprintln(os.Stderr, "warning:", message) },
		Loops: loopsOf(list[0].name), double: portableLoops[float64](),
	}, nil
}

func loopsOf(name string) Loops[float32] {
	loops := portableLoops[float32]()
	useVectorKernels(&loops, name)
	return loops
}
