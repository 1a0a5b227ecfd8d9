package autograd

import (
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Linear returns x·weightᵀ + bias, for x [..., in], weight [out, in] and bias [out], which may be nil.
func (x *Var) Linear(weight, bias *Var) *Var {
	return apply("Linear", none{}, linear[float32], linear[float64], x, weight, bias)
}

func linear[T float](c *tape.Call, _ none) {
	leading, rows, in := rowsOf(c, 0)
	out := weightRows(c, in)
	c.WantShape(2, "the bias", out)
	flops := 2 * float64(rows) * float64(in) * float64(out)

	x, w := kernel.RowMajor(tape.In[T](c, 0), rows, in), matrixOf[T](c, 1)
	y := kernel.RowMajor(tape.Out[T](c, append(leading, out)...), rows, out)
	kernel.Multiply(c.Engine(), y, x, w.T(), kernel.Epilogue[T]{Bias: tape.In[T](c, 2)})
	c.AddFlops(flops)

	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		e, dy := c.Engine(), kernel.RowMajor(tape.OutGrad[T](c, 0), rows, out)
		if db, add := tape.InGrad[T](c, 2); db != nil {
			kernel.SumRows(e, db, dy.Data, add)
		}
		if dx, add := tape.InGrad[T](c, 0); dx != nil {
			kernel.Multiply(e, kernel.RowMajor(dx, rows, in), dy, matrixOf[T](c, 1), kernel.Epilogue[T]{Add: add})
			c.AddFlops(flops)
		}
		if dw, add := tape.InGrad[T](c, 1); dw != nil {
			x := kernel.RowMajor(tape.In[T](c, 0), rows, in)
			kernel.Multiply(e, kernel.RowMajor(dw, out, in), dy.T(), x, kernel.Epilogue[T]{Add: add})
			c.AddFlops(flops)
		}
	})
}

// weightRows checks that input 1 is a matrix with in columns, and returns its rows.
func weightRows(c *tape.Call, in int) int {
	shape := c.Shape(1)
	if len(shape) != 2 || shape[1] != in {
		c.Fail("the weight must have the shape [out %d], to match the input's last axis", in)
	}
	return shape[0]
}
