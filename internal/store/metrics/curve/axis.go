package curve

import (
	"math"
	"slices"
	"strconv"
)

// An axis maps the values from low to high onto the pixels from start to end.
type axis struct {
	low, high  float64
	start, end float64
	finest     float64 // the least distance between ticks
}

// newAxis spans the values, with a margin at each end.
func newAxis(values []float64, finest, start, end float64) axis {
	low, high := slices.Min(values), slices.Max(values)
	margin := 0.03 * (high - low)
	if high-low < finest {
		margin = max(1, math.Abs(low)/1e6) // a huge value would absorb 1
	}
	return axis{low - margin, high + margin, start, end, finest}
}

func (a axis) pixel(value float64) float64 {
	return a.start + (value-a.low)/(a.high-a.low)*(a.end-a.start)
}

type tick struct {
	value float64
	label string
}

// ticks marks multiples of 1, 2 or 5 times a power of ten.
func (a axis) ticks() []tick {
	const most = 8
	wanted := max((a.high-a.low)/most, a.finest)
	exponent := math.Floor(math.Log10(wanted))
	var gap float64
	for _, multiple := range []float64{10, 5, 2, 1} {
		if g := multiple * math.Pow(10, exponent); g >= wanted || gap == 0 {
			gap = g
		}
	}
	decimals := max(0, -int(math.Floor(math.Log10(gap)+1e-9)))
	var ticks []tick
	for i := range most + 1 {
		if x := (math.Ceil(a.low/gap) + float64(i)) * gap; x <= a.high {
			ticks = append(ticks, tick{x, strconv.FormatFloat(x, 'f', decimals, 64)})
		}
	}
	return ticks
}
