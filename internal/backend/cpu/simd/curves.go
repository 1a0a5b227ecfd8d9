package simd

import "math"

// Sine sets y = sin(x + quarters·π/2), for quarters from 0 to 3. So 1 gives the cosine, and one more gives a derivative.
func (l *Loops[T]) Sine(y, x []T, quarters int) {
	sameLength("Sine", len(y), len(x), len(x))
	if l.sine(y, x, quarters) == 0 {
		return
	}
	for i, angle := range y { // A vector kernel copies the angles that are too large for it.
		if angle < -2 || angle > 2 {
			y[i] = T(sine(float64(angle), quarters))
		}
	}
}

// mostFactors is the largest power that is multiplied out. That is fast, and exact where it can be, but errors add up.
const mostFactors = 16

// Pow sets y = scale·x^exponent, with the special cases of [math.Pow]. As in PyTorch, the powers ±½ have those of a square root.
func (l *Loops[T]) Pow(y, x []T, exponent, scale T) {
	sameLength("Pow", len(y), len(x), len(x))
	switch size := math.Abs(float64(exponent)); {
	case size == 0.5:
		l.wholePower(y, x, 1, true, exponent < 0, scale)
	case size <= mostFactors && size == math.Trunc(size):
		l.wholePower(y, x, int(size), false, exponent < 0, scale)
	case size <= math.MaxFloat32:
		l.power(y, x, exponent, T(math.Pow(-1, size)), scale)
	default:
		powerPortable(y, x, exponent, 0, scale)
	}
}

// Clamp sets y = min(max(x, low), high). A NaN in any of them gives NaN.
func (l *Loops[T]) Clamp(y, x []T, low, high T) {
	sameLength("Clamp", len(y), len(x), len(x))
	if math.IsNaN(float64(low)) || math.IsNaN(float64(high)) {
		l.fill(y, T(math.NaN()))
		return
	}
	l.clamp(y, x, low, high)
}

// ClampGrad sets dx = dy where low ≤ x ≤ high, and 0 elsewhere, even if dy is infinite.
func (l *Loops[T]) ClampGrad(dx, dy, x []T, low, high T) {
	sameLength("ClampGrad", len(dx), len(dy), len(x))
	l.clampGrad(dx, dy, x, low, high)
}

func sine(x float64, quarters int) float64 {
	sign := float64(1 - quarters&2)
	if quarters&1 == 0 {
		return sign * math.Sin(x)
	}
	return sign * math.Cos(x)
}

func sinePortable[T Float](y, x []T, quarters int) (missed T) {
	for i := range y {
		y[i] = T(sine(float64(x[i]), quarters))
	}
	return 0
}

func powerPortable[T Float](y, x []T, exponent, _, scale T) {
	for i := range y {
		y[i] = scale * T(math.Pow(float64(x[i]), float64(exponent)))
	}
}

func wholePowerPortable[T Float](y, x []T, times int, root, inverse bool, scale T) {
	for i := range y {
		base, product := float64(x[i]), 1.0
		if root {
			base = math.Sqrt(base)
		}
		for range times {
			product *= base
		}
		if inverse {
			product = 1 / product
		}
		y[i] = scale * T(product)
	}
}

func clampPortable[T Float](y, x []T, low, high T) {
	for i := range y {
		y[i] = min(max(x[i], low), high)
	}
}

func clampGradPortable[T Float](dx, dy, x []T, low, high T) {
	for i := range dx {
		if low <= x[i] && x[i] <= high {
			dx[i] = dy[i]
		} else {
			dx[i] = 0
		}
	}
}
