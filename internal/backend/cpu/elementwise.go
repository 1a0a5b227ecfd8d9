package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"

	"github.com/gradus-ml/gradus/internal/backend"
)

// Map sets y = f(x).
func Map[T Float](e *Engine, f simd.Func, y, x []T) {
	sameLength("Map", len(y), len(x))
	loops := simd.For[T](e.set)
	e.Split(len(y), heavyGrain, func(lo, hi int) { loops.Map(f, y[lo:hi], x[lo:hi]) })
}

// MapGrad sets dx = dy·f′(x).
func MapGrad[T Float](e *Engine, f simd.Func, dx, dy, x []T, add bool) {
	sameLength("MapGrad", len(dx), len(dy), len(x))
	loops := simd.For[T](e.set)
	e.Split(len(dx), heavyGrain, func(lo, hi int) { loops.MapGrad(f, dx[lo:hi], dy[lo:hi], x[lo:hi], add) })
}

func (m arithmetic[T]) SwiGLU(y, gate, up buffer) {
	out, g, u, loops := m.of(y), m.of(gate), m.of(up), simd.For[T](m.e.set)
	sameLength("SwiGLU", len(out), len(g), len(u))
	m.e.Split(len(out), heavyGrain, func(lo, hi int) { loops.SwiGLU(out[lo:hi], g[lo:hi], u[lo:hi]) })
}

func (m arithmetic[T]) SwiGLUGrad(dGate, dUp, dy, gate, up buffer) {
	dg, du, grad, g, u, loops := m.of(dGate), m.of(dUp), m.of(dy), m.of(gate), m.of(up), simd.For[T](m.e.set)
	sameLength("SwiGLUGrad", len(grad), len(dg), len(du), len(g), len(u))
	m.e.Split(len(grad), heavyGrain, func(lo, hi int) { loops.SwiGLUGrad(dg[lo:hi], du[lo:hi], grad[lo:hi], g[lo:hi], u[lo:hi]) })
}

// Add sets z = x+y.
func Add[T Float](e *Engine, z, x, y []T) {
	sameLength("Add", len(z), len(x), len(y))
	loops := simd.For[T](e.set)
	e.Split(len(z), lightGrain, func(lo, hi int) { loops.Add(z[lo:hi], x[lo:hi], y[lo:hi]) })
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

// Dropout chooses the values to drop.
type Dropout = backend.Dropout

// maskOf returns the mask of a row from one of its places on.
func maskOf(d Dropout, row, place int) simd.Mask {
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
			loops.Drop(y[lo:end], x[lo:end], maskOf(d, row, place), add)
			lo = end
		}
	})
}
