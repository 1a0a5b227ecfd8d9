package cpu

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
)

func (m arithmetic[T]) RotaryTable(table, positions, frequencies buffer) {
	const grain = 256 // sines
	out, places, rates := m.of(table), array.Elements[int32](positions), m.of(frequencies)
	half := len(rates)
	sameLength("RotaryTable", len(out), 2*half*len(places))
	m.e.Split(len(places), rowGrain(grain, half), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			for j, rate := range rates {
				// The angle is rounded to T, as it was when published models were trained.
				sin, cos := math.Sincos(float64(T(places[i]) * rate))
				out[2*half*i+j], out[2*half*i+half+j] = T(cos), T(sin)
			}
		}
	})
}

func (m arithmetic[T]) Rotate(r backend.Rotation, y, x buffer, add bool) {
	to, from, table, loops := m.of(y), m.of(x), m.of(r.Table), simd.For[T](m.e.set)
	width := r.Heads * r.Size
	sameLength("Rotate", len(to), len(from))
	m.e.Split(rowsOf("Rotate", len(from), width), rowGrain(lightGrain, width), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			loops.Rotate(to[i*width:][:width], from[i*width:][:width], table[i*r.Size%len(table):][:r.Size], r.Inverse, add)
		}
	})
}
