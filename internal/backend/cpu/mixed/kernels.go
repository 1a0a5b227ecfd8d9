// Package mixed holds the single-threaded kernels of block-scaled int16 products.
//
// A line is a row of a left operand or a column of a right one. It is cut into runs of up to [MaxRun] values, and each
// run is rounded to int16 at a scale of its own. Every kernel gives the bits of [Reference].
//
// The assembly is written by ../asmgen.
package mixed

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// The names of the kernels.
const (
	AVX2       = "avx2"
	AVXVNNI    = "avx-vnni"
	AVX512VNNI = "avx512-vnni"
)

// Kernels is the table for one kind of processor. Its functions check nothing: the methods do.
type Kernels struct {
	Name       string
	Rows, Cols int // the block of a result that stays in registers

	loops *simd.Loops[float32]
	// roundAlong rounds contiguous lines of 2·words values. It writes units in groups of eight.
	roundAlong func(dst, units, src []float32, lines, words, stride int)
	// roundAcross rounds Group neighbouring columns, padded with zeros from depth to 2·words.
	roundAcross      func(dst, units, src, stage []float32, depth, words, stride, dstStride int)
	strip, stripVNNI func(c, a, aUnits, b, bUnits, bias, ahead []float32,
		cStride, words, rows, cols, aheadRows, aheadCols, aheadStride int, add bool)
}

// supported returns the names of the kernels that go with a set on this processor, best first.
func supported(set string) []string {
	switch {
	case set == simd.AVX512 && cpu.X86.HasAVX512VNNI:
		return []string{AVX512VNNI}
	case set == simd.AVX2 && cpu.X86.HasAVXVNNI:
		return []string{AVXVNNI, AVX2}
	case set == simd.AVX2:
		return []string{AVX2}
	}
	return nil
}

func newKernels(set *simd.Set, name string) *Kernels {
	k := &Kernels{Name: name, loops: &set.Loops}
	useVectorKernels(k, set.Name)
	if name != AVX2 {
		k.strip = k.stripVNNI
	}
	return k
}

// checks holds a func() error for each name.
var checks sync.Map

// For returns the best kernels that go with a set, or nil if none beats its float32.
// Each is checked at first use, and passed over with a warning if it fails.
func For(set *simd.Set) *Kernels {
	for _, name := range supported(set.Name) {
		k := newKernels(set, name)
		check, _ := checks.LoadOrStore(name, sync.OnceValue(func() error { return simd.Survive(k.selfCheck) }))
		err := check.(func() error)()
		if err == nil {
			return k
		}
		set.Warn(fmt.Sprintf("the %s int16 kernels failed their self-check (%v): using slower ones", name, err))
	}
	return nil
}

// selfCheck multiplies a few values in both layouts.
func (k *Kernels) selfCheck() error {
	const rows, cols, depth = 11, 37, 64
	random, data := rand.New(rand.NewPCG(1, 2)), make([]float32, (rows+cols)*depth)
	for i := range data {
		data[i] = random.Float32() - 0.5
	}
	for _, strides := range [][2]int{{depth, 1}, {1, cols}} {
		a, b := Source{data, rows, depth, strides[0], strides[1]}, Source{data[rows*depth:], cols, depth, strides[0], strides[1]}
		got, want := make([]float32, rows*cols), make([]float32, rows*cols)
		k.multiplyOnce(Result{C: got, Stride: cols}, a, b)
		Reference(Result{C: want, Stride: cols}, a, b)
		for i, w := range want {
			if math.Float32bits(got[i]) != math.Float32bits(w) {
				return fmt.Errorf("a product gave %g for %g", got[i], w)
			}
		}
	}
	return nil
}

// multiplyOnce is [Reference] by the kernels.
func (k *Kernels) multiplyOnce(r Result, a, b Source) {
	room := make([]float32, Room)
	left, right := NewRun(make([]float32, RunSize(a.Lines)), a.Lines, a.Depth), NewRun(make([]float32, RunSize(b.Lines)), b.Lines, b.Depth)
	k.RoundLeft(left, a, room)
	k.RoundRight(right, b, room)
	k.Multiply(r, left, right, a)
}
