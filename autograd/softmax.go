package autograd

import (
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Softmax turns one axis into probabilities. A row that is all -Inf gives zeros.
func (x *Var) Softmax(axis int) *Var { return x.softmax("Softmax", axis, false) }

// LogSoftmax returns the logarithm of [Var.Softmax], without underflow.
func (x *Var) LogSoftmax(axis int) *Var { return x.softmax("LogSoftmax", axis, true) }

func (x *Var) softmax(name string, axis int, log bool) *Var {
	return x.alongLast(name, axis, func(x *Var) *Var { return run(name, func(c *tape.Call) { softmax(c, log) }, x) })
}

func softmax(c *tape.Call, log bool) {
	_, _, cols := rowsOf(c, 0)
	c.Math().Softmax(c.Out(c.Shape(0)...), c.In(0), cols, log)
	c.KeepOutput(0)
	c.OnBackward(func(c *tape.Call) {
		dx, add := c.InGrad(0)
		c.Math().SoftmaxGrad(dx, c.OutGrad(0), c.Output(0), cols, log, add)
	})
}
