package autograd

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// gathered returns x with the given axes, or all if none, merged into the last.
func (x *Var) gathered(op string, axes []int) *Var {
	shape := x.layout(op).Shape
	reduced := make([]bool, len(shape))
	for _, given := range axes {
		axis, err := array.Axis(given, len(shape))
		if err == nil && reduced[axis] {
			err = fmt.Errorf("axis %d is named twice", axis)
		}
		check(err, op, shape)
		reduced[axis] = true
	}
	var kept, last, sizes []int
	count := 1
	for axis, size := range shape {
		if reduced[axis] || len(axes) == 0 {
			last, count = append(last, axis), count*size
		} else {
			kept, sizes = append(kept, axis), append(sizes, size)
		}
	}
	if order := append(kept, last...); !slices.IsSorted(order) {
		x = x.Permute(order...)
	}
	return x.Reshape(append(sizes, count)...)
}

// Sum adds over the given axes, or over all if none is given. Like every
// reduction it drops those axes; [Var.Unsqueeze] puts one back. Sum, Max,
// Min, ArgMax and ArgMin take int32 too.
func (x *Var) Sum(axes ...int) *Var {
	return applyExact("Sum", 1.0, sum[float32], sum[float64], x.gathered("Sum", axes))
}

// Mean averages over the given axes, or over all.
func (x *Var) Mean(axes ...int) *Var {
	x = x.gathered("Mean", axes)
	return apply("Mean", float64(x.Dim(-1)), sum[float32], sum[float64], x)
}

// Variance returns the sample variance over the given axes, or over all: the
// summed squared deviations over n − 1, as PyTorch's var does.
func (x *Var) Variance(axes ...int) *Var { return x.variance("Variance", 1, axes) }

// PopulationVariance is [Var.Variance] over n, as a normalization needs.
func (x *Var) PopulationVariance(axes ...int) *Var { return x.variance("PopulationVariance", 0, axes) }

func (x *Var) variance(op string, correction int, axes []int) *Var {
	x = x.gathered(op, axes)
	// Centred twice, since a mean far larger than the deviations is rounded by as much as they are.
	x = x.Sub(x.Detach().Mean(-1).Unsqueeze(-1))
	deviation := x.Sub(x.Mean(-1).Unsqueeze(-1))
	return apply(op, float64(max(x.Dim(-1)-correction, 0)), sum[float32], sum[float64], deviation.Mul(deviation))
}

func sum[T float](c *tape.Call, divisor float64) {
	leading, rows, cols := rowsOf(c, 0)
	x, y, loops := tape.In[T](c, 0), tape.Out[T](c, leading...), simd.For[T](c.Engine().Set())
	if cols > cpu.MoveGrain { // Each row is worth sharing out, and is summed in pieces.
		c.Engine().Run(rows, func(row int) { y[row] = T(cpu.Sum(c.Engine(), x[row*cols:][:cols]) / divisor) })
	} else {
		forRows(c, rows, cols, func(row int) { y[row] = T(float64(loops.Sum(x[row*cols:][:cols])) / divisor) })
	}
	c.OnBackward(func(c *tape.Call) {
		dy, dx := tape.OutGrad[T](c, 0), tape.InGradBlank[T](c, 0)
		c.Engine().Split(len(dx), cpu.MoveGrain, func(lo, hi int) {
			for row := lo / cols; row*cols < hi; row++ {
				loops.Fill(dx[max(lo, row*cols):min(hi, (row+1)*cols)], T(float64(dy[row])/divisor))
			}
		})
	})
}

// LogSumExp returns log Σ exp(x) over the given axes, or over all, without overflow.
func (x *Var) LogSumExp(axes ...int) *Var {
	x = x.gathered("LogSumExp", axes)
	if x.Dim(-1) == 0 {
		return x.Sum(-1).Log()
	}
	largest := x.Detach().Max(-1)
	shift := largest.Where(largest.Abs().Less(x.Constant(math.Inf(1))), x.Constant(0))
	return x.Sub(shift.Unsqueeze(-1)).Exp().Sum(-1).Log().Add(shift)
}

// Max returns the largest element over the given axes, or over all. NaN wins,
// and ties share the gradient evenly, as in torch.amax.
func (x *Var) Max(axes ...int) *Var {
	return applyExact("Max", 1.0, extreme[float32], extreme[float64], x.gathered("Max", axes))
}

// Min is [Var.Max] for the smallest.
func (x *Var) Min(axes ...int) *Var {
	return applyExact("Min", -1.0, extreme[float32], extreme[float64], x.gathered("Min", axes))
}

// ArgMax returns the int32 position of the first largest element. Over several
// axes, or over all if none is given, positions count in row-major order.
func (x *Var) ArgMax(axes ...int) *Var { return x.position("ArgMax", 1.0, axes) }

// ArgMin is [Var.ArgMax] for the smallest.
func (x *Var) ArgMin(axes ...int) *Var { return x.position("ArgMin", -1.0, axes) }

func (x *Var) position(op string, sign float64, axes []int) *Var {
	x.layout(op)
	return applyExact(op, sign, argExtreme[float32], argExtreme[float64], x.Detach().gathered(op, axes))
}

// best returns the position of the first NaN, or else of the first largest of sign × row.
func best[T float](row []T, sign T) int {
	at := 0
	for i, v := range row {
		if math.IsNaN(float64(v)) {
			return i
		}
		if sign*v > sign*row[at] {
			at = i
		}
	}
	return at
}

func nonEmptyRows(c *tape.Call) (leading []int, rows, cols int) {
	leading, rows, cols = rowsOf(c, 0)
	if cols == 0 {
		c.Fail("there is no element to choose")
	}
	return leading, rows, cols
}

func argExtreme[T float](c *tape.Call, sign float64) {
	leading, rows, cols := nonEmptyRows(c)
	x, y := tape.In[T](c, 0), tape.Out[int32](c, leading...)
	forRows(c, rows, cols, func(row int) { y[row] = int32(best(x[row*cols:][:cols], T(sign))) })
}

func extreme[T float](c *tape.Call, sign float64) {
	leading, rows, cols := nonEmptyRows(c)
	x, y := tape.In[T](c, 0), tape.Out[T](c, leading...)
	forRows(c, rows, cols, func(row int) { y[row] = x[row*cols+best(x[row*cols:][:cols], T(sign))] })
	c.Keep(0)
	c.KeepOutput(0)
	c.OnBackward(func(c *tape.Call) {
		x, y, dy, dx := tape.In[T](c, 0), tape.Output[T](c, 0), tape.OutGrad[T](c, 0), tape.InGradZeroed[T](c, 0)
		forRows(c, rows, cols, func(row int) {
			ties := 0
			for _, v := range x[row*cols:][:cols] {
				ties += int(indicator[int32](v == y[row]))
			}
			for i := row * cols; i < (row+1)*cols; i++ {
				if ties == 0 { // A NaN matches nothing, and spreads.
					dx[i] = y[row]
				} else if x[i] == y[row] {
					dx[i] += dy[row] / T(ties)
				}
			}
		})
	})
}
