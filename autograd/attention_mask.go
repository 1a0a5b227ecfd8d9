package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// additive turns an int32 mask into one of x's type, to be added to the scores.
func (x *Var) additive(mask *Var) *Var {
	if mask == nil || mask.DType() != tensor.Int32 {
		return mask
	}
	return x.Constant(0).Where(mask, x.Constant(math.Inf(-1)))
}

// maskHeads returns input i, if there, broadcast over the scores of a.
func maskHeads(c *tape.Call, i int, a backend.Attention) backend.Heads {
	if !c.Has(i) {
		return backend.Heads{}
	}
	scores := []int{a.Batch, a.Heads, a.Queries, a.Keys}
	given := c.Strided(i)
	l, err := given.Expand(scores)
	if err != nil {
		c.Fail("the mask must broadcast to the scores, %v", scores)
	}
	if l.Strides[3] != 1 && a.Keys > 1 {
		// Write the keys' axis out, and go on repeating the others.
		for axis, stride := range l.Strides[:3] {
			if stride == 0 {
				l.Shape[axis] = min(l.Shape[axis], 1)
			}
		}
		rows := backend.Contiguous(c.Temp(c.DType(i), l.Size()), l.Shape...)
		c.Backend().Copy(rows, backend.View{Data: given.Data, Layout: l})
		given = rows
		l, _ = rows.Expand(scores)
	}
	return headsOf(backend.View{Data: given.Data, Layout: l})
}

// slabScores is the most scores whose gradient is held at once, unless one row of the batch has more.
const slabScores = 1 << 20

// attendGradWithMask is AttendGrad that also gives the mask, input i, its gradient.
// It takes a slab of the batch's rows at a time, and sums the gradient of their scores to the mask's shape.
func attendGradWithMask(c *tape.Call, i int, a backend.Attention, dOut, dQ, dK, dV backend.Heads) {
	dMask, perRow := c.InGradZeroed(i), a.Heads*a.Queries*a.Keys
	if a.Batch*perRow == 0 {
		c.Math().AttendGrad(a, dOut, dQ, dK, dV)
		return
	}
	maskShape := append([]int{1, 1, 1, 1}[len(c.Shape(i)):], c.Shape(i)...)
	slab := min(max(slabScores/perRow, 1), a.Batch)
	room := c.Temp(c.DType(0), slab*perRow)
	for first := 0; first < a.Batch; first += slab {
		c.CheckCancelled()
		rows := min(slab, a.Batch-first)
		part, shape, grads := batchRows(a, first, rows), []int{rows, a.Heads, a.Queries, a.Keys}, room.Range(0, rows*perRow)
		part.ScoreGrads = contiguousHeads(grads, shape)
		if a.Causal || a.Segments.Len() > 0 {
			c.Math().Fill(grads, 0)
		}
		c.Math().AttendGrad(part, fromRow(dOut, first), fromRow(dQ, first), fromRow(dK, first), fromRow(dV, first))
		sums := dMask
		if size := array.Size(maskShape[1:]); maskShape[0] > 1 {
			sums = dMask.Range(first*size, (first+rows)*size)
		}
		sumRepeats(c, sums, maskShape, grads, shape, true)
	}
}

// batchRows returns the attention of some rows of a's batch.
func batchRows(a backend.Attention, first, rows int) backend.Attention {
	a.Q, a.K, a.V, a.Out, a.Mask = fromRow(a.Q, first), fromRow(a.K, first), fromRow(a.V, first), fromRow(a.Out, first), fromRow(a.Mask, first)
	stats := backend.SoftmaxStats * a.Heads * a.Queries
	a.Batch, a.Stats = rows, a.Stats.Range(first*stats, (first+rows)*stats)
	if a.Segments.Len() > 0 {
		a.Segments = a.Segments.Range(first*a.Keys, (first+rows)*a.Keys)
	}
	a.Dropout.FirstRow += first
	return a
}

func fromRow(h backend.Heads, first int) backend.Heads {
	h.Data = h.Data.From(first * h.BatchStride)
	return h
}
