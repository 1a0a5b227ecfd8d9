package kernel

import "github.com/gradus-ml/gradus/internal/kernel/simd"

// AdamW holds the settings of one step. Step counts from 1, and gradients are first multiplied by GradScale.
type AdamW = simd.AdamW

// StepAdamW updates the weights w and the moments m and v from the gradient g, as torch.optim.AdamW does.
func StepAdamW[T Float](e *Engine, h AdamW, w, g, m, v []T) {
	sameLength("StepAdamW", len(w), len(g), len(m), len(v))
	loops := simd.For[T](e.set)
	if e.Threads() == 1 { // an optimizer calls this for each of thousands of pieces, so make no closure
		loops.StepAdamW(h, w, g, m, v)
		return
	}
	e.Split(len(w), lightGrain, func(lo, hi int) { loops.StepAdamW(h, w[lo:hi], g[lo:hi], m[lo:hi], v[lo:hi]) })
}

// SGD holds the settings of one step. Gradients are first multiplied by GradScale.
type SGD struct {
	Rate, Momentum, Decay, GradScale float64
	Nesterov                         bool
}

// StepSGD updates the weights w and their velocity from the gradient g, as torch.optim.SGD does.
// Without momentum, velocity may be nil.
func StepSGD[T Float](e *Engine, h SGD, w, g, velocity []T) {
	sameLength("StepSGD", len(w), len(g))
	if h.Momentum != 0 || len(velocity) != 0 {
		sameLength("StepSGD", len(w), len(velocity))
	}
	e.Split(len(w), heavyGrain, func(lo, hi int) { stepSGD(h, w[lo:hi], g[lo:hi], window(velocity, lo, hi)) })
}

func stepSGD[T Float](h SGD, w, g, velocity []T) {
	// An unused weight's velocity would decay into a denormal, which is slow, and stay there.
	const leastNormal = 0x1p-126
	rate, momentum, decay, scale := T(h.Rate), T(h.Momentum), T(h.Decay), T(h.GradScale)
	for i := range w {
		step := g[i]*scale + decay*w[i]
		if velocity != nil {
			v := momentum*velocity[i] + step
			if max(v, -v) < leastNormal {
				v = 0
			}
			velocity[i] = v
			if h.Nesterov {
				step += momentum * v
			} else {
				step = v
			}
		}
		w[i] -= rate * step
	}
}
