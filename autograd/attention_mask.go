package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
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
func maskHeads[T float](c *tape.Call, i int, a kernel.Attention[T]) kernel.Heads[T] {
	if !c.Has(i) {
		return kernel.Heads[T]{}
	}
	scores := []int{a.Batch, a.Heads, a.Queries, a.Keys}
	data, given := tape.Strided[T](c, i)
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
		rows, gapless := tape.Temp[T](c, l.Size()), array.RowMajor(l.Shape...)
		tape.CopyStrided(c.Engine(), array.Wrap(rows), gapless, array.Wrap(data), l)
		data = rows
		l, _ = gapless.Expand(scores)
	}
	return kernel.Heads[T]{Data: data[l.Offset:], BatchStride: l.Strides[0], HeadStride: l.Strides[1], RowStride: l.Strides[2]}
}
