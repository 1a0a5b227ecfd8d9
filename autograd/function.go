package autograd

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// Exp returns e to the power of each element.
func (x *Var) Exp() *Var { return x.mapped("Exp", backend.Exp) }

// Log returns the natural logarithm of each element.
func (x *Var) Log() *Var { return x.mapped("Log", backend.Log) }

// Sqrt returns the square root of each element.
func (x *Var) Sqrt() *Var { return x.mapped("Sqrt", backend.Sqrt) }

// Abs returns the magnitude of each element. Its gradient at 0 is 0.
func (x *Var) Abs() *Var { return x.mapped("Abs", backend.Abs) }

// ReLU returns max(x, 0).
func (x *Var) ReLU() *Var { return x.mapped("ReLU", backend.ReLU) }

// GELU is the tanh form that GPT-2 uses: PyTorch's gelu(x, approximate="tanh").
func (x *Var) GELU() *Var { return x.mapped("GELU", backend.GELU) }

// GELUErf is the exact form, x·Φ(x): PyTorch's default.
func (x *Var) GELUErf() *Var { return x.mapped("GELUErf", backend.GELUErf) }

// SiLU returns x·sigmoid(x), also known as swish.
func (x *Var) SiLU() *Var { return x.mapped("SiLU", backend.SiLU) }

// Sigmoid returns 1/(1+exp(−x)).
func (x *Var) Sigmoid() *Var { return x.mapped("Sigmoid", backend.Sigmoid) }

// Tanh returns the hyperbolic tangent of each element.
func (x *Var) Tanh() *Var { return x.mapped("Tanh", backend.Tanh) }

// SwiGLU returns x.SiLU().Mul(up) for an up of the same shape, in one operation that saves only its inputs.
func (x *Var) SwiGLU(up *Var) *Var { return run("SwiGLU", swiGLU, x, up) }

func swiGLU(c *tape.Call) {
	c.WantShape(0, "the gate", c.Shape(1)...)
	math := c.Math()
	math.SwiGLU(c.Out(c.Shape(0)...), c.In(0), c.In(1))
	c.Keep(0, 1)
	c.Rematerialize(func(y array.Buffer, x []array.Buffer) { math.SwiGLU(y, x[0], x[1]) })
	c.OnBackward(func(c *tape.Call) {
		math.SwiGLUGrad(gradientRoom(c, 0), gradientRoom(c, 1), c.OutGrad(0), c.In(0), c.In(1))
	})
}

func (x *Var) mapped(name string, f backend.Func) *Var {
	return run(name, func(c *tape.Call) { mapped(c, f) }, x)
}

func mapped(c *tape.Call, f backend.Func) {
	math := c.Math()
	math.Map(f, c.Out(c.Shape(0)...), c.In(0))
	c.Keep(0)
	if f == backend.GELU { // a quarter of what a transformer's block saves
		c.Rematerialize(func(y array.Buffer, x []array.Buffer) { math.Map(f, y, x[0]) })
	}
	c.OnBackward(func(c *tape.Call) {
		dx, add := c.InGrad(0)
		math.MapGrad(f, dx, c.OutGrad(0), c.In(0), add)
	})
}
