package tape

import (
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

const fingerprintSize = 64

// fingerprint returns a sample of a float value's elements, by which a replay that computes something else is noticed.
func (v *Var) fingerprint() array.Buffer {
	t, size := v.tape, v.layout.Size()
	if size == 0 || !v.dtype.IsFloat() {
		return array.Buffer{}
	}
	places := make([]int32, min(size, fingerprintSize))
	for i := range places {
		const prime = 2654435761 // so that the sample keeps to no row or column
		index, at := int(uint64(i)*prime%uint64(size)), 0
		for axis, extent := range slices.Backward(v.layout.Shape) {
			at += index % extent * v.layout.Strides[axis]
			index /= extent
		}
		places[i] = int32(min(at, math.MaxInt32))
	}
	memory := t.pin(v.store)
	defer t.unpin(v.store)
	on := t.runtime().Holder(memory)
	sample, ids := t.newResult(on, v.dtype, len(places)), t.borrow(on, array.Int32, len(places))
	defer t.free(ids)
	array.Convert(ids, array.Wrap(places))
	on.Math(v.dtype).Embed(sample, backend.View{Data: memory, Layout: v.layout}.Rest(), ids, 1)
	return sample
}

// resemble allows for operations that round differently when they record, which can
// carry a few elements across a threshold. NaNs and infinities count as no difference.
func resemble(first, second array.Buffer) bool {
	first, second = first.Host(), second.Host()
	different := 0
	for i := range first.Len() {
		if a, b := first.At(i), second.At(i); math.Abs(a-b) > 1e-3*(math.Abs(a)+math.Abs(b)) {
			different++
		}
	}
	return different <= first.Len()/8
}
