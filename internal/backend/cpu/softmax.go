package cpu

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// splitRows runs fn on blocks of whole rows of a matrix of the given length. lo and hi count values.
func splitRows(e *Engine, op string, length, cols int, fn func(lo, hi int)) {
	rowsOf(op, length, cols)
	e.Split(length, rowGrain(heavyGrain, cols)*cols, fn)
}

func denseBlock(length, cols int) simd.Block {
	return simd.Block{Rows: length / cols, Cols: cols, Stride: cols}
}

// Softmax sets each row of y to the softmax of that row of x. A row that is all −Inf gives zeros.
func Softmax[T Float](e *Engine, y, x []T, cols int) {
	sameLength("Softmax", len(y), len(x))
	loops := simd.For[T](e.set)
	splitRows(e, "Softmax", len(y), cols, func(lo, hi int) {
		loops.SoftmaxRows(denseBlock(hi-lo, cols), y[lo:hi], x[lo:hi], nil, 1)
	})
}

// SoftmaxGrad is the gradient of [Softmax], from its output y.
func SoftmaxGrad[T Float](e *Engine, dx, dy, y []T, cols int, add bool) {
	sameLength("SoftmaxGrad", len(dx), len(dy), len(y))
	loops := simd.For[T](e.set)
	splitRows(e, "SoftmaxGrad", len(y), cols, func(lo, hi int) {
		loops.SoftmaxGradRows(denseBlock(hi-lo, cols), dx[lo:hi], dy[lo:hi], y[lo:hi], nil, 1, add)
	})
}

// LogSoftmax sets each row of y to the logarithm of the softmax of that row of x.
func LogSoftmax[T Float](e *Engine, y, x []T, cols int) {
	sameLength("LogSoftmax", len(y), len(x))
	loops := simd.For[T](e.set)
	splitRows(e, "LogSoftmax", len(y), cols, func(lo, hi int) {
		exps := pool.Get[T](e.pool, cols)
		defer pool.Put(e.pool, exps)
		for at := lo; at < hi; at += cols {
			in, out := x[at:at+cols], y[at:at+cols]
			largest := loops.Max(in)
			sum := expSum(loops, exps, in, largest)
			// Two steps, because largest + log(sum) would lose the digits of a small logarithm.
			loops.Shift(out, in, -largest)
			loops.Shift(out, out, T(-math.Log(sum)))
		}
	})
}

// LogSoftmaxGrad is the gradient of [LogSoftmax], from its output y.
func LogSoftmaxGrad[T Float](e *Engine, dx, dy, y []T, cols int, add bool) {
	sameLength("LogSoftmaxGrad", len(dx), len(dy), len(y))
	loops := simd.For[T](e.set)
	splitRows(e, "LogSoftmaxGrad", len(y), cols, func(lo, hi int) {
		change := pool.Get[T](e.pool, cols)
		defer pool.Put(e.pool, change)
		for at := lo; at < hi; at += cols {
			out, grad := dx[at:at+cols], dy[at:at+cols]
			loops.Map(simd.Exp, change, y[at:at+cols])
			loops.Scale(change, change, loops.Sum(grad))
			if add {
				loops.Sub(change, grad, change)
				loops.Add(out, out, change)
			} else {
				loops.Sub(out, grad, change)
			}
		}
	})
}

// expSum sets y = exp(x − shift) and returns its sum, which stays accurate over a whole vocabulary.
func expSum[T Float](loops *simd.Loops[T], y, x []T, shift T) float64 {
	sum := 0.0
	for lo := 0; lo < len(x); lo += heavyGrain {
		hi := min(lo+heavyGrain, len(x))
		sum += float64(loops.ExpSum(y[lo:hi], x[lo:hi], 1, shift))
	}
	return sum
}

// Targets holds the right column of each row of logits.
type Targets struct {
	IDs       []int32
	Ignore    int32   // a row with this id, or one that is no column, has no loss and no gradient
	Smoothing float64 // the share of each target that is spread evenly over all columns
}

// CrossEntropy returns the sum of the rows' losses. Unless it is nil, grad gets scale times that
// sum's gradient; it may be logits itself. A logit may be −Inf.
func CrossEntropy[T Float](e *Engine, grad, logits []T, cols int, t Targets, scale T) (lossSum float64) {
	const op = "CrossEntropy"
	sameLength(op, rowsOf(op, len(logits), cols), len(t.IDs))
	optionalLength(op, len(logits), len(grad))
	loops := simd.For[T](e.set)
	return sumPieces(e, len(t.IDs), rowGrain(heavyGrain, cols), func(lo, hi int) (loss float64) {
		var spare []T
		if len(grad) == 0 {
			spare = pool.Get[T](e.pool, cols)
			defer pool.Put(e.pool, spare)
		}
		for row := lo; row < hi; row++ {
			in, out := logits[row*cols:][:cols], window(grad, row*cols, (row+1)*cols)
			switch id := t.IDs[row]; {
			case id == t.Ignore || !inRange(id, cols):
				clear(out)
			case out == nil:
				rowLoss, _ := crossEntropyRow(loops, spare, in, id, t.Smoothing)
				loss += rowLoss
			default:
				rowLoss, sum := crossEntropyRow(loops, out, in, id, t.Smoothing)
				crossEntropyGradRow(loops, out, sum, id, t.Smoothing, float64(scale))
				loss += rowLoss
			}
		}
		return loss
	})
}

// crossEntropyRow returns one row's loss, and leaves in exps, which may be logits, the numerators
// of its softmax. sum is their denominator.
func crossEntropyRow[T Float](loops *simd.Loops[T], exps, logits []T, id int32, smoothing float64) (loss, sum float64) {
	largest := loops.Max(logits)
	gap := float64(largest) - float64(logits[id])
	if smoothing != 0 {
		loops.Shift(exps, logits, -largest) // first, or the sum of large logits would round their differences away
		logits, largest = exps, 0
		gap = (1-smoothing)*gap - smoothing*float64(loops.Sum(logits))/float64(len(logits))
	}
	sum = expSum(loops, exps, logits, largest)
	return gap + math.Log(sum), sum
}

// crossEntropyGradRow turns what crossEntropyRow left in exps into the row's gradient.
func crossEntropyGradRow[T Float](loops *simd.Loops[T], exps []T, sum float64, id int32, smoothing, scale float64) {
	even := smoothing / float64(len(exps))
	atTarget := scale * (float64(exps[id])/sum - even - (1 - smoothing))
	loops.Scale(exps, exps, T(scale/sum))
	if smoothing != 0 {
		loops.Shift(exps, exps, T(-scale*even))
	}
	exps[id] = T(atTarget)
}
