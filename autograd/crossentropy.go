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
}

// IgnoreIndex leaves out the targets equal to index, in place of [IgnoredTarget].
func IgnoreIndex(index int32) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.ignore = index }}
}

// LabelSmoothing spreads that share of each target's probability evenly over all classes.
func LabelSmoothing(share float64) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.smoothing = share }}
}

// MeanOver divides the summed loss by count, in place of the number of targets that are not ignored. A count of 0 changes nothing.
func MeanOver(count int64) CrossEntropyOption {
	return CrossEntropyOption{func(t *targetOptions) { t.count = count }}
}

// CrossEntropy returns the mean cross-entropy, in nats, of logits x [..., classes]
// against int32 targets [...]. Ignored targets don't count towards the mean; if
// all are ignored the loss and its gradient are 0.
func (x *Var) CrossEntropy(targets *Var, options ...CrossEntropyOption) *Var {
	return run("CrossEntropy", func(c *tape.Call) { crossEntropy(c, options) }, x, targets)
}

func crossEntropy(c *tape.Call, options []CrossEntropyOption) {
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
func targetsOf(c *tape.Call, i int, shape []int, classes int, options []CrossEntropyOption) backend.Targets {
	c.Layout(i) // They are not optional.
	c.WantShape(i, "the targets", shape...)
	ids, given := c.Ints(i), targetOptions{ignore: IgnoredTarget}
	for _, option := range options {
		if option.set != nil {
			option.set(&given)
		}
	}
	switch {
	case classes == 0:
		c.Fail("there must be at least one class")
	case !(given.smoothing >= 0 && given.smoothing <= 1):
		c.Fail("the label smoothing %v is not between 0 and 1", given.smoothing)
	case given.count < 0 || given.count > math.MaxInt32:
		c.Fail("the mean can't be over %d targets", given.count)
	}
	count := countIDs(c, ids, classes, int64(given.ignore), "the target %d is outside the %d classes")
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
