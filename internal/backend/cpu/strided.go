package cpu

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// This file runs the vector loops on views in place, a run of elements at a time.

// leastRun is the fewest elements worth calling a vector loop.
const leastRun = 8

// strided is memory seen through a layout.
type strided[T Float] struct {
	data   []T
	layout array.Layout
}

// repeats reports whether each run is one repeated element.
func repeats(l array.Layout) bool { return !l.Contiguous() && array.NewWalk(l).Steps()[0] == 0 }

// hasRuns reports whether a view's runs are long, and each contiguous or one repeated element.
func hasRuns(l array.Layout) bool {
	if l.Contiguous() {
		return true
	}
	walk := array.NewWalk(l)
	return walk.Steps()[0] <= 1 && walk.RunLength() >= leastRun
}

// contiguousCopy returns a copy of v in a buffer from the pool.
func (e *Engine) contiguousCopy(v backend.View) backend.View {
	copied := backend.Contiguous(e.Borrow(v.Data.DType(), v.Size()), v.Shape...)
	e.Copy(copied, v)
	return copied
}

// binaryLoop is an elementwise loop of two inputs, such as (*simd.Loops[T]).Add.
type binaryLoop[T Float] func(l *simd.Loops[T], z, x, y []T)

func (m arithmetic[T]) Combine(op backend.Binary, z buffer, x, y backend.View, add bool) {
	if !hasRuns(x.Layout) {
		x = m.e.contiguousCopy(x)
		defer m.e.Return(x.Data)
	}
	if !hasRuns(y.Layout) || repeats(x.Layout) && repeats(y.Layout) {
		y = m.e.contiguousCopy(y)
		defer m.e.Return(y.Data)
	}
	var loop binaryLoop[T]
	switch op {
	case backend.Add:
		loop = (*simd.Loops[T]).Add
	case backend.Sub:
		loop = (*simd.Loops[T]).Sub
	case backend.Mul:
		loop = (*simd.Loops[T]).Mul
	case backend.Div:
		loop = (*simd.Loops[T]).Div
	}
	out, a, b := m.of(z), strided[T]{m.of(x.Data), x.Layout}, strided[T]{m.of(y.Data), y.Layout}
	switch {
	case len(out) == 0:
	case !add:
		zip(m.e, loop, out, a, b)
	case repeats(x.Layout) || repeats(y.Layout): // zip needs its output as scratch.
		product := pool.Get[T](m.e.pool, len(out))
		defer pool.Put(m.e.pool, product)
		zip(m.e, loop, product, a, b)
		Scale(m.e, out, product, 1, true)
	default:
		zip(m.e, (*simd.Loops[T]).MulAdd, out, a, b)
	}
}

// zip runs loop over operands that have runs. One of them may repeat, and is then first spread out in z.
func zip[T Float](e *Engine, loop binaryLoop[T], z []T, x, y strided[T]) {
	loops := simd.For[T](e.Set())
	if n := len(z); n <= MoveGrain && x.layout.Contiguous() && y.layout.Contiguous() { // too small to be worth planning a walk
		loop(loops, z, x.data[x.layout.Offset:][:n], y.data[y.layout.Offset:][:n])
		return
	}
	walk := array.NewWalk(x.layout, y.layout)
	step, xs, ys := walk.Steps(), x.data, y.data
	e.Split(len(z), MoveGrain, func(lo, hi int) {
		rest := z[lo:hi]
		walk.Runs(lo, hi, func(at array.Offsets, n int) {
			out := rest[:n]
			rest = rest[n:]
			switch {
			case step[0] == 0:
				loops.Fill(out, xs[at[0]])
				loop(loops, out, out, ys[at[1]:][:n])
			case step[1] == 0:
				loops.Fill(out, ys[at[1]])
				loop(loops, out, xs[at[0]:][:n], out)
			default:
				loop(loops, out, xs[at[0]:][:n], ys[at[1]:][:n])
			}
		})
	})
}

// addStrided adds src, in row-major order, to the distinct elements that dst lists.
func addStrided[T Float](e *Engine, dst strided[T], src []T) {
	walk, loops := array.NewWalk(dst.layout), simd.For[T](e.Set())
	step := walk.Steps()[0]
	e.Split(len(src), MoveGrain, func(lo, hi int) {
		rest := src[lo:hi]
		walk.Runs(lo, hi, func(at array.Offsets, n int) {
			if out := dst.data[at[0]:]; step == 1 && n >= leastRun {
				loops.Add(out[:n], out[:n], rest[:n])
			} else {
				for i, v := range rest[:n] {
					out[i*step] += v
				}
			}
			rest = rest[n:]
		})
	})
}

func (m arithmetic[T]) SumMiddle(sums, x buffer, middle, inner int, add bool) {
	e, dst, src := m.e, m.of(sums), m.of(x)
	if len(dst) == 0 {
		return
	}
	outer, block, loops := len(dst)/inner, middle*inner, simd.For[T](e.Set())
	if block > 16*MoveGrain { // Each block is worth sharing out.
		for i := range outer {
			if inner > 1 {
				SumRows(e, dst[i*inner:][:inner], src[i*block:][:block], add)
			} else if sum := T(Sum(e, src[i*block:][:block])); add {
				dst[i] += sum
			} else {
				dst[i] = sum
			}
		}
		return
	}
	e.Split(outer, 1+MoveGrain/max(block, 1), func(lo, hi int) {
		if !add {
			clear(dst[lo*inner : hi*inner])
		}
		for i := lo; i < hi; i++ {
			if inner == 1 {
				dst[i] += loops.Sum(src[i*block:][:block])
			} else {
				loops.AddRows(dst[i*inner:][:inner], src[i*block:], inner, middle)
			}
		}
	})
}

func (m arithmetic[T]) PadColumns(y, x buffer, cols, start, end int, add bool) {
	out, in, taken := m.of(y), m.of(x), end-start
	rows := len(out) / max(cols, 1)
	switch {
	case add:
		addStrided(m.e, strided[T]{out, columnsOf(rows, cols, start, end)}, in)
	case cols > MoveGrain || taken < leastRun:
		Fill(m.e, out, 0)
		m.e.Copy(backend.View{Data: y, Layout: columnsOf(rows, cols, start, end)}, backend.Contiguous(x, rows, taken))
	default: // One pass writes each row's zeros and its values.
		m.e.Split(rows, 1+MoveGrain/2/cols, func(lo, hi int) {
			for i := lo; i < hi; i++ {
				row := out[i*cols:][:cols]
				clear(row[:start])
				copy(row[start:], in[i*taken:][:taken])
				clear(row[end:])
			}
		})
	}
}

func columnsOf(rows, cols, start, end int) array.Layout {
	layout, _ := array.RowMajor(rows, cols).Slice(1, start, end) // The caller has checked them.
	return layout
}

func (m arithmetic[T]) MultiplyBatch(c buffer, a, b backend.View, add bool) {
	batch := len(a.Shape) - 2
	rows, cols := a.Shape[batch], b.Shape[batch+1]
	m.e.runEach(array.Size(a.Shape[:batch]), func(e *Engine, i int) {
		out := RowMajor(m.of(c)[i*rows*cols:], rows, cols)
		Multiply(e, out, m.matrixAt(a, i), m.matrixAt(b, i), Epilogue[T]{Add: add})
	})
}

// matrixAt returns one of the matrices that a view's last two axes hold.
func (m arithmetic[T]) matrixAt(v backend.View, index int) Matrix[T] {
	rowAxis := len(v.Shape) - 2
	for axis, size := range slices.Backward(v.Shape[:rowAxis]) {
		v.Offset += index % size * v.Strides[axis]
		index /= size
	}
	return Matrix[T]{m.of(v.Rest()), v.Shape[rowAxis], v.Shape[rowAxis+1], v.Strides[rowAxis], v.Strides[rowAxis+1]}
}
