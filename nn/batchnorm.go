package nn

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
)

// BatchNorm normalizes each channel over the batch and all later axes: see [autograd.Var.BatchNorm].
// It is PyTorch's BatchNorm1d, BatchNorm2d and BatchNorm3d.
//
// A frozen layer keeps its running statistics, and uses them in training too. For only that, [Freeze] RunningMean.
type BatchNorm struct {
	Weight, Bias *Param // [channels]; either may be set to nil
	// These are buffers. Set all to nil to use every batch's own statistics, or just the last for a file that lacks it.
	RunningMean, RunningVar, NumBatchesTracked *Param
	Momentum, Epsilon                          float64
}

// NewBatchNorm returns a layer with gains and variances of 1, biases and means of 0, a momentum of 0.1 and an epsilon of 1e-5.
func NewBatchNorm(channels int) *BatchNorm {
	zero := func(_ uint64, _ []int, _ int, count array.Buffer) { clear(count.Bytes()) }
	return &BatchNorm{
		Weight: NewParam(Constant(1), channels), Bias: NewParam(Constant(0), channels),
		RunningMean: NewBuffer(Constant(0), channels), RunningVar: NewBuffer(Constant(1), channels),
		NumBatchesTracked: (*Param)(param.NewBuffer(array.Int32, zero)),
		Momentum:          0.1, Epsilon: defaultEpsilon,
	}
}

// Forward maps [batch, channels, ...] to the same shape.
func (n *BatchNorm) Forward(x *autograd.Var) *autograd.Var {
	return x.BatchNorm(x.Tape().Use(n.Weight), x.Tape().Use(n.Bias), autograd.BatchNormOptions{
		RunningMean: n.RunningMean, RunningVar: n.RunningVar, Batches: n.NumBatchesTracked, Momentum: &n.Momentum, Epsilon: &n.Epsilon,
	})
}
