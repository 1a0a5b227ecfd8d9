package tokenfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// parseHeaderless returns the layout of a file without a header. It refuses one whose ids are evidently
// of another type, but never guesses that type to read them.
func parseHeaderless(head []byte) (Layout, error) {
	le, be := binary.LittleEndian, binary.BigEndian
	var name string
	switch {
	case allIDs(head, 8, func(b []byte) float64 { return float64(int64(le.Uint64(b))) }):
		name = "int64"
	case isEarlyLLMC(head):
		return Layout{Width: 4, Count: -1}, nil
	case allIDs(head, 4, func(b []byte) float64 { return float64(int32(le.Uint32(b))) }) && !isTinyVocabulary(head):
		name = "int32"
	case allIDs(head, 8, func(b []byte) float64 { return float64(int64(be.Uint64(b))) }),
		allIDs(head, 4, func(b []byte) float64 { return float64(int32(be.Uint32(b))) }):
		name = "big-endian"
	case allIDs(head, 8, func(b []byte) float64 { return math.Float64frombits(le.Uint64(b)) }),
		allIDs(head, 4, func(b []byte) float64 { return float64(math.Float32frombits(le.Uint32(b))) }):
		name = "floating-point"
	default:
		return Layout{Width: 2, Count: -1}, nil
	}
	return Layout{}, fmt.Errorf("its ids seem to be %s, and a token file without a header is read as uint16; "+
		"save them as integers with numpy.save, whose .npy file records their type", name)
}

// isEarlyLLMC reports whether the upper half of every four bytes is zero.
func isEarlyLLMC(head []byte) bool {
	if len(head) < 64 || len(head)%4 != 0 || bytes.Count(head, []byte{0}) == len(head) {
		return false
	}
	for i := range len(head) / 4 {
		if word(head, i)>>16 != 0 {
			return false
		}
	}
	return true
}

// allIDs reports whether head, as values of the given size, has only plausible ids, and too many different ones to be chance.
func allIDs(head []byte, size int, value func([]byte) float64) bool {
	const ignored, largestVocabulary, several = -100, 1 << 19, 3
	if len(head)%size != 0 {
		return false
	}
	seen := map[float64]bool{}
	for b := range slices.Chunk(head, size) {
		id := value(b)
		if id < ignored || id >= largestVocabulary || id != math.Trunc(id) {
			return false
		}
		seen[id] = true
	}
	delete(seen, 0)
	return len(seen) >= several || len(seen) > 0 && size == 8 && len(head) >= 64
}

// isTinyVocabulary reports whether uint16 ids are so small that pairs of them pass for int32 ids.
func isTinyVocabulary(head []byte) bool { return Largest(head, 2) < 256 }
