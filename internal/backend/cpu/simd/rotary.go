package simd

// Rotate turns each head of x by the same angles, or back if inverse. The table holds their cosines and then their
// sines, and is as long as a head, whose values i and i+len(table)/2 are a point in a plane.
func (l *Loops[T]) Rotate(y, x, table []T, inverse, add bool) {
	half, heads := len(table)/2, len(x)/max(len(table), 1)
	sameLength("Rotate", len(y), len(x), heads*2*half)
	sign := T(1)
	if inverse {
		sign = -1
	}
	l.rotate(y, x, table[:half], table[half:], heads, sign, add)
}

func rotatePortable[T Float](y, x, cos, sin []T, heads int, sign T, add bool) {
	half := len(cos)
	for head := range heads {
		for i, c := range cos {
			at, s := 2*half*head+i, sin[i]*sign
			first, second := x[at], x[at+half]
			put(&y[at], first*c-second*s, add)
			put(&y[at+half], first*s+second*c, add)
		}
	}
}
