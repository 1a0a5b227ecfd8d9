package autograd

import (
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Dropout zeroes each element with probability rate, and scales the others by
// 1/(1−rate). Outside training it returns x. The first axis counts as the
// batch's rows: see [Tape.Seek].
func (x *Var) Dropout(rate float64) *Var {
	if rate == 0 || rate > 0 && rate <= 1 && !x.Tape().Training() {
		return x
	}
	return run("Dropout", func(c *tape.Call) { dropout(c, rate) }, x)
}

func dropout(c *tape.Call, rate float64) {
	mask, shape := c.Dropout(rate), c.Shape(0)
	rowSize := max(array.Size(shape[min(1, len(shape)):]), 1)
	c.Math().Drop(mask, c.Out(shape...), c.In(0), rowSize, false)
	c.OnBackward(func(c *tape.Call) {
		dx, add := c.InGrad(0)
		c.Math().Drop(mask, dx, c.OutGrad(0), rowSize, add)
	})
}
