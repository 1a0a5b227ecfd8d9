package autograd

import (
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// outcome is a set of the ways in which two numbers can compare.
type outcome uint8

const (
	less outcome = 1 << iota
	equal
	greater
	unordered // one is NaN
)

// Equal returns int32 1 where x equals y, and 0 elsewhere. Like all comparisons
// it takes any one element type, broadcasts, and has no gradient.
func (x *Var) Equal(y *Var) *Var { return x.compare("Equal", y, equal) }

// NotEqual returns 1 where x ≠ y.
func (x *Var) NotEqual(y *Var) *Var { return x.compare("NotEqual", y, less|greater|unordered) }

// Less returns 1 where x < y.
func (x *Var) Less(y *Var) *Var { return x.compare("Less", y, less) }

// LessEqual returns 1 where x ≤ y.
func (x *Var) LessEqual(y *Var) *Var { return x.compare("LessEqual", y, less|equal) }

// Greater returns 1 where x > y.
func (x *Var) Greater(y *Var) *Var { return x.compare("Greater", y, greater) }

// GreaterEqual returns 1 where x ≥ y.
func (x *Var) GreaterEqual(y *Var) *Var { return x.compare("GreaterEqual", y, greater|equal) }

func (x *Var) compare(name string, y *Var, wanted outcome) *Var {
	x, y = operands(name, x, y)
	return applyAny(name, wanted, compare[float32], compare[float64], compare[int32], x.Detach(), y.Detach())
}

func compare[T array.Element](c *tape.Call, wanted outcome) {
	x, y, z := tape.In[T](c, 0), tape.In[T](c, 1), tape.Out[int32](c, c.Shape(0)...)
	forRanges(c, len(z), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			found := unordered
			switch {
			case x[i] < y[i]:
				found = less
			case x[i] == y[i]:
				found = equal
			case x[i] > y[i]:
				found = greater
			}
			z[i] = indicator[int32](found&wanted != 0)
		}
	})
}

// Where returns x where the int32 condition is not 0, and otherwise elsewhere.
// All three broadcast. To fill in a number, use [Var.Constant]:
//
//	scores.Where(visible, scores.Constant(math.Inf(-1)))
func (x *Var) Where(condition, otherwise *Var) *Var {
	x, otherwise = operands("Where", x, otherwise)
	x, condition = broadcast("Where", x, condition)
	x, otherwise = broadcast("Where", x, otherwise)
	return applyAny("Where", none{}, where[float32], where[float64], where[int32], x, otherwise, condition)
}

func where[T array.Element](c *tape.Call, _ none) {
	x, y, condition := tape.In[T](c, 0), tape.In[T](c, 1), tape.In[int32](c, 2)
	z := tape.Out[T](c, c.Shape(0)...)
	forRanges(c, len(z), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			z[i] = x[i]
			if condition[i] == 0 {
				z[i] = y[i]
			}
		}
	})
	c.Keep(2)
	onBackward(c, none{}, whereBackward[float32], whereBackward[float64])
}

func whereBackward[T float](c *tape.Call, _ none) {
	dz, condition := tape.OutGrad[T](c, 0), tape.In[int32](c, 2)
	for input := range 2 {
		dx := tape.InGradZeroed[T](c, input)
		forRanges(c, len(dx), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				if (condition[i] == 0) == (input == 1) {
					dx[i] += dz[i]
				}
			}
		})
	}
}

// Maximum returns the larger of x and y, element by element. The shapes
// broadcast, NaN wins, and a tie shares the gradient.
func (x *Var) Maximum(y *Var) *Var {
	x, y = operands("Maximum", x, y)
	return applyExact("Maximum", 1.0, choose[float32], choose[float64], x, y)
}

// Minimum is [Var.Maximum] for the smaller.
func (x *Var) Minimum(y *Var) *Var {
	x, y = operands("Minimum", x, y)
	return applyExact("Minimum", -1.0, choose[float32], choose[float64], x, y)
}

// choose gives the input that is larger once multiplied by sign.
func choose[T float](c *tape.Call, sign float64) {
	x, y, z, s := tape.In[T](c, 0), tape.In[T](c, 1), tape.Out[T](c, c.Shape(0)...), T(sign)
	forRanges(c, len(z), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			z[i] = s * max(s*x[i], s*y[i])
		}
	})
	c.Keep(0, 1)
	c.OnBackward(func(c *tape.Call) {
		inputs, dz := [2][]T{tape.In[T](c, 0), tape.In[T](c, 1)}, tape.OutGrad[T](c, 0)
		for input := range 2 {
			own, other, dx := inputs[input], inputs[1-input], tape.InGradBlank[T](c, input)
			forRanges(c, len(dx), func(lo, hi int) {
				for i := lo; i < hi; i++ {
					switch {
					case s*own[i] < s*other[i]:
						dx[i] = 0
					case own[i] == other[i]:
						dx[i] = dz[i] / 2
					default:
						dx[i] = dz[i]
					}
				}
			})
		}
	})
}
