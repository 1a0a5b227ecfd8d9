package autograd

import (
	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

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
