package autograd

import (
	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// Exp returns e to the power of each element.
func (x *Var) Exp() *Var { return x.mapped("Exp", kernel.Exp) }

// Log returns the natural logarithm of each element.
func (x *Var) Log() *Var { return x.mapped("Log", kernel.Log) }

// Sqrt returns the square root of each element.
func (x *Var) Sqrt() *Var { return x.mapped("Sqrt", kernel.Sqrt) }

// Abs returns the magnitude of each element. Its gradient at 0 is 0.
func (x *Var) Abs() *Var { return x.mapped("Abs", kernel.Abs) }

// ReLU returns max(x, 0).
func (x *Var) ReLU() *Var { return x.mapped("ReLU", kernel.ReLU) }

// GELU is the tanh form that GPT-2 uses: PyTorch's gelu(x, approximate="tanh").
func (x *Var) GELU() *Var { return x.mapped("GELU", kernel.GELU) }

// GELUErf is the exact form, x·Φ(x): PyTorch's default.
func (x *Var) GELUErf() *Var { return x.mapped("GELUErf", kernel.GELUErf) }

// SiLU returns x·sigmoid(x), also known as swish.
func (x *Var) SiLU() *Var { return x.mapped("SiLU", kernel.SiLU) }

// Sigmoid returns 1/(1+exp(−x)).
func (x *Var) Sigmoid() *Var { return x.mapped("Sigmoid", kernel.Sigmoid) }

// Tanh returns the hyperbolic tangent of each element.
func (x *Var) Tanh() *Var { return x.mapped("Tanh", kernel.Tanh) }

func (x *Var) mapped(name string, f kernel.Func) *Var {
	return apply(name, f, mapped[float32], mapped[float64], x)
}

func mapped[T float](c *tape.Call, f kernel.Func) {
	kernel.Map(c.Engine(), f, tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0))
	c.Keep(0)
	if engine := c.Engine(); f == kernel.GELU { // a quarter of what a transformer's block saves
		c.Remakeable(func(y, x array.Buffer) { kernel.Map(engine, f, array.Elements[T](y), array.Elements[T](x)) })
	}
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		kernel.MapGrad(c.Engine(), f, dx, tape.OutGrad[T](c, 0), tape.In[T](c, 0), add)
	})
}
