package simd

import (
	"github.com/gradus-ml/gradus/internal/backend"
)

// AdamW holds the settings of one step.
type AdamW = backend.AdamW

// StepAdamW updates the weights w and the moments m and v from the gradient g, in one pass and as PyTorch does.
// A moment that would be a denormal float32 becomes 0, as those of an unused weight would stay denormal, and slow.
func (l *Loops[T]) StepAdamW(h AdamW, w, g, m, v []T) {
	sameLength("StepAdamW", len(w), len(g), len(g))
	sameLength("StepAdamW", len(w), len(m), len(v))
	rate, rootScale := h.Corrected()
	l.adamW(w, g, m, v, T(h.GradScale), T(1-h.Rate*h.Decay),
		T(h.Beta1), T(1-h.Beta1), T(h.Beta2), T(1-h.Beta2), T(rate), T(rootScale), T(h.Epsilon))
}
