package rowset

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestPackPlacesEachExampleOnceWhereItFits(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		seq := rapid.IntRange(1, 3*exactRoom).Draw(t, "seq")
		sizes := rapid.SliceOfN(rapid.Int32Range(0, int32(seq)), 0, 200).Draw(t, "sizes")
		p, seen := Pack(sizes, seq, rapid.Uint64().Draw(t, "seed")), make([]int32, len(sizes))
		for row := range p.Len() {
			room := seq
			for _, i := range p.Row(row) {
				room, seen[i] = room-int(sizes[i]), seen[i]+1
			}
			if room < 0 || room == seq {
				t.Fatalf("row %d has room for %d of %d", row, room, seq)
			}
		}
		for i, size := range sizes {
			if seen[i] != min(size, 1) {
				t.Fatalf("example %d, of size %d, is in %d rows", i, size, seen[i])
			}
		}
	})
}

// A saved run holds only its place in the rows, so they can never change.
func TestPackKeepsItsRows(t *testing.T) {
	sizes := []int32{5, 3, 3, 0, 8, 2, 3, 4, 1, 5}
	p := Pack(sizes, 9, 7)
	var rows [][]int32
	for i := range p.Len() {
		rows = append(rows, p.Row(i))
	}
	if got := fmt.Sprint(rows); got != "[[4 8] [9 7] [0 6] [1 5 2]]" {
		t.Errorf("the rows are %s", got)
	}
}

func TestPackLeavesLittlePadding(t *testing.T) {
	for _, c := range []struct{ seq, least, most int }{{256, 50, 120}, {1024, 50, 120}, {2048, 20, 2048}, {1024, 200, 500}} {
		random, sizes, total := rand.New(rand.NewPCG(1, 2)), make([]int32, 3000), 0
		for i := range sizes {
			sizes[i] = int32(c.least + random.IntN(c.most-c.least+1))
			total += int(sizes[i])
		}
		if share := float64(total) / float64(c.seq*Pack(sizes, c.seq, 1).Len()); share < 0.95 {
			t.Errorf("%+v: the rows are only %.3f full", c, share)
		}
	}
}
