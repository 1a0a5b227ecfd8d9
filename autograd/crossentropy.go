package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// IgnoredTarget is the target that cross-entropy leaves out by default, as PyTorch does.
const IgnoredTarget = -100

// CrossEntropyOption changes a cross-entropy loss.
type CrossEntropyOption struct{ set func(*targetOptions) }

type targetOptions struct {
	ignore    int32
	smoothing float64
	count     int64

	weights    *Var
	perExample bool
}

func readOptions(options []CrossEntropyOption) targetOptions {
	given := targetOptions{ignore: IgnoredTarget}
	for _, option := range options {
		if option.set != nil {
			option.set(&given)
		}
	}
	return given
}

func (o targetOptions) check(c *tape.Call, classes int) {
	switch {
	case classes == 0:
		c.Fail("there must be at least one class")
	case !(o.smoothing >= 0 && o.smoothing <= 1):
		c.Fail("the label smoothing %v is not between 0 and 1", o.smoothing)
	case o.count < 0 || o.count > math.MaxInt32:
		c.Fail("the mean can't be over %d targets", o.count)
	}
}

const badTarget = "the target %d is outside the %d classes"

// IgnoreIndex leaves out the targets equal to index, in place of [IgnoredTarget].
func IgnoreIndex(index int32) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.ignore = index }}
}

// LabelSmoothing spreads that share of each target's probability evenly over all classes.
func LabelSmoothing(share float64) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.smoothing = share }}
}

// MeanOver divides the summed loss by count, in place of the number or weight of the targets that are not ignored. A count of 0 changes nothing.
func MeanOver(count int64) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.count = count }}
}

// ClassWeights multiplies each class's part of the loss by its weight. weights is [classes], or nil for none, and gets no gradient.
// As in PyTorch, the mean over int32 targets then divides by the sum of their weights. If that is 0, so is the mean.
func ClassWeights(weights *Var) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.weights = weights }}
}

// PerExample returns each target's loss in place of their mean, with 0 for one that is ignored.
func PerExample() CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.perExample = true }}
}

// CrossEntropy returns the mean cross-entropy, in nats, of logits x [..., classes]
// against int32 targets [...]. Ignored targets don't count towards the mean; if
// all are ignored the loss and its gradient are 0.
//
// The targets may also be probabilities, of x's shape and type. They get a gradient, and none is ignored.
func (x *Var) CrossEntropy(targets *Var, options ...CrossEntropyOption) *Var {
	given := readOptions(options)
	if !given.fused(targets) {
		return x.generalCrossEntropy("CrossEntropy", nil, targets, given)
	}
	return run("CrossEntropy", func(c *tape.Call) { crossEntropy(c, given) }, x, targets)
}

func crossEntropy(c *tape.Call, options targetOptions) {
	leading, rows, classes := rowsOf(c, 0)
	targets := targetsOf(c, 1, leading, classes, options)
	var gradient array.Buffer
	if c.Recording() {
		gradient = c.Save(rows * classes)
	}
	c.Math().CrossEntropy(gradient, c.In(0), classes, targets, false)
	c.OnBackward(func(c *tape.Call) { addSavedGradient(c, 0) })
}

// targetsOf checks input i, and returns it as targets whose mean loss is the call's output.
func targetsOf(c *tape.Call, i int, shape []int, classes int, given targetOptions) backend.Targets {
	c.Layout(i) // They are not optional.
	c.WantShape(i, "the targets", shape...)
	ids := c.Ints(i)
	given.check(c, classes)
	count := countIDs(c, ids, classes, int64(given.ignore), badTarget)
	if given.count > 0 {
		array.Convert(count, array.Wrap([]int32{int32(given.count)}))
	}
	return backend.Targets{IDs: ids, Ignore: given.ignore, Smoothing: given.smoothing, Count: count, Sum: c.Temp(array.Float64, 1), Mean: c.Out()}
}

// addSavedGradient gives input i the gradient that forward saved as its i-th, for a loss's gradient of 1.
func addSavedGradient(c *tape.Call, i int) {
	dx, add := c.InGrad(i)
	c.Math().ScaleBy(dx, c.Saved(i), c.OutGrad(0), add)
}
