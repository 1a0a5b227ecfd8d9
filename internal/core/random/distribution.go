package random

import "math/rand/v2"

// Distribution names a standard one.
type Distribution uint64

// The distributions of [Draw].
const (
	Uniform Distribution = iota // from 0 up to but not including 1
	Normal
)

// Draw is [Fill] from a distribution. Both types get the same numbers, to their precision.
func Draw[T float32 | float64](dst []T, from Distribution, key uint64, offset int) {
	draw := (*rand.Rand).NormFloat64
	if from == Uniform {
		draw = (*rand.Rand).Float64
		if _, single := any(T(0)).(float32); single { // Rounding to the nearest could give 1.
			draw = func(r *rand.Rand) float64 { return float64(int32(r.Float64()*(1<<24))) / (1 << 24) }
		}
	}
	Fill(dst, Key(key, uint64(from)), offset, draw)
}
