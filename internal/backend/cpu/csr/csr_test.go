package csr

// The passes are tested through package sparse, for every kernel set.

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestVectorKernelsMatchTheirTwins(t *testing.T) {
	for _, set := range simd.Supported() {
		if set == simd.Portable {
			continue
		}
		if err := vectorKernels(set).selfCheck(); err != nil {
			t.Errorf("%s: %v", set, err)
		}
	}
}

func TestSelfCheckNamesTheFaultyKernel(t *testing.T) {
	for phrase, damage := range map[string]func(*Kernels){
		"":           func(*Kernels) {},
		"tile 1×32":  func(k *Kernels) { k.tiles = []variant[tileFunc]{{1, 32, 1, portableTile(1, 16)}} },
		"elements":   func(k *Kernels) { k.elements.run = portableElements(8) },
		"outer 4×16": func(k *Kernels) { k.outer.run = portableOuter(3) },
		"dots 2×4":   func(k *Kernels) { k.dots = []variant[dotsFunc]{{2, 4, 1, portableDots(1)}} },
		"vector 4×8": func(k *Kernels) { k.vectors = []variant[vectorFunc]{{4, 8, 1, portableVector(2)}} },
		"samples":    func(k *Kernels) { k.samples.run = portableSamples(8) },
		"gather":     func(k *Kernels) { k.gather = func(dst, values []float32, at []int32) { copy(dst[:len(at)], values) } },
	} {
		k := portableKernels
		k.outer = variant[outerFunc]{4, strip, 1, portableOuter(4)}
		damage(&k)
		if err := k.selfCheck(); (err == nil) != (phrase == "") || !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("%q: got %v", phrase, err)
		}
	}
}

func TestBucketsStartWhereTheirShareIsReached(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		lines := Lines{Starts: []int32{0}}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 9), 1, 30).Draw(t, "blocks in each row") {
			lines.First = append(lines.First, make([]int32, n)...)
			lines.Starts = append(lines.Starts, int32(len(lines.First)))
		}
		count, end := rapid.IntRange(1, lines.Count()).Draw(t, "buckets"), 0
		for j := range count {
			want := slices.IndexFunc(lines.Starts, func(before int32) bool {
				return float64(before) >= float64(j*len(lines.First))/float64(count)
			})
			got := lines.Bucket(j, count)
			if got.Start != want || got.Start != end {
				t.Fatalf("bucket %d is %v after one that ends at %d, and should begin at %d", j, got, end, want)
			}
			end = got.End
		}
		if end != lines.Count() {
			t.Fatalf("the buckets end at row %d of %d", end, lines.Count())
		}
	})
}

func TestGradientScoresAreTheSameInAnyWindows(t *testing.T) {
	e, err := cpu.New(cpu.Options{Threads: 3})
	if err != nil {
		t.Fatal(err)
	}
	dy, x := cpu.RowMajor([]float32{1, -2, 3, 4}, 1, 4), cpu.RowMajor([]float32{1, 2, -3, 10, 20, 30}, 1, 6)
	for budget := 1; budget <= 25; budget++ {
		scores := []float32{0, 0, 0, 1000}
		(&Plan{Engine: e, Budget: budget}).AddGradientMagnitudes(scores, Shape{4, 6, 2, 3}, dy, x)
		if want := []float32{18, 180, 42, 1420}; !slices.Equal(scores, want) {
			t.Errorf("budget %d: got %v, want %v", budget, scores, want)
		}
	}
}
