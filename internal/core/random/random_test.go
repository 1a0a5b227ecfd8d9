package random

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestKeyOfOneNumberIsSplitMix64(t *testing.T) {
	// The published first output of the generator seeded with 0.
	if got := Key(0); got != 0xe220a8397b1dcdaf {
		t.Errorf("got %#x", got)
	}
}

func TestKeysDiffer(t *testing.T) {
	seen := map[uint64]bool{NameKey(0, "a"): true, NameKey(1, "a"): true, NameKey(0, "b"): true}
	for i := range uint64(1000) {
		seen[Key(i/100, i/10%10, i%10)] = true
	}
	if len(seen) != 1003 {
		t.Errorf("1003 keys have %d values", len(seen))
	}
}

func TestFillGivesAnyPartOfOneSequence(t *testing.T) {
	whole := make([]float32, 3*streamLength)
	Fill(whole, 7, 0, (*rand.Rand).NormFloat64)
	proptest.Check(t, func(t *rapid.T) {
		offset := rapid.IntRange(0, len(whole)).Draw(t, "offset")
		part := make([]float32, rapid.IntRange(0, len(whole)-offset).Draw(t, "length"))
		Fill(part, 7, offset, (*rand.Rand).NormFloat64)
		if !slices.Equal(part, whole[offset:][:len(part)]) {
			t.Fatal("the part differs")
		}
	})
}

func TestStreamsAndKeysAreUncorrelated(t *testing.T) {
	const n = 32 * streamLength
	a, b := make([]float64, n+streamLength), make([]float64, n)
	Fill(a, 1, 0, (*rand.Rand).NormFloat64)
	Fill(b, 2, 0, (*rand.Rand).NormFloat64)
	for name, other := range map[string][]float64{"the next stream": a[streamLength:], "the next key": b} {
		sum := 0.0
		for i, v := range other {
			sum += v * a[i]
		}
		if math.Abs(sum) > 4*math.Sqrt(n) {
			t.Errorf("the correlation with %s is %v", name, sum/n)
		}
	}
}
