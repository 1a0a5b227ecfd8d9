package autograd

import (
	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/kernel/simd"
	"github.com/gradus-ml/gradus/internal/tape"
)

// This file runs the vector loops on views in place, a run of elements at a time.

// leastRun is the elements that repay calling a vector loop.
const leastRun = 8

// strided is memory seen through a layout.
type strided[T float] struct {
	data   []T
	layout array.Layout
}

func stridedOf[T float](c *tape.Call, i int) strided[T] {
	data, layout := tape.Strided[T](c, i)
	return strided[T]{data, layout}
}

func gaplessOf[T float](data []T, shape []int) strided[T] {
	return strided[T]{data, array.RowMajor(shape...)}
}

// runsOf returns input i such that each run is gapless or one repeated element.
// It copies the input only if its runs are short or have gaps.
func runsOf[T float](c *tape.Call, i int) strided[T] {
	s := stridedOf[T](c, i)
	if s.layout.Contiguous() {
		return s
	}
	if walk := array.NewWalk(s.layout); walk.Steps()[0] <= 1 && walk.RunLength() >= leastRun {
		return s
	}
	return gaplessOf(tape.In[T](c, i), s.layout.Shape)
}

// repeats reports whether each run is one repeated element.
func (s strided[T]) repeats() bool {
	return !s.layout.Contiguous() && array.NewWalk(s.layout).Steps()[0] == 0
}

// binaryLoop is an elementwise loop of two inputs, such as (*simd.Loops[T]).Add.
type binaryLoop[T float] func(l *simd.Loops[T], z, x, y []T)

// zipInputs makes an output by loop from inputs 0 and 1, which have one shape.
func zipInputs[T float](c *tape.Call, loop binaryLoop[T]) {
	x, y := runsOf[T](c, 0), runsOf[T](c, 1)
	if x.repeats() && y.repeats() {
		y = gaplessOf(tape.In[T](c, 1), y.layout.Shape)
	}
	zip(c.Engine(), loop, tape.Out[T](c, c.Shape(0)...), x, y)
}

// zip runs loop over operands from runsOf. One of them may repeat, and is then first spread out in z.
func zip[T float](e *kernel.Engine, loop binaryLoop[T], z []T, x, y strided[T]) {
	loops := simd.For[T](e.Set())
	if n := len(z); n <= tape.MoveGrain && x.layout.Contiguous() && y.layout.Contiguous() { // too small to repay planning
		loop(loops, z, x.data[x.layout.Offset:][:n], y.data[y.layout.Offset:][:n])
		return
	}
	walk := array.NewWalk(x.layout, y.layout)
	step, xs, ys := walk.Steps(), x.data, y.data
	e.Split(len(z), tape.MoveGrain, func(lo, hi int) {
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
func addStrided[T float](e *kernel.Engine, dst strided[T], src []T) {
	walk, loops := array.NewWalk(dst.layout), simd.For[T](e.Set())
	step := walk.Steps()[0]
	e.Split(len(src), tape.MoveGrain, func(lo, hi int) {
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

// sumMiddle sums src [outer, middle, inner] into dst [outer, inner]. The order depends on the sizes alone.
func sumMiddle[T float](e *kernel.Engine, dst, src []T, middle, inner int, add bool) {
	outer, block, loops := len(dst)/inner, middle*inner, simd.For[T](e.Set())
	if block > 16*tape.MoveGrain { // Each block is worth sharing out.
		for i := range outer {
			if inner > 1 {
				kernel.SumRows(e, dst[i*inner:][:inner], src[i*block:][:block], add)
			} else if sum := T(kernel.Sum(e, src[i*block:][:block])); add {
				dst[i] += sum
			} else {
				dst[i] = sum
			}
		}
		return
	}
	e.Split(outer, 1+tape.MoveGrain/block, func(lo, hi int) {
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
