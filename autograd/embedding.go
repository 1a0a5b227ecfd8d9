package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/kernel/simd"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Embedding looks each int32 id of x up in table [count, width], and returns [..., width].
func (x *Var) Embedding(table *Var) *Var {
	table.layout("Embedding")
	return apply("Embedding", none{}, embedding[float32], embedding[float64], table, x)
}

func embedding[T float](c *tape.Call, _ none) {
	if len(c.Shape(0)) != 2 {
		c.Fail("the table must have two axes")
	}
	count, width := c.Shape(0)[0], c.Shape(0)[1]
	ids, table := tape.In[int32](c, 1), tape.In[T](c, 0)
	for _, id := range ids {
		if id < 0 || int(id) >= count {
			c.Fail("the id %d is outside the table's %d rows", id, count)
		}
	}
	y := tape.Out[T](c, append(slices.Clone(c.Shape(1)), width)...)
	c.Engine().Split(len(ids), 1+(1<<14)/max(width, 1), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			copy(y[i*width:][:width], table[int(ids[i])*width:])
		}
	})

	c.Keep(1)
	c.OnBackward(func(c *tape.Call) {
		ids, dy, dTable := tape.In[int32](c, 1), tape.OutGrad[T](c, 0), tape.InGradZeroed[T](c, 0)
		// Each task owns some of the table's rows, so an id's sum keeps the order of the ids.
		owners, loops := min(c.Engine().Threads(), 1+len(dy)>>14), simd.For[T](c.Engine().Set())
		c.Engine().Run(owners, func(owner int) {
			for i, id := range ids {
				if int(id)%owners == owner {
					loops.Axpy(dTable[int(id)*width:][:width], dy[i*width:][:width], 1)
				}
			}
		})
	})
}
