package autograd

import (
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// IgnoredTarget is the target that cross-entropy leaves out by default, as PyTorch does.
const IgnoredTarget = -100

// CrossEntropyOption changes a cross-entropy loss.
type CrossEntropyOption struct{ set func(*kernel.Targets) }

// IgnoreIndex leaves out the targets equal to index, in place of [IgnoredTarget].
func IgnoreIndex(index int32) CrossEntropyOption {
	return CrossEntropyOption{func(t *kernel.Targets) { t.Ignore = index }}
}

// LabelSmoothing spreads that share of each target's probability evenly over all classes.
func LabelSmoothing(share float64) CrossEntropyOption {
	return CrossEntropyOption{func(t *kernel.Targets) { t.Smoothing = share }}
}

// CrossEntropy returns the mean cross-entropy, in nats, of logits x [..., classes]
// against int32 targets [...]. Ignored targets don't count towards the mean; if
// all are ignored the loss and its gradient are 0.
func (x *Var) CrossEntropy(targets *Var, options ...CrossEntropyOption) *Var {
	return apply("CrossEntropy", options, crossEntropy[float32], crossEntropy[float64], x, targets)
}

func crossEntropy[T float](c *tape.Call, options []CrossEntropyOption) {
	leading, rows, classes := rowsOf(c, 0)
	targets, weight := readTargets(c, 1, leading, classes, options)
	var gradient []T
	if c.Recording() {
		gradient = tape.Save[T](c, rows*classes)
	}
	sum := kernel.CrossEntropy(c.Engine(), gradient, tape.In[T](c, 0), classes, targets, T(weight))
	tape.Out[T](c)[0] = T(sum * weight)
	c.OnBackward(func(c *tape.Call) { addSavedGradient[T](c, 0, 0) })
}

// readTargets checks input i, and returns it with the weight of each target in the mean.
func readTargets(c *tape.Call, i int, shape []int, classes int, options []CrossEntropyOption) (kernel.Targets, float64) {
	c.Layout(i) // They are not optional.
	c.WantShape(i, "the targets", shape...)
	if classes == 0 {
		c.Fail("there must be at least one class")
	}
	targets := kernel.Targets{IDs: tape.In[int32](c, i), Ignore: IgnoredTarget}
	for _, option := range options {
		if option.set != nil {
			option.set(&targets)
		}
	}
	if !(targets.Smoothing >= 0 && targets.Smoothing <= 1) {
		c.Fail("the label smoothing %v is not between 0 and 1", targets.Smoothing)
	}
	counted := 0
	for _, id := range targets.IDs {
		if id == targets.Ignore {
			continue
		}
		if counted++; id < 0 || int(id) >= classes {
			c.Fail("the target %d is outside the %d classes", id, classes)
		}
	}
	return targets, 1 / float64(max(counted, 1))
}

// addSavedGradient gives an input the gradient that forward worked out for a loss's gradient of 1.
func addSavedGradient[T float](c *tape.Call, input, saved int) {
	dx, add := tape.InGrad[T](c, input)
	kernel.Scale(c.Engine(), dx, tape.Saved[T](c, saved), tape.OutGrad[T](c, 0)[0], add)
}
