// Package random derives independent random streams from counters and names,
// so that no draw depends on which thread or replica made the ones before it.
package random

import (
	"hash/fnv"
	"math/rand/v2"
)

// Key mixes numbers into one, by the SplitMix64 finalizer.
func Key(parts ...uint64) uint64 {
	var key uint64
	for _, part := range parts {
		key = (key ^ part) + 0x9e3779b97f4a7c15
		key = (key ^ key>>30) * 0xbf58476d1ce4e5b9
		key = (key ^ key>>27) * 0x94d049bb133111eb
		key ^= key >> 31
	}
	return key
}

// NameKey returns the key of one name under a seed.
func NameKey(seed uint64, name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return Key(seed, hash.Sum64())
}

// streamLength is the number of elements that share a generator.
const streamLength = 1 << 10

// Fill writes the elements from offset on of the endless sequence that key and draw define.
func Fill[T float32 | float64](dst []T, key uint64, offset int, draw func(*rand.Rand) float64) {
	var source rand.PCG
	generator := rand.New(&source)
	for len(dst) > 0 {
		stream, skip := offset/streamLength, offset%streamLength
		source.Seed(key, Key(key, uint64(stream)))
		for range skip {
			draw(generator)
		}
		n := min(streamLength-skip, len(dst))
		for i := range dst[:n] {
			dst[i] = T(draw(generator))
		}
		dst, offset = dst[n:], offset+n
	}
}
