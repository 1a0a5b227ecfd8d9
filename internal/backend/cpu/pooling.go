package cpu

import (
	"math"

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

// eachPlane calls visit on all threads, with each plane's part of x and y, and scratch memory of that size.
func eachPlane[T Float, R pool.Element](e *Engine, p Pooling, y, x []T, scratch int, visit func(plane int, y, x []T, room []R)) {
	in, out := p.Height*p.Width, len(p.Rows)*len(p.Cols)
	count := rowsOf("Pooling", len(x), in)
	sameLength("Pooling", count*out, len(y))
	e.Split(count, rowGrain(heavyGrain, max(in, out)), func(lo, hi int) {
		room := pool.Get[R](e.pool, scratch)
		defer pool.Put(e.pool, room)
		for plane := lo; plane < hi; plane++ {
			visit(plane, y[plane*out:][:out], x[plane*in:][:in], room)
		}
	})
}

// AveragePool sets y to the average of each window of x.
func AveragePool[T Float](e *Engine, p Pooling, y, x []T) {
	loops := simd.For[T](e.set)
	eachPlane(e, p, y, x, p.Width, func(_ int, y, x, sums []T) {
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
	eachPlane(e, p, dy, dx, p.Width, func(_ int, dy, dx, shares []T) {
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
	eachPlane(e, p, y, x, 0, func(plane int, y, x []T, _ []int32) {
		places := places[plane*len(y):]
		for _, row := range p.Rows {
			for j, col := range p.Cols {
				place := largestIn(x, row.Lo*p.Width+col.Lo, row.Hi*p.Width, col.Hi-col.Lo, p.Width)
				y[j], places[j] = x[place], int32(place)
			}
			y, places = y[len(p.Cols):], places[len(p.Cols):]
		}
	})
}

// largestIn searches the rows of cols values that begin from first up to end. It compares integers,
// which needs no branch: one on floats would be mispredicted half of the time.
func largestIn[T Float](x []T, first, end, cols, stride int) (place int) {
	best := int64(math.MinInt64)
	for ; first < end; first += stride {
		for i, value := range x[first : first+cols] {
			bits := int64(math.Float64bits(float64(value)))
			rank := bits & math.MaxInt64
			if uint64(bits)-1<<63 <= 0x7ff<<52 { // negative, and no NaN
				rank = -rank
			}
			if at := first + i; rank > best {
				best, place = rank, at
			}
		}
	}
	return place
}

// MaxPoolGrad is the gradient of [MaxPool].
func MaxPoolGrad[T Float](e *Engine, p Pooling, dx, dy []T, places []int32, add bool) {
	sameLength("MaxPoolGrad", len(dy), len(places))
	eachPlane(e, p, dy, dx, 0, func(plane int, dy, dx []T, _ []int32) {
		if !add {
			clear(dx)
		}
		for i, place := range places[plane*len(dy):][:len(dy)] {
			dx[place] += dy[i]
		}
	})
}
