package sparse

import (
	"fmt"
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
)

// Prune keeps the heaviest blocks of a row-major matrix: the fraction density of them, rounded up.
// A block's weight is the sum of its absolute values, and of equal ones the first is kept.
func Prune(shape Shape, dense []float32, density float64) (*Matrix, error) {
	s := shape.internal()
	if err := checkDense(s, dense); err != nil {
		return nil, err
	}
	if err := checkDensity(density); err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	blocks, err := blocksAt(s, density)
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	scores := make([]float32, s.Places())
	s.AddMagnitudes(scores, csr.Whole(s, dense))
	return sampleDense(s, highest(scores, blocks), dense)
}

// highest returns, in ascending order, where the n highest scores are. Of equal scores the first wins.
// Signs are ignored, and NaN is highest of all.
func highest(scores []float32, n int) []int64 {
	// Magnitudes sort as their bits do, so the n-th highest can be found a byte at a time.
	rank := func(score float32) uint32 { return math.Float32bits(score) << 1 }
	var threshold, known uint32
	ties := n // how many of the scores that match the threshold so far are wanted
	for shift := 24; shift >= 0; shift -= 8 {
		var counts [256]int
		for _, score := range scores {
			if r := rank(score); r&known == threshold {
				counts[r>>shift&0xff]++
			}
		}
		digit := 255
		for ; counts[digit] < ties; digit-- {
			ties -= counts[digit]
		}
		threshold, known = threshold|uint32(digit)<<shift, known|0xff<<shift
	}
	places := make([]int64, 0, n)
	for i, score := range scores {
		if r := rank(score); r > threshold {
			places = append(places, int64(i))
		} else if r == threshold && ties > 0 {
			places, ties = append(places, int64(i)), ties-1
		}
	}
	return places
}
