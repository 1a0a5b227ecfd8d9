package mixed

import (
	"fmt"
	"unsafe"
)

// Result is where the product of one run goes.
type Result struct {
	C      []float32
	Stride int
	Bias   []float32 // nil, or one value for each column
	Add    bool
}

// Multiply gives r the bits that [Reference] would for the sources of a and b.
// Meanwhile it fetches next into the cache, which is what the caller will round next, or empty.
func (k *Kernels) Multiply(r Result, a, b Run, next Source) {
	if a.lines == 0 || b.lines == 0 {
		return
	}
	if a.width != b.width || r.Stride < 0 || int64(a.lines-1)*int64(r.Stride)+int64(b.lines) > int64(len(r.C)) ||
		len(r.Bias) != 0 && len(r.Bias) != b.lines || (b.lines+k.Cols-1)/k.Cols*k.Cols > len(b.units) {
		panic(fmt.Sprintf("mixed: a %d×%d product doesn't fit its operands, or %d values at stride %d", a.lines, b.lines, len(r.C), r.Stride))
	}
	pieces, length, stride := next.Lines, next.Depth, next.LineStride
	if next.DepthStride != 1 {
		pieces, length, stride = next.Depth, next.Lines, next.DepthStride
	}
	strips := (a.lines + k.Rows - 1) / k.Rows
	for strip := range strips {
		top, first, end := strip*k.Rows, strip*pieces/strips, (strip+1)*pieces/strips
		var ahead []float32
		if first < end {
			ahead = next.Data[first*stride:]
		}
		k.strip(r.C[top*r.Stride:], a.words[top*runWords:][:k.Rows*runWords], a.units[top:][:k.Rows], b.words, b.units, r.Bias, ahead,
			r.Stride, a.width, min(k.Rows, a.lines-top), b.lines, end-first, length, stride, r.Add)
	}
}

// Share returns one of n parts of s, for products that divide its fetching between them.
func (s Source) Share(i, n int) Source {
	count, stride := &s.Lines, s.LineStride
	if s.DepthStride != 1 {
		count, stride = &s.Depth, s.DepthStride
	}
	first, end := i**count/n, (i+1)**count/n
	if first == end {
		return Source{}
	}
	s.Data, *count = s.Data[first*stride:], end-first
	return s
}

// Halves describes bfloat16 values as a Source that covers the same memory, which is good only for fetching.
func Halves(data []uint16, lines, depth, lineStride, depthStride int) Source {
	if len(data) < 2 {
		return Source{}
	}
	words := unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), len(data)/2)
	if depthStride == 1 {
		return Source{words, lines, depth / 2, lineStride / 2, 1}
	}
	return Source{words, lines / 2, depth, 1, depthStride / 2}
}
