package sparse_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/sparse"
)

// weighted has 10,000 blocks, 400 of them in the area once its corners are rounded down.
func weighted(weighting float64) sparse.Distribution {
	return sparse.Distribution{Shape: shape(200, 400, 2, 4), Density: 0.1,
		Area: sparse.Area{Outputs: sparse.Range{Start: 21, End: 61}, Inputs: sparse.Range{Start: 43, End: 120}, Weighting: weighting}}
}

func TestProbabilities(t *testing.T) {
	none, all := weighted(4), weighted(4)
	none.Area.Inputs.End = 43
	all.Area.Outputs, all.Area.Inputs = sparse.Range{End: 200}, sparse.Range{End: 400}
	for d, want := range map[sparse.Distribution][]float64{
		weighted(4): {0.4, 0.0875}, weighted(20): {1, 0.0625}, weighted(0): {0, 1000.0 / 9600}, none: {0.1, 0.1}, all: {0.1, 0.1},
	} {
		inside, outside, err := d.Probabilities()
		check(err)
		wantClose(t, "probabilities", []float32{float32(inside), float32(outside)}, want, 1e-7)
	}
}

func TestDrawFollowsTheProbabilities(t *testing.T) {
	const draws = 20
	var inside, outside float64
	counts := map[int]bool{}
	for seed := range uint64(draws) {
		coo := must(weighted(4).Draw(seed)).COO()
		counts[len(coo.Rows)] = true
		for k, row := range coo.Rows {
			if column := coo.Columns[k]; row >= 20 && row < 60 && column >= 40 && column < 120 {
				inside++
			} else {
				outside++
			}
		}
		if low, high := slices.Min(coo.Values), slices.Max(coo.Values); low <= -1 || low > -0.9 || high >= 1 || high < 0.9 {
			t.Errorf("the values run from %v to %v", low, high)
		}
	}
	for got, want := range map[float64]float64{inside: draws * 160, outside: draws * 840} {
		if math.Abs(got-want) > 4*math.Sqrt(want) {
			t.Errorf("drew %v blocks, want about %v", got, want)
		}
	}
	if len(counts) < draws/2 {
		t.Errorf("the count hardly varies: %v", counts)
	}
	wantSameMatrix(t, "the same seed", must(weighted(4).Draw(1)), must(weighted(4).Draw(1)))
}

func TestDrawAtTheExtremes(t *testing.T) {
	blocks := func(s sparse.Shape, density float64) int {
		return must(sparse.Distribution{Shape: s, Density: density}.Draw(1)).Blocks()
	}
	wantEqual(t, "blocks", []int{blocks(shape(6, 9, 2, 3), 1), blocks(shape(6, 9, 2, 3), 0)}, []int{9, 0})
	// This would never end if it visited every place.
	if n := blocks(shape(1<<14, 1<<24, 1, 1), 0x1p-28); n < 900 || n > 1150 {
		t.Errorf("drew %d blocks, want about 1024", n)
	}
}

func TestBadDistributions(t *testing.T) {
	for phrase, change := range map[string]func(*sparse.Distribution){
		"from (62,43)":    func(d *sparse.Distribution) { d.Area.Outputs.Start = 62 },
		"to (61,401)":     func(d *sparse.Distribution) { d.Area.Inputs.End = 401 },
		"weighting is -1": func(d *sparse.Distribution) { d.Area.Weighting = -1 },
		"density is -1":   func(d *sparse.Distribution) { d.Density = -1 },
		"the limit":       func(d *sparse.Distribution) { d.Shape = shape(1<<24, 1<<24, 1, 1) },
	} {
		d := weighted(4)
		change(&d)
		moduletest.WantError(t, second(d.Draw(1)), phrase)
	}
}
