package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"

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
