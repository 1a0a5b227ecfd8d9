package autograd

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Linear returns x·weightᵀ + bias, for x [..., in], weight [out, in] and bias [out], which may be nil.
func (x *Var) Linear(weight, bias *Var) *Var {
	return run("Linear", linear, x, weight, bias)
}

func linear(c *tape.Call) {
	x, y := linearForward(c)
	rows, in, out := x.Rows, x.Cols, y.Cols
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		dy := backend.RowMajor(c.OutGrad(0), rows, out)
		biasGrad(c, dy)
		linearGrad(c, dy, in)
	})
}

// linearForward computes the output from inputs 0 to 2, which are x, the weight and the bias.
func linearForward(c *tape.Call) (x, y backend.Matrix) {
	leading, rows, in := rowsOf(c, 0)
	out := weightRows(c, in)
	c.WantShape(2, "the bias", out)

	x, w := backend.RowMajor(c.In(0), rows, in), weightsOf(c, 1)
	x.Independent = !c.Training() && len(leading) == 2 && leading[1] == 1
	y = backend.RowMajor(c.Out(append(leading, out)...), rows, out)
	c.Math().Multiply(y, x, w.T(), c.In(2), false)
	c.AddFlops(2 * float64(rows) * float64(in) * float64(out))
	return x, y
}

func biasGrad(c *tape.Call, dy backend.Matrix) {
	if db, add := c.InGrad(2); db.Len() > 0 {
		c.Math().SumRows(db, dy.Data, add)
	}
}

// linearGrad gives x and the weight their gradients from that of x·weightᵀ, and returns the first.
func linearGrad(c *tape.Call, dy backend.Matrix, in int) backend.Matrix {
	gradient, add := c.InGrad(0)
	dx := backend.RowMajor(gradient, dy.Rows, in)
	if gradient.Len() > 0 {
		product(c, dx, dy, weightsOf(c, 1), add)
	}
	if dw, add := c.InGrad(1); dw.Len() > 0 {
		product(c, backend.RowMajor(dw, dy.Cols, in), dy.T(), backend.RowMajor(c.In(0), dy.Rows, in), add)
	}
	return dx
}

// product sets dst to a·b, or adds that to it, and counts the work.
func product(c *tape.Call, dst, a, b backend.Matrix, add bool) {
	c.Math().Multiply(dst, a, b, array.Buffer{}, add)
	c.AddFlops(2 * float64(a.Rows) * float64(a.Cols) * float64(b.Cols))
}

// weightRows checks that input 1 is a matrix with in columns, and returns its rows.
func weightRows(c *tape.Call, in int) int {
	shape := c.Shape(1)
	if len(shape) != 2 || shape[1] != in {
		c.Fail("the weight must have the shape [out %d], to match the input's last axis", in)
	}
	return shape[0]
}
