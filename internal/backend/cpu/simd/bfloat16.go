package simd

import "math"

// BFloat16Run is how many bfloat16 values fill whole vectors on every set.
const BFloat16Run = 16

// Widen sets y to the bfloat16 values x, exactly.
func (l *Loops[T]) Widen(y []T, x []uint16) {
	sameLength("Widen", len(y), len(x), len(x))
	whole := len(y) - len(y)%BFloat16Run
	l.widen(y[:whole], x)
	widenPortable(y[whole:], x[whole:])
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

func widenPortable[T Float](y []T, x []uint16) {
	for i := range y {
		y[i] = T(fromBFloat16(x[i]))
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
