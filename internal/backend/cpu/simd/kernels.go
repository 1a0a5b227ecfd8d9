package simd

// kernels is the table that each set fills. Nothing here checks a length: the methods of [Loops] do, and say what
// each entry computes. Arguments go by value, because a pointer passed through a table would escape to the heap.
type kernels[T Float] struct {
	apply     [funcCount]func(y, x []T)
	applyGrad [funcCount]func(dx, dy, x []T, add bool)

	add, sub, mul, div, mulAdd func(z, x, y []T)
	scale, axpy, shift         func(y, x []T, s T)
	fill                       func(y []T, value T)
	drop                       func(y, x []T, counter, key, threshold uint32, scale T, add bool)
	adamW                      func(w, g, m, v []T, gradScale, keep, beta1, rest1, beta2, rest2, rate, rootScale, epsilon T)

	// sine returns 0 unless it copied some angles. power takes a finite exponent other than 0, and −1 to that power.
	sine       func(y, x []T, quarters int) (missed T)
	power      func(y, x []T, exponent, ofMinusOne, scale T)
	wholePower func(y, x []T, times int, root, inverse bool, scale T)
	clamp      func(y, x []T, low, high T)
	clampGrad  func(dx, dy, x []T, low, high T)

	swiGLU     func(y, gate, up []T)
	swiGLUGrad func(dGate, dUp, dy, gate, up []T)
	rotate     func(y, x, cos, sin []T, heads int, sign T, add bool)

	sum, sumSquares, largest func(x []T) T
	dot                      func(x, y []T) T
	expSum                   func(y, x []T, scale, shift T) T

	// Row i of a block has min(cols, visible+i) visible values, or none if that is negative.
	softmaxRows     func(y, x, stats []T, rows, cols, stride, visible int, scale T)
	expRows         func(y, x, stats []T, rows, cols, stride, visible int, scale T)
	softmaxGradRows func(dx, dy, y, dots []T, rows, cols, stride, visible int, scale T, add bool)

	// In these an empty gain, bias, stats, dx, dGain or dBias is absent. perCol is 1/cols.
	normRows     func(y, x, gain, bias, stats []T, rows, cols int, perCol, epsilon T, center bool)
	normGradRows func(dx, dGain, dBias, dy, x, gain, stats []T, rows, cols int, perCol T, center, add bool)

	dotRows  func(y, a, x []T, stride int, add bool)
	axpyRows func(y, a, x []T, stride int)
	addRows  func(y, a []T, rows, stride int)

	// These take rows that are a multiple of BFloat16Run long, and their strides count pairs of values.
	widenRows       func(y []T, x []uint16, rows, cols, yStride, xStride int)
	dotRowsBFloat16 func(y []T, a []uint16, x []T, stride int, add bool)

	// dotTile is dotRows with add, for DotTileRows rows and the vectors that packDots wrote, whose depth is whole runs.
	// It prefetches as much as it reads of a, or slowly half of that, from that far ahead.
	packDots        func(dst, x []T, count, depth, stride int)
	dotTile         dotTileKernel[T, T]
	dotTileBFloat16 dotTileKernel[T, uint16]

	// copyPanels cuts each of depth rows of src into count pieces of a panel's width, and puts them in count panels.
	copyPanelsA, copyPanelsB func(dst, src []T, count, depth, stride int)
	// transposeBlocks takes rows and cols that are multiples of transposeSide. Only a set whose vectors are whole
	// cache lines has transposeLines, which takes multiples of twice that.
	transposeBlocks, transposeLines func(dst, src []T, rows, cols, dstStride, srcStride int)

	// Entry r-1 computes r rows, a tile for each panel of B.
	// tileByRow reads A with a depth stride of 1, and tileByDepth with a row stride of 1.
	tileByRow, tileByDepth [maxTileRows]tileFunc[T]
	peak                   func(steps int) T
}

// tileFunc computes cols columns of one panel of rows. aStride is the stride of A that isn't 1.
type tileFunc[T Float] = func(c, a, b, bias []T, cStride, aStride, bStride, bPanel, depth, cols int, add bool)

const (
	maxTileRows   = 8
	transposeSide = 8
)
