package kernel

import "github.com/gradus-ml/gradus/internal/kernel/simd"

// Func names a function of one value.
type Func = simd.Func

// The functions of [Map].
const (
	Exp     = simd.Exp
	Log     = simd.Log
	Sqrt    = simd.Sqrt
	Abs     = simd.Abs
	ReLU    = simd.ReLU
	GELU    = simd.GELU // the tanh form, as in GPT-2
	GELUErf = simd.GELUErf
	SiLU    = simd.SiLU
	Sigmoid = simd.Sigmoid
	Tanh    = simd.Tanh
)

// Map sets y = f(x).
func Map[T Float](e *Engine, f Func, y, x []T) {
	sameLength("Map", len(y), len(x))
	loops := simd.For[T](e.set)
	e.Split(len(y), heavyGrain, func(lo, hi int) { loops.Map(f, y[lo:hi], x[lo:hi]) })
}

// MapGrad sets dx = dy·f′(x).
func MapGrad[T Float](e *Engine, f Func, dx, dy, x []T, add bool) {
	sameLength("MapGrad", len(dx), len(dy), len(x))
	loops := simd.For[T](e.set)
	e.Split(len(dx), heavyGrain, func(lo, hi int) { loops.MapGrad(f, dx[lo:hi], dy[lo:hi], x[lo:hi], add) })
}

// Add sets z = x+y.
func Add[T Float](e *Engine, z, x, y []T) { binary(e, "Add", (*simd.Loops[T]).Add, z, x, y) }

// Sub sets z = x−y.
func Sub[T Float](e *Engine, z, x, y []T) { binary(e, "Sub", (*simd.Loops[T]).Sub, z, x, y) }

// Mul sets z = x·y.
func Mul[T Float](e *Engine, z, x, y []T) { binary(e, "Mul", (*simd.Loops[T]).Mul, z, x, y) }

// Div sets z = x/y.
func Div[T Float](e *Engine, z, x, y []T) { binary(e, "Div", (*simd.Loops[T]).Div, z, x, y) }

// MulAdd sets z += x·y.
func MulAdd[T Float](e *Engine, z, x, y []T) { binary(e, "MulAdd", (*simd.Loops[T]).MulAdd, z, x, y) }

func binary[T Float](e *Engine, op string, loop func(l *simd.Loops[T], z, x, y []T), z, x, y []T) {
	sameLength(op, len(z), len(x), len(y))
	loops := simd.For[T](e.set)
	if len(z) <= lightGrain { // broadcasting calls this a row at a time: spare it the closure
		loop(loops, z, x, y)
		return
	}
	e.Split(len(z), lightGrain, func(lo, hi int) { loop(loops, z[lo:hi], x[lo:hi], y[lo:hi]) })
}

// Scale sets y = x·s.
func Scale[T Float](e *Engine, y, x []T, s T, add bool) {
	sameLength("Scale", len(y), len(x))
	loops := simd.For[T](e.set)
	e.Split(len(y), lightGrain, func(lo, hi int) {
		if add {
			loops.Axpy(y[lo:hi], x[lo:hi], s)
		} else {
			loops.Scale(y[lo:hi], x[lo:hi], s)
		}
	})
}

// Copy sets y = x.
func Copy[T Float](e *Engine, y, x []T) {
	sameLength("Copy", len(y), len(x))
	e.Split(len(y), lightGrain, func(lo, hi int) { copy(y[lo:hi], x[lo:hi]) })
}

// Fill sets all of y to value.
func Fill[T Float](e *Engine, y []T, value T) {
	loops := simd.For[T](e.set)
	e.Split(len(y), lightGrain, func(lo, hi int) { loops.Fill(y[lo:hi], value) })
}

// Dropout chooses the values to drop. The choice depends on Key, on FirstRow plus a value's row, and
// on its place in that row alone, so a batch gets the same mask however it is divided.
type Dropout struct {
	Rate     float64
	Key      uint64
	FirstRow int
}

// mask returns the mask of a row from one of its places on.
func (d Dropout) mask(row, place int) simd.Mask {
	return simd.Mask{Rate: d.Rate, Key: d.Key, Row: d.FirstRow + row, First: place}
}

// Drop sets y = x/(1−Rate) where a value is kept, and 0 elsewhere. It is its own gradient.
func Drop[T Float](e *Engine, d Dropout, y, x []T, rowSize int, add bool) {
	sameLength("Drop", len(y), len(x))
	rowsOf("Drop", len(x), rowSize)
	loops := simd.For[T](e.set)
	e.Split(len(y), heavyGrain, func(lo, hi int) {
		for lo < hi {
			row, place := lo/rowSize, lo%rowSize
			end := min(hi, lo+rowSize-place)
			loops.Drop(y[lo:end], x[lo:end], d.mask(row, place), add)
			lo = end
		}
	})
}
