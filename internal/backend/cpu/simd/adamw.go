package simd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
)

// AdamW holds the settings of one step.
type AdamW = backend.AdamW

// StepAdamW updates the weights w and the moments m and v from the gradient g, in one pass and as PyTorch does.
// A moment that would be a denormal float32 becomes 0, as those of an unused weight would stay denormal, and slow.
func (l *Loops[T]) StepAdamW(h AdamW, w, g, m, v []T) {
	sameLength("StepAdamW", len(w), len(g), len(g))
	sameLength("StepAdamW", len(w), len(m), len(v))
	step := float64(h.Step)
	rate := h.Rate / (1 - math.Pow(h.Beta1, step))
	rootScale := 1 / math.Sqrt(1-math.Pow(h.Beta2, step))
	l.adamW(w, g, m, v, T(h.GradScale), T(1-h.Rate*h.Decay),
		T(h.Beta1), T(1-h.Beta1), T(h.Beta2), T(1-h.Beta2), T(rate), T(rootScale), T(h.Epsilon))
}
