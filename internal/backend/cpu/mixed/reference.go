package mixed

import "math"

// A run is scaled so that no value passes 32,767 and its norm is at most 46,000. Rounding adds at most 8 to the norm,
// so by Cauchy-Schwarz no partial sum of a product passes 46,008², which an int32 holds.
//
// The norm is found at a coarse scale that puts the largest value at 180. There no square overflows or underflows, and
// rounded to integers they add up exactly in a float32. So their order, which differs between kernels, changes no bit.
const (
	coarseTop    = 180        // MaxRun·180² < 2²³
	coarseSlack  = MaxRun / 2 // the most that rounding the squares can lose
	fineRatio    = 182        // 180·182 < 32,767
	greatestNorm = 46000
	leastTop     = 0x1p-110 // keeps the scale finite
)

// Reference is the product of one run in plain Go: r gets the dot product of each line of a with each line of b.
// A NaN or an infinity in a line makes all its products NaN.
func Reference(r Result, a, b Source) {
	rights, rightUnits := make([][]int16, b.Lines), make([]float32, b.Lines)
	for j := range rights {
		rights[j], rightUnits[j] = roundLine(b, j)
	}
	for i := range a.Lines {
		left, leftUnit := roundLine(a, i)
		for j, right := range rights {
			var sum int32
			for k, v := range left {
				sum += int32(v) * int32(right[k])
			}
			v := float32(float32(float32(sum)*leftUnit) * rightUnits[j]) // the conversions forbid fusing
			if len(r.Bias) > 0 {
				v += r.Bias[j]
			}
			if r.Add {
				v += r.C[i*r.Stride+j]
			}
			r.C[i*r.Stride+j] = v
		}
	}
}

// roundLine returns a line as integers, and what one of them is worth.
func roundLine(s Source, line int) (values []int16, unit float32) {
	at := func(k int) float32 { return s.Data[line*s.LineStride+k*s.DepthStride] }
	top := float32(leastTop)
	for k := range s.Depth {
		top = max(top, at(k), -at(k))
	}
	coarse, squares := coarseTop/top, 0.0
	for k := range s.Depth {
		y := float64(at(k) * coarse)
		squares += math.Round(y * y)
	}
	values = make([]int16, s.Depth)
	if squares == 0 {
		return values, 0
	}
	scale := min(greatestNorm/float32(math.Sqrt(squares+coarseSlack)), fineRatio) * coarse
	for k := range values {
		values[k] = int16(math.RoundToEven(float64(at(k)) * float64(scale)))
	}
	return values, 1 / scale
}
