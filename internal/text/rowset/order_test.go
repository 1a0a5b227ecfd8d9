package rowset

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func epochOf(seed uint64, n, epoch int64) []int64 {
	rows := make([]int64, n)
	for i := range rows {
		rows[i] = Shuffle(seed, n, epoch*n+int64(i))
	}
	return rows
}

func TestEachEpochIsAFreshPermutation(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seed, n, epoch := rapid.Uint64().Draw(t, "seed"), rapid.Int64Range(1, 1100).Draw(t, "n"), rapid.Int64Range(0, 1<<40).Draw(t, "epoch")
		rows := epochOf(seed, n, epoch)
		if n > 20 && (slices.Equal(rows, epochOf(seed, n, epoch+1)) || slices.Equal(rows, epochOf(seed+1, n, epoch))) {
			t.Fatal("the order repeats")
		}
		for i, row := range slices.Sorted(slices.Values(rows)) {
			if row != int64(i) {
				t.Fatalf("row %d is missing", i)
			}
		}
	})
}

func TestShuffleIsUniform(t *testing.T) {
	const n, epochs = 4, 24_000
	counts := map[[n]int64]float64{}
	for epoch := range int64(epochs) {
		counts[[n]int64(epochOf(1, n, epoch))]++
	}
	chiSquare := 0.0
	for _, count := range counts {
		chiSquare += (count - 1000) * (count - 1000) / 1000
	}
	if len(counts) != 24 || chiSquare > 49.7 { // p = 0.001 at 23 degrees of freedom
		t.Errorf("%d orders, χ² = %.1f", len(counts), chiSquare)
	}
}

// The values were recorded from this code: they pin the order that saved runs continue in.
func TestShuffleNeverChanges(t *testing.T) {
	got := append(epochOf(42, 6, 3), Shuffle(7, 1<<40+5, 1<<41))
	if want := []int64{5, 4, 3, 1, 2, 0, 4000288145}; !slices.Equal(got, want) {
		t.Errorf("got %#v, want %v", got, want)
	}
}

func TestLLMCGivesThePublishedBatches(t *testing.T) {
	order := NewLLMC([]int{1192}, 0)
	for i, want := range []int{408, 791, 914, 1057, 81, 450} {
		if _, got := order.At(int64(i)); got != want {
			t.Errorf("batch %d is %d, want %d", i, got, want)
		}
	}
}

func TestLLMCOverShardsInAnyOrderOfAccess(t *testing.T) {
	// 10·shard + batch, from testdata/llmc_order.py.
	want := [][]int{
		{22, 23, 21, 20, 10, 1, 0, 2, 10, 22, 20, 23, 21, 1, 0, 2, 20, 22, 21, 23, 0, 2, 1, 10},
		{20, 22, 21, 23, 1, 0, 2, 10, 10, 0, 2, 1, 21, 23, 20, 22, 21, 20, 22, 23, 10, 2, 1, 0},
	}
	orders := []*LLMC{NewLLMC([]int{3, 1, 4}, 0), NewLLMC([]int{3, 1, 4}, 1)}
	proptest.Check(t, func(t *rapid.T) {
		for rank, order := range orders {
			i := rapid.IntRange(0, len(want[rank])-1).Draw(t, "place")
			if shard, batch := order.At(int64(i)); 10*shard+batch != want[rank][i] {
				t.Fatalf("rank %d: shard %d, batch %d; want %d", rank, shard, batch, want[rank][i])
			}
		}
	})
}
