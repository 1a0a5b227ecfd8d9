package pool

import "unsafe"

const (
	alignment = 64 // a cache line, and the widest vector
	hugePage  = 2 << 20
)

// allocate returns size aligned zero bytes, with no capacity beyond them.
func allocate(size int) []byte {
	// Go aligns whole cache lines already, but doesn't promise to.
	b := make([]byte, (size+alignment-1)&^(alignment-1))
	if gapTo(b, alignment) != 0 {
		b = make([]byte, size+alignment)
		b = b[gapTo(b, alignment):]
	}
	b = b[:size:size]
	if size >= hugePage {
		preferHugePages(b)
	}
	return b
}

// gapTo returns the distance from the start of b to the next multiple of a power of two.
func gapTo(b []byte, multiple int) int {
	return int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) & uintptr(multiple-1))
}
