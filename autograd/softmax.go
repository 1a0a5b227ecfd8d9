package autograd

import (
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Softmax turns one axis into probabilities. A row that is all -Inf gives zeros.
func (x *Var) Softmax(axis int) *Var { return x.softmax("Softmax", axis, false) }

// LogSoftmax returns the logarithm of [Var.Softmax], without underflow.
func (x *Var) LogSoftmax(axis int) *Var { return x.softmax("LogSoftmax", axis, true) }

func (x *Var) softmax(name string, axis int, log bool) *Var {
	return x.alongLast(name, axis, func(x *Var) *Var { return apply(name, log, softmax[float32], softmax[float64], x) })
}

func softmax[T float](c *tape.Call, log bool) {
	forward, backward := kernel.Softmax[T], kernel.SoftmaxGrad[T]
	if log {
		forward, backward = kernel.LogSoftmax[T], kernel.LogSoftmaxGrad[T]
	}
	_, _, cols := rowsOf(c, 0)
	forward(c.Engine(), tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), cols)
	c.KeepOutput(0)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		backward(c.Engine(), dx, tape.OutGrad[T](c, 0), tape.Output[T](c, 0), cols, add)
	})
}
