package autograd

import (
	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// broadcast expands x and y to their common shape.
func broadcast(op string, x, y *Var) (*Var, *Var) {
	a, b := x.layout(op).Shape, y.layout(op).Shape
	shape, err := array.Broadcast(a, b)
	check(err, op, a, b)
	return x.Expand(shape...), y.Expand(shape...)
}

// Add returns x + y. The shapes broadcast, as in NumPy.
func (x *Var) Add(y *Var) *Var {
	x, y = broadcast("Add", x, y)
	return apply("Add", none{}, add[float32], add[float64], x, y)
}

func add[T float](c *tape.Call, _ none) {
	kernel.Add(c.Engine(), tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), tape.In[T](c, 1))
	c.OnBackward(func(c *tape.Call) {
		c.PassGrad(0)
		c.PassGrad(1)
	})
}

// Mul returns x × y, element by element. The shapes broadcast.
func (x *Var) Mul(y *Var) *Var {
	x, y = broadcast("Mul", x, y)
	return apply("Mul", none{}, mul[float32], mul[float64], x, y)
}

func mul[T float](c *tape.Call, _ none) {
	kernel.Mul(c.Engine(), tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), tape.In[T](c, 1))
	keepOthers(c)
	c.OnBackward(func(c *tape.Call) {
		for i := range 2 {
			if dx, add := tape.InGrad[T](c, i); add {
				kernel.MulAdd(c.Engine(), dx, tape.OutGrad[T](c, 0), tape.In[T](c, 1-i))
			} else if dx != nil {
				kernel.Mul(c.Engine(), dx, tape.OutGrad[T](c, 0), tape.In[T](c, 1-i))
			}
		}
	})
}

// keepOthers keeps each factor of a product only if the other needs a gradient.
func keepOthers(c *tape.Call) {
	for i := range 2 {
		if c.NeedsGrad(i) {
			c.Keep(1 - i)
		}
	}
}

// Scale returns x × factor.
func (x *Var) Scale(factor float64) *Var {
	return apply("Scale", factor, scale[float32], scale[float64], x)
}

func scale[T float](c *tape.Call, factor float64) {
	kernel.Scale(c.Engine(), tape.Out[T](c, c.Shape(0)...), tape.In[T](c, 0), T(factor), false)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		kernel.Scale(c.Engine(), dx, tape.OutGrad[T](c, 0), T(factor), add)
	})
}
