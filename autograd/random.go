package autograd

import (
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/random"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// RandomNormal returns floats from the standard normal distribution, in training and in prediction.
//
// Like a dropout mask they depend on the seed, the step, the row and the order of the pass's random operations.
// So every call and every pass gets new ones, and a [Var.Recompute] gets the same both times. The first axis
// counts as the batch's rows: replicas, and the passes of one step, must say which they have with [Tape.Seek].
func (t *Tape) RandomNormal(dtype tensor.DType, shape ...int) *Var {
	return t.random("RandomNormal", random.Normal, dtype, shape)
}

// RandomUniform is [Tape.RandomNormal] for floats from 0 up to but not including 1.
func (t *Tape) RandomUniform(dtype tensor.DType, shape ...int) *Var {
	return t.random("RandomUniform", random.Uniform, dtype, shape)
}

// drawGrain is long beside the draws that a piece skips to find its start.
const drawGrain = 1 << 14

func (t *Tape) random(op string, from random.Distribution, dtype tensor.DType, shape []int) *Var {
	_, err := array.Count(shape)
	check(err, op, shape)
	if !array.DType(dtype).IsFloat() {
		tape.Fail(op, [][]int{shape}, "the type is %v, and must be float32 or float64", dtype)
	}
	args := noise{from, shape}
	return apply(op, args, draw[float32], draw[float64], t.Input(tensor.Zeros(dtype)))
}

type noise struct {
	from  random.Distribution
	shape []int
}

func draw[T float](c *tape.Call, n noise) {
	key, firstRow := c.Noise()
	y, rowSize := tape.Out[T](c, n.shape...), array.Size(n.shape[min(1, len(n.shape)):])
	key = random.Key(key, uint64(rowSize)) // or passes with rows of other lengths would share some values
	c.Engine().Split(len(y), drawGrain, func(lo, hi int) { random.Draw(y[lo:hi], n.from, key, firstRow*rowSize+lo) })
}
