package autograd

import (
	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Dropout zeroes each element with probability rate, and scales the others by
// 1/(1−rate). Outside training it returns x. The first axis counts as the
// batch's rows: see [Tape.Seek].
func (x *Var) Dropout(rate float64) *Var {
	if rate == 0 || rate > 0 && rate <= 1 && !x.Tape().Training() {
		return x
	}
	return apply("Dropout", rate, dropout[float32], dropout[float64], x)
}

func dropout[T float](c *tape.Call, rate float64) {
	mask, shape := c.Dropout(rate), c.Shape(0)
	rowSize := max(array.Size(shape[min(1, len(shape)):]), 1)
	kernel.Drop(c.Engine(), mask, tape.Out[T](c, shape...), tape.In[T](c, 0), rowSize, false)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		kernel.Drop(c.Engine(), mask, dx, tape.OutGrad[T](c, 0), rowSize, add)
	})
}
