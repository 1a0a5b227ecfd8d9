package simd

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

// blocks returns whole and causal blocks of every width, whose rows have gaps between them.
func blocks() []Block {
	var list []Block
	for _, cols := range lengths() {
		list = append(list,
			Block{Rows: 2, Cols: cols, Stride: cols + 3},
			Block{Rows: 4, Cols: cols, Stride: cols + 1, Causal: true, Visible: cols*(cols%5)/4 - 1})
	}
	return append(list, Block{Rows: 40, Cols: 35, Stride: 35, Causal: true, Visible: -2}, Block{Cols: 5})
}

func (b Block) sees(row int) int {
	if b.Causal {
		return min(max(b.Visible+row, 0), b.Cols)
	}
	return b.Cols
}

// scores returns a block's values, with NaN wherever a row must not look.
func (r *rig[T]) scores(b Block) []T {
	x := r.values(b.Rows * b.Stride)
	for i := range b.Rows {
		fillPortable(x[i*b.Stride+b.sees(i):(i+1)*b.Stride], T(math.NaN()))
	}
	return x
}

// nearBlock compares the visible values with base+want, the hidden ones with base, and the gaps with what they held.
func (r *rig[T]) nearBlock(what string, b Block, got, old []T, base []float64, size float64, want func(i, at int) float64) {
	what = fmt.Sprintf("%s of %+v", what, b)
	for at := range got {
		switch i, j := at/b.Stride, at%b.Stride; {
		case j < b.sees(i):
			r.near(what, at, got[at], base[at]+want(i, at), size)
		case j < b.Cols:
			r.near(what, at, got[at], base[at], 0)
		default:
			r.near(what, at, got[at], float64(old[at]), 0)
		}
	}
}

func TestSoftmaxRows(t *testing.T) { eachSet(t, testSoftmaxRows, testSoftmaxRows) }

func testSoftmaxRows[T Float](r *rig[T]) {
	for n, b := range blocks() {
		scale := []float64{0.75, -0.5, 1}[n%3]
		x, stats, sums := r.scores(b), r.values(SoftmaxStats*b.Rows), make([]float64, b.Rows)
		y, base := r.output(len(x), false)
		old := slices.Clone(y)
		r.SoftmaxRows(b, y, x, stats, T(scale))
		for i := range b.Rows {
			for _, v := range widen(x[i*b.Stride:][:b.sees(i)]) {
				sums[i] += math.Exp(v * scale)
			}
		}
		want := func(i, at int) float64 { return math.Exp(float64(x[at])*scale) / sums[i] }
		r.nearBlock("SoftmaxRows", b, y, old, base, 0, want)

		again, _ := r.output(len(x), false)
		r.ExpRows(b, again, x, stats, T(scale))
		r.nearBlock("ExpRows", b, again, old, base, 0.01, want)

		r.SoftmaxRows(b, x, x, nil, T(scale))
		r.sameBits("SoftmaxRows in place", x, y)
	}
}

func TestSoftmaxEdges(t *testing.T) { eachSet(t, testSoftmaxEdges, testSoftmaxEdges) }

func testSoftmaxEdges[T Float](r *rig[T]) {
	inf, nan := math.Inf(1), math.NaN()
	b := Block{Rows: 4, Cols: 3, Stride: 3}
	x := []T{T(-inf), T(-inf), T(-inf), T(-inf), 7, 7, 1e4, -1e4, 0, 1, T(nan), 2}
	y, again, stats := r.values(12), r.values(12), r.values(SoftmaxStats*4)
	r.SoftmaxRows(b, y, x, stats, 1)
	r.ExpRows(b, again, x, stats, 1)
	for i, want := range []float64{0, 0, 0, 0, 0.5, 0.5, 1, 0, 0, nan, nan, nan} {
		r.near("SoftmaxRows", i, y[i], want, 0)
		r.near("ExpRows", i, again[i], want, 0)
	}
	for i, want := range []float64{0, 0, 7, 0.5, 1e4, 1} {
		r.near("stats", i, stats[i], want, 0)
	}
	r.near("ExpSum of −Inf", 0, r.ExpSum(y[:3], x[:3], 1, 0), 0, 0)
	r.near("ExpSum past its range", 0, r.ExpSum(y[:3], x[6:9], 1, 0), inf, 0)
	r.near("ExpSum of NaN", 0, r.ExpSum(y[:3], x[9:], 1, 0), nan, 0)
}

func TestSoftmaxGradRows(t *testing.T) { eachSet(t, testSoftmaxGradRows, testSoftmaxGradRows) }

func testSoftmaxGradRows[T Float](r *rig[T]) {
	for n, b := range blocks() {
		add := n%3 == 0
		dy, y, dots := r.scores(b), r.scores(b), make([]float64, b.Rows)
		var given []T
		if n%5 < 2 {
			given = r.values(b.Rows)
			dots = widen(given)
		} else {
			for at := range y {
				if at%b.Stride < b.sees(at/b.Stride) {
					dots[at/b.Stride] += float64(dy[at]) * float64(y[at])
				}
			}
		}
		dx, base := r.output(len(y), add)
		old := slices.Clone(dx)
		r.SoftmaxGradRows(b, dx, dy, y, given, 0.5, add)
		r.nearBlock("SoftmaxGradRows", b, dx, old, base, 10, func(i, at int) float64 {
			return 0.5 * float64(y[at]) * (float64(dy[at]) - dots[i])
		})
	}
}

func TestNorm(t *testing.T) { eachSet(t, testNorm, testNorm) }

func testNorm[T Float](r *rig[T]) {
	for _, cols := range lengths() {
		for range 4 {
			checkNorm(r, 3, cols)
		}
	}
}

// checkNorm leaves out each optional slice at random.
func checkNorm[T Float](r *rig[T], rows, cols int) {
	if cols == 0 {
		rows = 0
	}
	maybe := func(x []T) []T { return [][]T{x, x, nil}[r.random.IntN(3)] }
	or := func(x []T, j int, absent float64) float64 {
		if x == nil {
			return absent
		}
		return float64(x[j])
	}
	n := Norm[T]{
		Cols: cols, Epsilon: 0.25, RMS: r.random.IntN(3) == 0,
		Gain: maybe(r.values(cols)), Bias: maybe(r.values(cols)), Stats: r.values(NormStats * rows),
	}
	add, what := r.random.IntN(2) == 0, fmt.Sprintf(" of %d columns", cols)
	x, dy := r.uniform(rows*cols, -1, 3), r.values(rows*cols)
	y, _ := r.output(len(x), false)
	dx, base := r.output(len(x), add)
	dx, dGain, dBias := maybe(dx), maybe(r.values(cols)), maybe(r.values(cols))
	wantGain, wantBias := append(widen(dGain), make([]float64, cols)...), append(widen(dBias), make([]float64, cols)...)
	r.NormRows(n, y, x)
	r.NormGradRows(n, dx, dGain, dBias, dy, x, add)

	for i := range rows {
		row, grad, width := widen(x[i*cols:][:cols]), widen(dy[i*cols:][:cols]), float64(cols)
		var mean, variance, meanGrad, meanDot float64
		for j, v := range row {
			if !n.RMS {
				mean, meanGrad = mean+v/width, meanGrad+grad[j]*or(n.Gain, j, 1)/width
			}
		}
		for j, v := range row {
			variance += (v - mean) * (v - mean) / width
			meanDot += grad[j] * or(n.Gain, j, 1) * (v - mean) / width
		}
		variance += 0.25
		deviation := math.Sqrt(variance)
		r.near("mean"+what, i, n.Stats[NormStats*i], mean, 1)
		r.near("inverse deviation"+what, i, n.Stats[NormStats*i+1], 1/deviation, 0)
		for j, v := range row {
			at, unit := i*cols+j, (v-mean)/deviation
			r.near("y"+what, at, y[at], unit*or(n.Gain, j, 1)+or(n.Bias, j, 0), 2)
			wantGain[j], wantBias[j] = wantGain[j]+grad[j]*unit, wantBias[j]+grad[j]
			if dx != nil {
				want := (grad[j]*or(n.Gain, j, 1) - meanGrad - (v-mean)*meanDot/variance) / deviation
				r.near("dx"+what, at, dx[at], base[at]+want, 4)
			}
		}
	}
	for j := range dGain {
		r.near("dGain"+what, j, dGain[j], wantGain[j], 4)
	}
	for j := range dBias {
		r.near("dBias"+what, j, dBias[j], wantBias[j], 4)
	}
	n.Stats = nil
	r.NormRows(n, x, x)
	r.sameBits("NormRows in place"+what, x, y)
}

func TestMatrixVector(t *testing.T) { eachSet(t, testMatrixVector, testMatrixVector) }

func testMatrixVector[T Float](r *rig[T]) {
	for _, cols := range lengths() {
		rows, stride, add := cols%11, cols+2, cols%2 == 0
		a, across, down := r.values(max(rows*stride-2, 0)), r.values(cols), r.values(rows)
		dots, wantDots := r.output(rows, add)
		axpys, wantAxpys := r.output(cols, true)
		sums, wantSums := r.output(cols, true)
		single := slices.Clone(dots)
		r.DotRows(dots, a, stride, across, add)
		r.AxpyRows(axpys, a, stride, down)
		r.AddRows(sums, a, stride, rows)
		for i := range rows {
			for j, v := range widen(a[i*stride:][:cols]) {
				wantDots[i] += v * float64(across[j])
				wantAxpys[j] += v * float64(down[i])
				wantSums[j] += v
			}
			r.near("DotRows", i, dots[i], wantDots[i], float64(cols))
			r.DotRows(single[i:i+1], a[i*stride:], stride, across, add)
		}
		r.sameBits("DotRows a row at a time", single, dots)
		for j := range cols {
			r.near("AxpyRows", j, axpys[j], wantAxpys[j], float64(rows))
			r.near("AddRows", j, sums[j], wantSums[j], float64(rows))
		}
	}
}
