package simd

import "github.com/gradus-ml/gradus/internal/backend"

// ExpSum sets y = exp(x·scale − shift) and returns Σy.
//
// In float32 a result under 1e-30 becomes 0, here and in the softmax loops, so that the products which read it meet
// no denormals. x·scale is rounded before the subtraction, so a shift of Max(x)·scale gives exactly 1 at the largest.
func (l *Loops[T]) ExpSum(y, x []T, scale, shift T) T {
	sameLength("ExpSum", len(y), len(x), len(x))
	return l.expSum(y, x, scale, shift)
}

// Block describes rows of scores. All the matrices of one call share it.
type Block struct {
	Rows, Cols, Stride int
	// With Causal, row i sees only its first Visible+i columns. The rest are never read, and are written as 0.
	Causal  bool
	Visible int
}

// check panics unless the three matrices hold the block, and returns how many columns its first row sees.
func (b Block) check(op string, lenX, lenY, lenZ int) (visible int) {
	holds(op, min(lenX, lenY, lenZ), b.Rows, b.Cols, b.Stride)
	if !b.Causal {
		return b.Cols
	}
	return min(b.Visible, b.Cols)
}

// SoftmaxStats is how many values describe a row's softmax: its largest score, and 1/Σexp(score − largest).
// One log-sum-exp would not do, since adding a score of −1e9 rounds the logarithm away.
const SoftmaxStats = backend.SoftmaxStats

// SoftmaxRows sets each row of y to the softmax of x·scale, where scale may be any finite value. stats is nil, or
// gets each row's [SoftmaxStats]. A row that sees nothing, or only −Inf, gives zeros, in stats too.
func (l *Loops[T]) SoftmaxRows(b Block, y, x, stats []T, scale T) {
	visible := b.check("SoftmaxRows", len(y), len(x), len(x))
	optional("SoftmaxRows", len(stats), SoftmaxStats*b.Rows)
	l.softmaxRows(y, x, stats, b.Rows, b.Cols, b.Stride, visible, scale)
}

// ExpRows rebuilds any columns of a softmax, from the stats that SoftmaxRows wrote.
func (l *Loops[T]) ExpRows(b Block, y, x, stats []T, scale T) {
	visible := b.check("ExpRows", len(y), len(x), len(x))
	sameLength("ExpRows", len(stats), SoftmaxStats*b.Rows, len(stats))
	l.expRows(y, x, stats, b.Rows, b.Cols, b.Stride, visible, scale)
}

// SoftmaxGradRows sets row i of dx to scale·y·(dy − dots[i]). With nil dots it takes each row's own Σdy·y, which is
// right when the block holds whole rows. With add, the columns that a row doesn't see are left alone.
func (l *Loops[T]) SoftmaxGradRows(b Block, dx, dy, y, dots []T, scale T, add bool) {
	visible := b.check("SoftmaxGradRows", len(dx), len(dy), len(y))
	optional("SoftmaxGradRows", len(dots), b.Rows)
	l.softmaxGradRows(dx, dy, y, dots, b.Rows, b.Cols, b.Stride, visible, scale, add)
}

// NormStats is how many values describe a row's normalization, (x − mean)·inverse + offset. The mean is 0 with RMS.
// It is summed as distances from the row's first value, so that a constant row's is exact, and the offset makes up
// for its rounding, which shows where it is far larger than the deviation.
const NormStats = backend.NormStats

// Norm describes layer normalization over rows of Cols values, or RMS normalization.
type Norm[T Float] struct {
	Cols       int
	Epsilon    T
	RMS        bool
	Gain, Bias []T // either may be nil
	Stats      []T // each row's [NormStats]; NormRows writes them unless this is nil
}

// rows checks n against a matrix of the given length, and returns its number of rows.
func (n *Norm[T]) rows(op string, length int) int {
	rows := length / max(n.Cols, 1)
	sameLength(op, length, rows*n.Cols, length)
	optional(op, len(n.Gain), n.Cols)
	optional(op, len(n.Bias), n.Cols)
	optional(op, len(n.Stats), NormStats*rows)
	return rows
}

// NormRows normalizes each row of x into y.
func (l *Loops[T]) NormRows(n Norm[T], y, x []T) {
	sameLength("NormRows", len(y), len(x), len(x))
	l.normRows(y, x, n.Gain, n.Bias, n.Stats, n.rows("NormRows", len(x)), n.Cols, 1/T(n.Cols), n.Epsilon, !n.RMS)
}

// NormGradRows is the gradient of NormRows, from the Stats that it wrote. It sets dx, and adds to dGain and dBias
// row after row. Any of the three may be nil.
func (l *Loops[T]) NormGradRows(n Norm[T], dx, dGain, dBias, dy, x []T, addX bool) {
	const op = "NormGradRows"
	rows := n.rows(op, len(x))
	sameLength(op, len(dy), len(x), len(x))
	sameLength(op, len(n.Stats), NormStats*rows, NormStats*rows)
	optional(op, len(dx), len(x))
	optional(op, len(dGain), n.Cols)
	optional(op, len(dBias), n.Cols)
	l.normGradRows(dx, dGain, dBias, dy, x, n.Gain, n.Stats, rows, n.Cols, 1/T(n.Cols), !n.RMS, addX)
}

// DotRows sets y[i] to the dot product of x and the row a[i·stride:], reading several rows at once.
// A row's bits don't depend on which other rows are in the call.
func (l *Loops[T]) DotRows(y, a []T, stride int, x []T, add bool) {
	holds("DotRows", len(a), len(y), len(x), stride)
	l.dotRows(y, a, x, stride, add)
}

// AxpyRows adds x[i] times the row a[i·stride:] to y, for each i in order.
func (l *Loops[T]) AxpyRows(y, a []T, stride int, x []T) {
	holds("AxpyRows", len(a), len(x), len(y), stride)
	l.axpyRows(y, a, x, stride)
}

// AddRows adds the row a[i·stride:] to y, for each i under rows in order.
func (l *Loops[T]) AddRows(y, a []T, stride, rows int) {
	holds("AddRows", len(a), rows, len(y), stride)
	l.addRows(y, a, rows, stride)
}
