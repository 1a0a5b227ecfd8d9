package simd

import (
	"math"
	"unsafe"
)

// portableLoops returns the plain Go twins of the vector kernels.
func portableLoops[T Float]() Loops[T] {
	k := kernels[T]{
		add: addPortable[T], sub: subPortable[T], mul: mulPortable[T], div: divPortable[T], mulAdd: mulAddPortable[T],
		scale: scalePortable[T], axpy: axpyPortable[T], shift: shiftPortable[T], fill: fillPortable[T],
		drop: dropPortable[T], adamW: adamWPortable[T],
		sum: sumPortable[T], sumSquares: sumSquaresPortable[T], largest: largestPortable[T], dot: dotPortable[T],
		expSum: expSumPortable[T], softmaxRows: softmaxRowsPortable[T], expRows: expRowsPortable[T],
		softmaxGradRows: softmaxGradRowsPortable[T],
		normRows:        normRowsPortable[T], normGradRows: normGradRowsPortable[T],
		dotRows: dotRowsPortable[T], axpyRows: axpyRowsPortable[T], addRows: addRowsPortable[T],
		widenRows: widenRowsPortable[T], dotRowsBFloat16: dotRowsBFloat16Portable[T],
		sine: sinePortable[T], power: powerPortable[T], wholePower: wholePowerPortable[T],
		clamp: clampPortable[T], clampGrad: clampGradPortable[T],
		packDots: packDotsPortable[T], dotTile: dotTilePortable(dotRowsPortable[T]), dotTileBFloat16: dotTilePortable(dotRowsBFloat16Portable[T]),
		swiGLU: swiGLUPortable[T], swiGLUGrad: swiGLUGradPortable[T], rotate: rotatePortable[T],
		copyPanelsA: copyPanelsPortable[T](portableRows), copyPanelsB: copyPanelsPortable[T](portableCols),
		transposeBlocks: transposePortable[T], peak: peakPortable[T],
	}
	for f := range funcCount {
		k.apply[f], k.applyGrad[f] = applyPortable[T](f), applyGradPortable[T](f)
	}
	for r := range portableRows {
		k.tileByRow[r], k.tileByDepth[r] = tilePortable[T](r+1, true), tilePortable[T](r+1, false)
	}
	return Loops[T]{Tile: Tile{Rows: portableRows, Cols: portableCols, BlockDepth: 256, BlockCols: 96}, kernels: k}
}

func isFloat32[T Float]() bool { return unsafe.Sizeof(T(0)) == 4 }

// flush turns a denormal float32 into 0.
func flush[T Float](x T) T {
	if isFloat32[T]() && x < 0x1p-126 && x > -0x1p-126 {
		return 0
	}
	return x
}

func addPortable[T Float](z, x, y []T) {
	for i := range z {
		z[i] = x[i] + y[i]
	}
}

func subPortable[T Float](z, x, y []T) {
	for i := range z {
		z[i] = x[i] - y[i]
	}
}

func mulPortable[T Float](z, x, y []T) {
	for i := range z {
		z[i] = x[i] * y[i]
	}
}

func divPortable[T Float](z, x, y []T) {
	for i := range z {
		z[i] = x[i] / y[i]
	}
}

func mulAddPortable[T Float](z, x, y []T) {
	for i := range z {
		z[i] += x[i] * y[i]
	}
}

func scalePortable[T Float](y, x []T, s T) {
	for i := range y {
		y[i] = x[i] * s
	}
}

func axpyPortable[T Float](y, x []T, s T) {
	for i := range y {
		y[i] += x[i] * s
	}
}

func shiftPortable[T Float](y, x []T, s T) {
	for i := range y {
		y[i] = x[i] + s
	}
}

func fillPortable[T Float](y []T, value T) {
	for i := range y {
		y[i] = value
	}
}

// put sets *to to value, or adds value to it.
func put[T Float](to *T, value T, add bool) {
	if add {
		value += *to
	}
	*to = value
}

// maskHash gives 31 random bits. The key enters after the first multiplication, so that two streams whose counters
// overlap are still unrelated. The multipliers are those of MurmurHash3's finalizer.
func maskHash(counter, key uint32) uint32 {
	h := (counter ^ counter>>16) * 0x85ebca6b
	h = (h ^ h>>13 ^ key) * 0xc2b2ae35
	h = (h ^ h>>16) * 0x85ebca6b
	return h >> 1
}

func dropPortable[T Float](y, x []T, counter, key, threshold uint32, scale T, add bool) {
	for i := range y {
		factor := scale
		if maskHash(counter+uint32(i), key) < threshold {
			factor = 0
		}
		put(&y[i], T(x[i]*factor), add) //nolint:unconvert // the conversion forbids a fused multiply-add
	}
}

func adamWPortable[T Float](w, g, m, v []T, gradScale, keep, beta1, rest1, beta2, rest2, rate, rootScale, epsilon T) {
	for i := range w {
		grad := g[i] * gradScale
		m[i] = flush(beta1*m[i] + rest1*grad)
		v[i] = flush(beta2*v[i] + rest2*grad*grad)
		w[i] = w[i]*keep - rate*(m[i]/(T(math.Sqrt(float64(v[i])))*rootScale+epsilon))
	}
}

// The sums are kept in float64, since a single float32 would be less accurate than the vector sets' many lanes.

func sumPortable[T Float](x []T) T {
	sum := 0.0
	for _, v := range x {
		sum += float64(v)
	}
	return T(sum)
}

func sumSquaresPortable[T Float](x []T) T { return dotPortable(x, x) }

func dotPortable[T Float](x, y []T) T {
	sum := 0.0
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return T(sum)
}

func largestPortable[T Float](x []T) T {
	largest := T(math.Inf(-1))
	for _, v := range x {
		largest = max(largest, v)
	}
	return largest
}
