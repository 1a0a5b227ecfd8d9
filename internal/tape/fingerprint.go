package tape

import (
	"math"
	"slices"
)

// A fingerprint is a sample of a value's elements, by which a replay that computes something else is noticed.
type fingerprint []float64

const fingerprintSize = 64

func (v *Var) fingerprint() fingerprint {
	size := v.layout.Size()
	if size == 0 {
		return nil
	}
	buffer := v.tape.pin(v.store)
	defer v.tape.unpin(v.store)
	sample := make(fingerprint, min(size, fingerprintSize))
	for i := range sample {
		const prime = 2654435761 // so that the sample keeps to no row or column
		index, at := int(uint64(i)*prime%uint64(size)), v.layout.Offset
		for axis, extent := range slices.Backward(v.layout.Shape) {
			at += index % extent * v.layout.Strides[axis]
			index /= extent
		}
		sample[i] = buffer.At(at)
	}
	return sample
}

// resembles allows for operations that round differently when they record, which can
// carry a few elements across a threshold. NaNs and infinities count as no difference.
func (f fingerprint) resembles(other fingerprint) bool {
	different := 0
	for i, a := range f {
		if b := other[i]; math.Abs(a-b) > 1e-3*(math.Abs(a)+math.Abs(b)) {
			different++
		}
	}
	return different <= len(f)/8
}
