package sparse

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
)

// Range is the half-open interval from Start to End.
type Range struct{ Start, End int }

// Area is a rectangle of a matrix with a density of its own. Its corners are rounded down to whole blocks.
// The zero value is no area.
type Area struct {
	Outputs, Inputs Range
	// Weighting multiplies the density inside. The density outside makes up for it, as far as it can.
	Weighting float64
}

// Distribution describes random patterns: each block is stored, or not, independently of the others.
type Distribution struct {
	Shape Shape
	// Density is the expected fraction of stored blocks, from 0 to 1.
	Density float64
	Area    Area
}

// probabilities is a checked Distribution, with its area in blocks.
type probabilities struct {
	shape           csr.Shape
	rows, cols      Range
	inside, outside float64
}

func checkDensity(density float64) error {
	if !(density >= 0 && density <= 1) {
		return fmt.Errorf("the density is %v, but must be from 0 to 1", density)
	}
	return nil
}

func (d Distribution) probabilities() (probabilities, error) {
	s, a := d.Shape.internal(), d.Area
	if err := s.Check(); err != nil {
		return probabilities{}, err
	}
	if err := checkDensity(d.Density); err != nil {
		return probabilities{}, err
	}
	within := func(r Range, extent int) bool { return 0 <= r.Start && r.Start <= r.End && r.End <= extent }
	if !within(a.Outputs, s.Rows) || !within(a.Inputs, s.Cols) {
		return probabilities{}, fmt.Errorf("the weighted area runs from (%d,%d) to (%d,%d), but needs (0,0) ≤ begin ≤ end ≤ (%d,%d)",
			a.Outputs.Start, a.Inputs.Start, a.Outputs.End, a.Inputs.End, s.Rows, s.Cols)
	}
	if !(a.Weighting >= 0) || math.IsInf(a.Weighting, 1) {
		return probabilities{}, fmt.Errorf("the area's weighting is %v, but must be finite and at least 0", a.Weighting)
	}
	o := probabilities{
		shape:  s,
		rows:   Range{a.Outputs.Start / s.BlockRows, a.Outputs.End / s.BlockRows},
		cols:   Range{a.Inputs.Start / s.BlockCols, a.Inputs.End / s.BlockCols},
		inside: d.Density, outside: d.Density,
	}
	all, area := float64(s.Places()), float64(o.rows.End-o.rows.Start)*float64(o.cols.End-o.cols.Start)
	if area > 0 && area < all {
		expected := math.Round(all * d.Density)
		kept := min(expected, area, area*d.Density*a.Weighting)
		o.inside, o.outside = kept/area, min(1, (expected-kept)/(all-area))
	}
	return o, nil
}

// Probabilities returns the chance that a block is stored, inside the area and outside it.
func (d Distribution) Probabilities() (inside, outside float64, err error) {
	o, err := d.probabilities()
	if err != nil {
		return 0, 0, fmt.Errorf("sparse: %w", err)
	}
	return o.inside, o.outside, nil
}

// Draw returns a random pattern, with values uniform in (−1,1). The same seed gives the same matrix.
func (d Distribution) Draw(seed uint64) (*Matrix, error) {
	o, err := d.probabilities()
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	s := o.shape
	if _, err := blocksAt(s, d.Density); err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	random := newRandom(seed)
	var places []int64
	for row := range s.Down() {
		var area Range
		if o.rows.Start <= row && row < o.rows.End {
			area = o.cols
		}
		first := int64(row) * int64(s.Across())
		places = keepEach(places, random, first, first+int64(area.Start), o.outside)
		places = keepEach(places, random, first+int64(area.Start), first+int64(area.End), o.inside)
		places = keepEach(places, random, first+int64(area.End), first+int64(s.Across()), o.outside)
	}
	index, err := csr.IndexOf(s, places)
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	values := make([]float32, index.Values())
	for i := range values {
		values[i] = float32(2*random.Int32N(1<<24)+1-1<<24) / (1 << 24)
	}
	return &Matrix{index, values}, nil
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0x7370_6172_7365)) }

// keepEach appends each of the places from begin to end with probability p.
// It draws the gaps between them, so its time grows with what it keeps.
func keepEach(places []int64, random *rand.Rand, begin, end int64, p float64) []int64 {
	if p == 0 {
		return places
	}
	rate := -math.Log1p(-p)
	for place := begin; place < end; place++ {
		gap := random.ExpFloat64() / rate
		if gap >= float64(end-place) {
			break
		}
		place += int64(gap)
		places = append(places, place)
	}
	return places
}

// blocksAt is the number of blocks that a density asks for, rounded up.
func blocksAt(s csr.Shape, density float64) (int, error) {
	// 0.07·100 is a hair above 7 in floating point, and must not become 8.
	blocks := math.Ceil(density * float64(s.Places()) * (1 - 0x1p-50))
	if blocks*float64(s.Area()) > csr.MaxValues {
		return 0, fmt.Errorf("a matrix of %v at density %v exceeds the limit of %d stored values", s, density, csr.MaxValues)
	}
	return int(blocks), nil
}
