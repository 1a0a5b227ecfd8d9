package cpu

import (
	"math"
	"slices"
	"unsafe"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// A Window is the inputs from Lo up to Hi along one axis, at least one. Size is their number for an average,
// which may count padding too.
type Window struct{ Lo, Hi, Size int }

// Pooling describes the reduction of planes of Height×Width to len(Rows)×len(Cols). Neither is empty.
type Pooling struct {
	Height, Width int
	Rows, Cols    []Window
}

// eachPlane calls visit on all threads, with each plane's part of x and y, and a row of scratch memory.
func eachPlane[T, R Float](e *Engine, p Pooling, y, x []T, visit func(plane int, y, x []T, room []R)) {
	in, out := p.Height*p.Width, len(p.Rows)*len(p.Cols)
	count := rowsOf("Pooling", len(x), in)
	sameLength("Pooling", count*out, len(y))
	e.Split(count, rowGrain(heavyGrain, max(in, out)), func(lo, hi int) {
		room := pool.Get[R](e.pool, p.Width)
		defer pool.Put(e.pool, room)
		for plane := lo; plane < hi; plane++ {
			visit(plane, y[plane*out:][:out], x[plane*in:][:in], room)
		}
	})
}

// AveragePool sets y to the average of each window of x.
func AveragePool[T Float](e *Engine, p Pooling, y, x []T) {
	loops := simd.For[T](e.set)
	eachPlane(e, p, y, x, func(_ int, y, x, sums []T) {
		for i, row := range p.Rows {
			clear(sums)
			loops.AddRows(sums, x[row.Lo*p.Width:], p.Width, row.Hi-row.Lo)
			for j, col := range p.Cols {
				y[i*len(p.Cols)+j] = sumShort(loops, sums[col.Lo:col.Hi]) / T(row.Size*col.Size)
			}
		}
	})
}

func sumShort[T Float](loops *simd.Loops[T], x []T) (sum T) {
	if len(x) >= leastRun {
		return loops.Sum(x)
	}
	for _, value := range x {
		sum += value
	}
	return sum
}

// AveragePoolGrad is the gradient of [AveragePool].
func AveragePoolGrad[T Float](e *Engine, p Pooling, dx, dy []T, add bool) {
	loops := simd.For[T](e.set)
	eachPlane(e, p, dy, dx, func(_ int, dy, dx, shares []T) {
		if !add {
			clear(dx)
		}
		for i, row := range p.Rows {
			clear(shares)
			for j, col := range p.Cols {
				share := dy[i*len(p.Cols)+j] / T(row.Size*col.Size)
				for at := col.Lo; at < col.Hi; at++ {
					shares[at] += share
				}
			}
			for at := row.Lo; at < row.Hi; at++ {
				line := dx[at*p.Width:][:p.Width]
				loops.Add(line, line, shares)
			}
		}
	})
}

// MaxPool sets y to the first largest value of each window of x, or to a NaN, and places to where that is in its plane.
func MaxPool[T Float](e *Engine, p Pooling, y []T, places []int32, x []T) {
	sameLength("MaxPool", len(y), len(places))
	eachPlane(e, p, y, x, func(plane int, y, x []T, room []float64) {
		places := places[plane*len(y):][:len(y)]
		for i, row := range p.Rows {
			found := places[i*len(p.Cols):][:len(p.Cols)]
			if singles, ok := any(x).([]float32); ok {
				p.findByKeys(found, singles, row, unsafe.Slice((*int64)(unsafe.Pointer(&room[0])), len(room)))
			} else {
				p.find(found, any(x).([]float64), row)
			}
		}
		for i, place := range places {
			y[i] = x[place]
		}
	})
}

// find gives the places of the largest values in one row of windows.
func (p *Pooling) find(places []int32, x []float64, row Window) {
	for j, col := range p.Cols {
		best := row.Lo*p.Width + col.Lo
		for i := row.Lo; i < row.Hi; i++ {
			for at := i*p.Width + col.Lo; at < i*p.Width+col.Hi; at++ {
				if !(x[at] <= x[best]) && !math.IsNaN(x[best]) {
					best = at
				}
			}
		}
		places[j] = int32(best)
	}
}

// findByKeys is find without its branch, which is mispredicted half of the time. An integer key has a value's rank
// above the complement of its place, so the largest key wins in any order: first down the columns, then along them.
func (p *Pooling) findByKeys(places []int32, x []float32, row Window, keys []int64) {
	for i := range keys {
		keys[i] = math.MinInt64
	}
	for i := row.Lo; i < row.Hi; i++ {
		raiseKeys(keys, x[i*p.Width:], i*p.Width)
	}
	for j, col := range p.Cols {
		places[j] = ^int32(slices.Max(keys[col.Lo:col.Hi]))
	}
}

func raiseKeys(keys []int64, x []float32, place int) {
	const infinity = 0xff << 23
	x, low := x[:len(keys)], int64(^uint32(place))
	for i, value := range x {
		bits := int32(math.Float32bits(value))
		size, sign := int64(bits&math.MaxInt32), int64(bits>>31)
		rank := (size ^ sign) - sign
		if size > infinity {
			rank = math.MaxInt32
		}
		keys[i] = max(keys[i], rank<<32|(low-int64(i)))
	}
}

// MaxPoolGrad is the gradient of [MaxPool].
func MaxPoolGrad[T Float](e *Engine, p Pooling, dx, dy []T, places []int32, add bool) {
	sameLength("MaxPoolGrad", len(dy), len(places))
	eachPlane(e, p, dy, dx, func(plane int, dy, dx, _ []T) {
		if !add {
			clear(dx)
		}
		for i, place := range places[plane*len(dy):][:len(dy)] {
			dx[place] += dy[i]
		}
	})
}
