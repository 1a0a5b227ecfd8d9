package simd

import (
	"fmt"
	"math"
	"math/bits"
)

// sameLength panics unless all the lengths are equal. A loop with two slices repeats one.
func sameLength(op string, a, b, c int) {
	if a != b || a != c {
		lengthFault(op, a, b, c)
	}
}

func lengthFault(op string, a, b, c int) {
	panic(fmt.Sprintf("simd: %s: slices of unequal lengths (%d, %d, %d)", op, a, b, c))
}

// optional panics unless a slice is absent or has the length wanted.
func optional(op string, length, want int) {
	if length != 0 && length != want {
		panic(fmt.Sprintf("simd: %s: a slice has %d values, not %d", op, length, want))
	}
}

// reach returns the offset of the last of count ≥ 1 items. A negative stride or an overflow gives an offset that
// no slice holds, and to which two more can be added.
func reach(count, stride int) uint64 {
	const beyond = math.MaxUint64 / 4
	high, low := bits.Mul64(uint64(count-1), uint64(stride))
	if high != 0 || low > beyond {
		return beyond
	}
	return low
}

// holds panics unless a slice of the given length holds rows rows of cols values.
func holds(op string, length, rows, cols, stride int) {
	if rows < 0 || cols < 0 || rows > 0 && cols > 0 && reach(rows, stride)+reach(cols, 1) >= uint64(length) {
		panic(fmt.Sprintf("simd: %s: %d values don't hold %d rows of %d at stride %d", op, length, rows, cols, stride))
	}
}
