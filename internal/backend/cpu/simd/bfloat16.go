package simd

import "math"

// BFloat16Run is how many bfloat16 values fill whole vectors on every set.
const BFloat16Run = 16

// Widen sets the rows of y, which follow each other, to those of the bfloat16 matrix x, exactly.
func (l *Loops[T]) Widen(y []T, x []uint16, rows, cols, stride int) {
	holds("Widen", len(y), rows, cols, cols)
	holds("Widen", len(x), rows, cols, stride)
	whole := cols - cols%BFloat16Run
	if stride%2 != 0 && rows > 1 {
		whole = 0
	}
	if whole > 0 {
		l.widenRows(y, x, rows, whole, cols, stride/2)
	}
	for i := 0; i < rows && whole < cols; i++ {
		widenRowsPortable(y[i*cols+whole:], x[i*stride+whole:], 1, cols-whole, 0, 0)
	}
}

// DotRowsBFloat16 gives the bits that [Loops.DotRows] would for the widened a.
// The stride and the length of x are multiples of BFloat16Run.
func (l *Loops[T]) DotRowsBFloat16(y []T, a []uint16, stride int, x []T, add bool) {
	holds("DotRowsBFloat16", len(a), len(y), len(x), stride)
	if (stride|len(x))%BFloat16Run != 0 {
		panic("simd: DotRowsBFloat16: the rows are not whole runs")
	}
	l.dotRowsBFloat16(y, a, x, stride/2, add)
}

func fromBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

func widenRowsPortable[T Float](y []T, x []uint16, rows, cols, yStride, xStride int) {
	for i := range rows {
		for j, bits := range x[2*i*xStride:][:cols] {
			y[i*yStride+j] = T(fromBFloat16(bits))
		}
	}
}

func dotRowsBFloat16Portable[T Float](y []T, a []uint16, x []T, stride int, add bool) {
	for i := range y {
		sum := 0.0
		for j, v := range x {
			sum += float64(v) * float64(fromBFloat16(a[2*i*stride+j]))
		}
		put(&y[i], T(sum), add)
	}
}
