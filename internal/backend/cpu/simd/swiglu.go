package simd

// SwiGLU sets y = SiLU(gate)·up.
func (l *Loops[T]) SwiGLU(y, gate, up []T) {
	sameLength("SwiGLU", len(y), len(gate), len(up))
	l.swiGLU(y, gate, up)
}

// SwiGLUGrad sets the gradients of both inputs of [Loops.SwiGLU].
func (l *Loops[T]) SwiGLUGrad(dGate, dUp, dy, gate, up []T) {
	sameLength("SwiGLUGrad", len(dy), len(gate), len(up))
	sameLength("SwiGLUGrad", len(dy), len(dGate), len(dUp))
	l.swiGLUGrad(dGate, dUp, dy, gate, up)
}

func swiGLUPortable[T Float](y, gate, up []T) {
	value, _ := scalarFunc(SiLU)
	for i := range y {
		y[i] = T(value(float64(gate[i])) * float64(up[i]))
	}
}

func swiGLUGradPortable[T Float](dGate, dUp, dy, gate, up []T) {
	value, slope := scalarFunc(SiLU)
	for i := range dy {
		grad, x := float64(dy[i]), float64(gate[i])
		dGate[i], dUp[i] = T(grad*float64(up[i])*slope(x)), T(grad*value(x))
	}
}
