package rowset

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// counting is a corpus whose tokens are their positions.
type counting struct{}

func (counting) Read(ids []int32, position int64) error {
	for i := range ids {
		ids[i] = int32(position) + int32(i)
	}
	return nil
}

// targetsOf returns the targets of an epoch, having checked that each follows its input.
func targetsOf(t interface{ Fatalf(string, ...any) }, rows *Rows, epoch int64) (all []int32) {
	first, n := epoch*rows.Len(), int(rows.Len())
	x, y, err := rows.Batch(first, n)
	if err != nil {
		t.Fatalf("%v", err)
	}
	inputs := tensor.Values[int32](x)
	for i, target := range tensor.Values[int32](y) {
		if target == autograd.IgnoredTarget {
			continue
		}
		all = append(all, target)
		if target != inputs[i]+1 {
			t.Fatalf("%d follows %d", target, inputs[i])
		}
	}
	if count := rows.Targets(first, n); count != int64(len(all)) {
		t.Fatalf("%d targets are counted as %d", len(all), count)
	}
	return all
}

// The rows may have another length than the blocks were cut for, as after resuming with another -seq.
func TestEachTokenIsEitherTrainedOnOrHeldOut(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seq := rapid.IntRange(1, 9).Draw(t, "seq")
		tokens := int64(rapid.IntRange(2*seq+1, 400).Draw(t, "tokens"))
		held := rapid.Int64Range(1, (tokens-1)/int64(seq)-1).Draw(t, "held")
		later := rapid.SampledFrom([]int{seq, seq, 1, 7, 50}).Draw(t, "later")
		training, validation := HoldOut(tokens, held, seq)

		trained := targetsOf(t, Shuffled(counting{}, training, later, 1), rapid.Int64Range(0, 3).Draw(t, "epoch"))
		scored := targetsOf(t, Spread(counting{}, validation, later, math.MaxInt64), 0)
		all := slices.Concat(slices.Compact(slices.Sorted(slices.Values(trained))), scored)
		slices.Sort(all)
		if len(scored) != int(held)*seq || len(all) != int(tokens)-1 || len(slices.Compact(all)) != int(tokens)-1 || all[len(all)-1] != int32(tokens)-1 {
			t.Fatalf("it trains on %v and scores %v", trained, scored)
		}
	})
}

// Saved runs rely on these places.
func TestBlocksAreEvenlySpaced(t *testing.T) {
	training, validation := HoldOut(31*4+3, 3, 4)
	if want := []Span{{16, 20}, {60, 64}, {100, 104}}; !slices.Equal(validation, want) || training[3] != (Span{104, 126}) {
		t.Errorf("got %v and %v", training, validation)
	}
	const tokens = 1 << 50
	_, validation = HoldOut(tokens, 1<<14, 64)
	for i, block := range validation {
		place := float64(block.Start) / tokens * maxBlocks
		if len(validation) != maxBlocks || block.End-block.Start != 4*64 || math.Abs(place-float64(i)-0.5) > 1e-3 {
			t.Fatalf("block %d of %d is %v", i, len(validation), block)
		}
	}
}

func TestAFewRowsAreScoredEvenly(t *testing.T) {
	if got := targetsOf(t, Spread(counting{}, Whole(101), 1, 4), 0); !slices.Equal(got, []int32{13, 38, 63, 88}) {
		t.Errorf("got %v", got)
	}
}

func TestShiftedRowsMoveLaterAndNeverReachWhatIsHeldOut(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seq, seed := rapid.IntRange(1, 9).Draw(t, "seq"), rapid.Uint64().Draw(t, "seed")
		tokens := int64(rapid.IntRange(20*seq, 40*seq).Draw(t, "tokens"))
		training, validation := HoldOut(tokens, rapid.Int64Range(1, 12).Draw(t, "held"), seq)
		rows, held := Shifted(counting{}, training, seq, seed), targetsOf(t, Spread(counting{}, validation, seq, math.MaxInt64), 0)
		first := targetsOf(t, rows, 0)
		if !slices.Equal(first, targetsOf(t, Shuffled(counting{}, training, seq, seed), 0)) {
			t.Fatalf("the first epoch has moved")
		}
		later := targetsOf(t, rows, rapid.Int64Range(1, 50).Draw(t, "epoch"))
		if len(later) != len(first) || slices.ContainsFunc(later, func(id int32) bool { return slices.Contains(held, id) }) {
			t.Fatalf("it trains on %v, and holds out %v", later, held)
		}
	})
	// Saved runs depend on these places.
	var starts []int64
	for rows, epoch := Shifted(counting{}, Whole(801), 8, 1), int64(0); epoch < 6; epoch++ {
		starts = append(starts, rows.locate(epoch*rows.Len()).Start)
	}
	if want := []int64{224, 763, 356, 463, 384, 666}; !slices.Equal(starts, want) {
		t.Errorf("the epochs start at %v, want %v", starts, want)
	}
}
