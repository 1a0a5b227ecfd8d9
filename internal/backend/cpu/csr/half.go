package csr

import "github.com/x448/float16"

// HalfSums returns kernels that round every partial sum to IEEE binary16, as hardware with half accumulators does.
// They are for studying that error: no processor that we support has them, so they are slow.
func HalfSums() *Kernels { return &halfKernels }

const halfWidth, halfRate = 8, 0.15

var halfKernels = Kernels{
	tiles:    []variant[tileFunc]{{1, halfWidth, halfRate, halfTile}},
	elements: variant[elementsFunc]{1, halfWidth, halfRate, halfElements},
	samples:  variant[samplesFunc]{1, halfWidth, halfRate, halfSamples},
	gather:   portableGather,
	dots:     []variant[dotsFunc]{{1, 0, halfRate, halfDots}},
}

// RoundToHalf returns the nearest value that IEEE binary16 holds.
func RoundToHalf(v float32) float32 { return float16.Fromfloat32(v).Float32() }

func halfAxpy(sums *[halfWidth]float32, w float32, x []float32) {
	for j := range sums {
		sums[j] = RoundToHalf(sums[j] + w*x[j])
	}
}

func halfTile(out, panel, values, _ []float32, first, at, _ []int32, _, depthStep, depth int, resume bool) {
	sums := (*[halfWidth]float32)(out)
	if !resume {
		clear(sums[:])
	}
	for k, row := range first {
		for t := range depth {
			halfAxpy(sums, values[int(at[k])+t*depthStep], panel[(int(row)+t)*halfWidth:])
		}
	}
}

func halfElements(out, panel, values []float32, first []int32) {
	sums := (*[halfWidth]float32)(out)
	clear(sums[:])
	for k, row := range first {
		halfAxpy(sums, values[k], panel[int(row)*halfWidth:])
	}
}

func halfSamples(out, dy, panel []float32, first []int32) {
	for k, row := range first {
		out[k] = halfDot(out[k], dy[:halfWidth], panel[int(row)*halfWidth:])
	}
}

func halfDots(out, dy, x []float32, first, at []int32, _, stride, n, _ int) {
	for k, row := range first {
		out[at[k]] = halfDot(out[at[k]], dy[:n], x[int(row)*stride:])
	}
}

func halfDot(sum float32, left, right []float32) float32 {
	for t, v := range left {
		sum = RoundToHalf(sum + v*right[t])
	}
	return sum
}
