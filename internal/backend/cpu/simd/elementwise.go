package simd

import "github.com/gradus-ml/gradus/internal/backend"

// Func names a function of one value.
type Func = backend.Func

// The functions of [Loops.Map]. In float32 they are good to about 1e-6, and Exp gives 0 in place of a denormal.
const (
	Exp       = backend.Exp
	Log       = backend.Log
	Sqrt      = backend.Sqrt
	Abs       = backend.Abs
	ReLU      = backend.ReLU
	GELU      = backend.GELU
	GELUErf   = backend.GELUErf
	SiLU      = backend.SiLU
	Sigmoid   = backend.Sigmoid
	Tanh      = backend.Tanh
	funcCount = backend.Funcs
)

// Map sets y = f(x).
func (l *Loops[T]) Map(f Func, y, x []T) {
	sameLength("Map", len(y), len(x), len(x))
	l.apply[f](y, x)
}

// MapGrad sets dx = dy·f′(x).
func (l *Loops[T]) MapGrad(f Func, dx, dy, x []T, add bool) {
	sameLength("MapGrad", len(dx), len(dy), len(x))
	l.applyGrad[f](dx, dy, x, add)
}

// Add sets z = x+y.
func (l *Loops[T]) Add(z, x, y []T) {
	sameLength("Add", len(z), len(x), len(y))
	l.add(z, x, y)
}

// Sub sets z = x−y.
func (l *Loops[T]) Sub(z, x, y []T) {
	sameLength("Sub", len(z), len(x), len(y))
	l.sub(z, x, y)
}

// Mul sets z = x·y.
func (l *Loops[T]) Mul(z, x, y []T) {
	sameLength("Mul", len(z), len(x), len(y))
	l.mul(z, x, y)
}

// Div sets z = x/y.
func (l *Loops[T]) Div(z, x, y []T) {
	sameLength("Div", len(z), len(x), len(y))
	l.div(z, x, y)
}

// MulAdd sets z += x·y.
func (l *Loops[T]) MulAdd(z, x, y []T) {
	sameLength("MulAdd", len(z), len(x), len(y))
	l.mulAdd(z, x, y)
}

// Scale sets y = x·s.
func (l *Loops[T]) Scale(y, x []T, s T) {
	sameLength("Scale", len(y), len(x), len(x))
	l.scale(y, x, s)
}

// Axpy sets y += x·s.
func (l *Loops[T]) Axpy(y, x []T, s T) {
	sameLength("Axpy", len(y), len(x), len(x))
	l.axpy(y, x, s)
}

// Shift sets y = x+s.
func (l *Loops[T]) Shift(y, x []T, s T) {
	sameLength("Shift", len(y), len(x), len(x))
	l.shift(y, x, s)
}

// Fill sets all of y to value.
func (l *Loops[T]) Fill(y []T, value T) { l.fill(y, value) }

// Sum returns Σx. Like the other sums it adds in T, so a caller with millions of values sums pieces in float64.
func (l *Loops[T]) Sum(x []T) T { return l.sum(x) }

// SumSquares returns Σx².
func (l *Loops[T]) SumSquares(x []T) T { return l.sumSquares(x) }

// Dot returns Σx·y.
func (l *Loops[T]) Dot(x, y []T) T {
	sameLength("Dot", len(x), len(y), len(y))
	return l.dot(x, y)
}

// Max returns the largest of x: −Inf if it is empty, and NaN if it holds one.
func (l *Loops[T]) Max(x []T) T { return l.largest(x) }

// Mask chooses the values that dropout keeps, with the same result on every set.
type Mask struct {
	Rate  float64 // the share that is dropped, from 0 to 1
	Key   uint64
	Row   int // with Key, names a stream of random numbers
	First int // the place in that stream of the slice's first value
}

// Drop sets y = x/(1−Rate) where the mask keeps a value, and x·0 elsewhere.
func (l *Loops[T]) Drop(y, x []T, m Mask, add bool) {
	sameLength("Drop", len(y), len(x), len(x))
	stream := mix64(mix64(m.Key) + uint64(m.Row))
	var threshold uint32 // of a 31-bit random number
	var scale T
	if m.Rate < 1 {
		threshold, scale = uint32(max(m.Rate, 0)*(1<<31)), T(1/(1-m.Rate))
	}
	l.drop(y, x, uint32(stream)+uint32(m.First), uint32(stream>>32), threshold, scale, add)
}

// mix64 is the output function of the SplitMix64 generator.
func mix64(z uint64) uint64 {
	z += 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
