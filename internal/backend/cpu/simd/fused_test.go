package simd

import (
	"math"
	"slices"
	"testing"
)

func TestSwiGLU(t *testing.T) { eachSet(t, testSwiGLU, testSwiGLU) }

func testSwiGLU[T Float](r *rig[T]) {
	for _, n := range lengths() {
		gate, up, dy := r.uniform(n, -9, 9), r.values(n), r.values(n)
		y, _ := r.output(n, false)
		dGate, _ := r.output(n, false)
		dUp, _ := r.output(n, false)
		r.SwiGLU(y, gate, up)
		r.SwiGLUGrad(dGate, dUp, dy, gate, up)
		for i, x := range widen(gate) {
			s := 1 / (1 + math.Exp(-x))
			r.near("SwiGLU", i, y[i], x*s*float64(up[i]), 9)
			r.near("dGate", i, dGate[i], float64(dy[i])*float64(up[i])*s*(1+x*(1-s)), 9)
			r.near("dUp", i, dUp[i], float64(dy[i])*x*s, 9)
		}
	}
}

func TestRotate(t *testing.T) { eachSet(t, testRotate, testRotate) }

func testRotate[T Float](r *rig[T]) {
	for _, half := range lengths() {
		heads, inverse, add := half%4, half%3 == 0, half%2 == 0
		x, table := r.values(2*half*heads), r.values(2*half)
		y, base := r.output(len(x), add)
		r.Rotate(y, x, table, inverse, add)
		for i := range half * heads {
			at, turn := i/half*2*half+i%half, complex(float64(table[i%half]), float64(table[half+i%half]))
			if inverse {
				turn = complex(real(turn), -imag(turn))
			}
			want := complex(float64(x[at]), float64(x[at+half])) * turn
			r.near("Rotate", at, y[at], base[at]+real(want), 8)
			r.near("Rotate", at+half, y[at+half], base[at+half]+imag(want), 8)
		}
	}
}

func TestBFloat16(t *testing.T) { eachSet(t, testBFloat16, testBFloat16) }

func testBFloat16[T Float](r *rig[T]) {
	cut := func(n int) (narrow []uint16, wide []T) {
		for _, v := range r.values(n) {
			bits := math.Float32bits(float32(v)) &^ 0xffff
			narrow, wide = append(narrow, uint16(bits>>16)), append(wide, T(math.Float32frombits(bits)))
		}
		return narrow, wide
	}
	for _, n := range lengths() {
		gap := n % 3
		narrow, want := cut(2*n + gap)
		got, _ := r.output(2*n, false)
		r.Widen(got, narrow, 2, n, n+gap)
		r.sameBits("Widen", got, slices.Delete(want, n, n+gap))

		rows, cols, add := n%11, n%7*BFloat16Run, n%2 == 0
		stride := cols + n%3*BFloat16Run
		narrow, wide := cut(rows * stride)
		x := r.values(cols)
		got, _ = r.output(rows, add)
		want = slices.Clone(got)
		r.DotRows(want, wide, stride, x, add)
		r.DotRowsBFloat16(got, narrow, stride, x, add)
		r.sameBits("DotRowsBFloat16", got, want)

		count := n % 10
		xs := r.values(count * (cols + gap))
		room, _ := r.output(VectorsSize(count, cols), false)
		vectors := r.PackVectors(room, xs, count, cols, cols+gap)
		got, _ = r.output(count*(rows+gap), true)
		fromNarrow := slices.Clone(got)
		want = slices.Clone(got)
		for j := range count {
			r.DotRows(want[j*(rows+gap):][:rows], wide, stride, xs[j*(cols+gap):][:cols], true)
		}
		r.AddDots(got, rows+gap, wide, rows, stride, &vectors)
		r.sameBits("AddDots", got, want)
		r.AddDotsBFloat16(fromNarrow, rows+gap, narrow, rows, stride, &vectors)
		r.sameBits("AddDotsBFloat16", fromNarrow, want)
	}
}
