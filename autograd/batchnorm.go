package autograd

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// BatchNormOptions configures [Var.BatchNorm]. nn.BatchNorm fills it in.
type BatchNormOptions struct {
	// RunningMean and RunningVar are buffers [channels] from nn.NewBuffer.
	// If both are nil, every pass uses its batch's statistics.
	RunningMean, RunningVar *Param
	// Batches, unless nil, is a buffer of one element that counts their updates.
	Batches *Param
	// Momentum is a batch's share of the running statistics after an update; nil means 0.1.
	Momentum *float64
	// Epsilon is added to the variance; nil means 1e-5.
	Epsilon *float64
}

// BatchNorm gives each channel of x [batch, channels, ...] mean 0 and variance 1, then multiplies
// by gain and adds bias. Those are [channels], and either may be nil.
//
// A training pass uses its batch's mean and biased variance. When it has succeeded, the running statistics move
// towards that mean and the unbiased variance, unless any statistic of the pass is not finite. A prediction
// uses the running statistics, and so does training while one of them is frozen.
func (x *Var) BatchNorm(gain, bias *Var, options BatchNormOptions) *Var {
	const op = "BatchNorm"
	shape, mean, variance := x.layout(op).Shape, options.RunningMean, options.RunningVar
	options.Momentum, options.Epsilon = cmp.Or(options.Momentum, new(0.1)), cmp.Or(options.Epsilon, new(1e-5))
	options.check(shape, gain, bias)
	inputs := []*Var{x, gain, bias}
	if t := x.Tape(); mean != nil && (!t.Training() || mean.inner().Frozen() || variance.inner().Frozen()) {
		inputs = append(inputs, t.Use(mean), t.Use(variance))
	} else if count := shape[0] * array.Size(shape[2:]); count < 2 {
		tape.Fail(op, [][]int{shape}, "a batch's variance needs 2 values for each channel, and there are %d: use a larger batch", count)
	}
	const leastPlane = 8
	if array.Size(shape[2:]) >= leastPlane {
		return apply(op, options, batchNorm[float32], batchNorm[float64], inputs...)
	}
	// The loops run along planes, so these become one for each channel.
	inputs[0] = x.Transpose(0, 1).Unsqueeze(0)
	return apply(op, options, batchNorm[float32], batchNorm[float64], inputs...).Squeeze(0).Transpose(0, 1)
}

func (o BatchNormOptions) check(shape []int, gain, bias *Var) {
	fail := func(format string, args ...any) { tape.Fail("BatchNorm", [][]int{shape}, format, args...) }
	switch {
	case len(shape) < 2:
		fail("the input must be [batch channels ...]")
	case !(*o.Epsilon >= 0) || math.IsInf(*o.Epsilon, 1):
		fail("epsilon is %v, and must be a finite number, 0 or more", *o.Epsilon)
	case !(*o.Momentum >= 0 && *o.Momentum <= 1):
		fail("the momentum is %v, and must be from 0 to 1", *o.Momentum)
	case (o.RunningMean == nil) != (o.RunningVar == nil):
		fail("there is only one of the running mean and variance: give both or neither")
	case o.Batches != nil && (!o.Batches.inner().IsBuffer() || o.Batches.Size() != 1):
		fail("the count of batches must be a buffer of one element")
	}
	perChannel := func(role string, other []int) {
		if !slices.Equal(other, shape[1:2]) {
			fail("%s has the shape %v, and the input has %d channels on axis 1", role, other, shape[1])
		}
	}
	for _, v := range []*Var{gain, bias} {
		if v != nil {
			perChannel("the gain or bias", v.Shape())
		}
	}
	for _, p := range []*Param{o.RunningMean, o.RunningVar} {
		if p == nil {
			continue
		}
		if !p.inner().IsBuffer() || !p.inner().DType().IsFloat() {
			fail("the running statistics must come from nn.NewBuffer")
		}
		perChannel("a running statistic", p.Shape())
	}
}

// batchNorm takes x, the gain, the bias, and perhaps a fixed mean and variance.
func batchNorm[T float](c *tape.Call, o BatchNormOptions) {
	shape, fixed, momentum, epsilon := c.Shape(0), c.Has(3), *o.Momentum, *o.Epsilon
	describe := func(c *tape.Call, stats []float64) cpu.BatchNorm[T] {
		return cpu.BatchNorm[T]{
			Images: shape[0], Positions: array.Size(shape[2:]), Epsilon: epsilon, Fixed: fixed,
			Gain: tape.In[T](c, 1), Mean: stats[:shape[1]], Variance: stats[shape[1]:],
		}
	}
	norm := describe(c, tape.Save[float64](c, 2*shape[1]))
	norm.Bias = tape.In[T](c, 2)
	if fixed {
		array.Convert(array.Wrap(norm.Mean), array.Wrap(tape.In[T](c, 3)))
		array.Convert(array.Wrap(norm.Variance), array.Wrap(tape.In[T](c, 4)))
	}
	cpu.NormalizeBatch(c.Engine(), norm, tape.Out[T](c, shape...), tape.In[T](c, 0))
	if !fixed && o.RunningMean != nil {
		count := float64(norm.Images * norm.Positions)
		c.Blend(o.RunningMean.inner(), 1-momentum, momentum, norm.Mean)
		c.Blend(o.RunningVar.inner(), 1-momentum, momentum*count/(count-1), norm.Variance)
		if o.Batches != nil {
			c.Blend(o.Batches.inner(), 1, 1, []float64{1})
		}
	}

	c.Keep(0, 1)
	c.OnBackward(func(c *tape.Call) {
		dx, add := tape.InGrad[T](c, 0)
		dGain, dBias := tape.InGradZeroed[T](c, 1), tape.InGradZeroed[T](c, 2)
		cpu.NormalizeBatchGrad(c.Engine(), describe(c, tape.Saved[float64](c, 0)), dx, dGain, dBias, tape.OutGrad[T](c, 0), tape.In[T](c, 0), add)
	})
}
