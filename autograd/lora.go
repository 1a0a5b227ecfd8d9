package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// LinearLoRA is [Var.Linear] with the weight + scale·b·a, for a [rank, in] and b [out, rank]. It never forms that sum.
func (x *Var) LinearLoRA(weight, bias, a, b *Var, scale float64) *Var {
	return run("LinearLoRA", func(c *tape.Call) { linearLoRA(c, scale) }, x, weight, bias, a, b)
}

func linearLoRA(c *tape.Call, scale float64) {
	const inputA, inputB = 3, 4
	if math.IsNaN(scale) || math.IsInf(scale, 0) || len(c.Shape(inputA)) != 2 {
		c.Fail("the scale must be finite, and a must be a matrix")
	}
	x, y := linearForward(c)
	rows, in, out, rank := x.Rows, x.Cols, y.Cols, c.Shape(inputA)[0]
	c.WantShape(inputA, "a", rank, in)
	c.WantShape(inputB, "b", out, rank)

	low := backend.RowMajor(c.Save(rows*rank), rows, rank) // scale·x·aᵀ
	low.Independent = x.Independent
	product(c, low, x, weightsOf(c, inputA).T(), false)
	c.Math().Scale(low.Data, low.Data, scale, false)
	product(c, y, low, weightsOf(c, inputB).T(), true)

	keepOthers(c)
	if c.NeedsGrad(inputA) {
		c.Keep(0)
	}
	c.Keep(inputA, inputB)
	c.OnBackward(func(c *tape.Call) {
		dy, low := backend.RowMajor(c.OutGrad(0), rows, out), backend.RowMajor(c.Saved(0), rows, rank)
		if db, add := c.InGrad(inputB); db.Len() > 0 {
			product(c, backend.RowMajor(db, out, rank), dy.T(), low, add)
		}
		dLow := low // which has served
		product(c, dLow, dy, weightsOf(c, inputB), false)
		c.Math().Scale(dLow.Data, dLow.Data, scale, false)
		if da, add := c.InGrad(inputA); da.Len() > 0 {
			product(c, backend.RowMajor(da, rank, in), dLow.T(), backend.RowMajor(c.In(0), rows, in), add)
		}
		biasGrad(c, dy)
		if dx := linearGrad(c, dy, in); dx.Data.Len() > 0 {
			product(c, dx, dLow, weightsOf(c, inputA), true)
		}
	})
}
