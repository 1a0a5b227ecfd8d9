package autograd

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// This file has the cross-entropies that no back end fuses: with class weights, soft targets or a loss for each example.

// fused reports whether the back end computes the whole loss.
func (o targetOptions) fused(targets *Var) bool {
	return o.weights == nil && !o.perExample && (targets == nil || targets.DType() == tensor.Int32)
}

// generalCrossEntropy takes x as the logits if head is nil, and otherwise its product with that weight.
func (x *Var) generalCrossEntropy(op string, head, targets *Var, o targetOptions) *Var {
	shape := x.layout(op).Shape
	targets.layout(op)
	var detachedHead *Var
	if head != nil {
		detachedHead = head.Detach()
	}
	share := apply(op, o, meanShare[float32], meanShare[float64], x.Detach(), detachedHead, targets.Detach(), o.weights)

	leading, width := shape[:len(shape)-1], shape[len(shape)-1]
	rows := array.Size(leading)
	x, targets = x.Reshape(rows, width), targets.Reshape(append([]int{rows}, targets.Shape()[len(leading):]...)...)
	var losses *Var
	if head == nil {
		losses = x.rowLosses(op, targets, o)
	} else {
		losses = x.headLosses(op, head, targets, o)
	}
	if o.perExample {
		return losses.Reshape(leading...)
	}
	return losses.Sum().Mul(share)
}

// meanShare checks the input, the head if any, the targets and the class weights. Its output turns the losses' sum into their mean.
func meanShare[T float](c *tape.Call, o targetOptions) {
	leading, rows, classes := rowsOf(c, 0)
	if c.Has(1) {
		classes = weightRows(c, classes)
		if c.DType(1) != c.DType(0) {
			c.Fail("the weight is %v, and must be %v", c.DType(1), c.DType(0))
		}
	}
	o.check(c, classes)
	c.WantShape(3, "the class weights", classes)
	switch {
	case c.NeedsGrad(3):
		c.Fail("the class weights get no gradient: Detach them")
	case o.perExample && o.count != 0:
		c.Fail("PerExample takes no mean, so leave MeanOver out")
	}
	weights, total := tape.In[T](c, 3), float64(rows)
	if c.DType(2) == array.Int32 {
		c.WantShape(2, "the targets", leading...)
		total = totalWeight(c, tape.In[int32](c, 2), weights, classes, o.ignore)
	} else if soft := append(leading, classes); c.DType(2) != c.DType(0) || !slices.Equal(c.Shape(2), soft) {
		c.Fail("the targets must be int32 classes of the shape %v, or %v probabilities of the shape %v", leading, c.DType(0), soft)
	} else if o.ignore >= 0 {
		c.Fail("probabilities have no index to ignore: leave IgnoreIndex out")
	}
	if o.count > 0 {
		total = float64(o.count)
	}
	share := tape.Out[T](c)
	if share[0] = 0; total != 0 {
		share[0] = T(1 / total)
	}
}

// totalWeight checks the ids, and sums the weights of those that are not ignored.
func totalWeight[T float](c *tape.Call, ids []int32, weights []T, classes int, ignore int32) (total float64) {
	for _, id := range ids {
		switch {
		case id == ignore:
		case id < 0 || int(id) >= classes:
			c.Fail(badTarget, id, classes)
		default:
			total += classWeight(weights, id)
		}
	}
	return total
}

func classWeight[T float](weights []T, id int32) float64 {
	if len(weights) == 0 {
		return 1
	}
	return float64(weights[id])
}

// headLosses makes the logits a chunk of rows at a time, and again in backward, which alone knows each row's factor.
func (x *Var) headLosses(op string, head, targets *Var, o targetOptions) *Var {
	rows := x.Dim(0)
	chunk := backend.LogitChunk(rows, x.Dim(1), head.Dim(0))
	if chunk == rows {
		return x.Linear(head, nil).rowLosses(op, targets, o)
	}
	var parts []*Var
	for first := 0; first < rows; first += chunk {
		end := min(first+chunk, rows)
		own := targets.Slice(0, first, end)
		parts = append(parts, x.Slice(0, first, end).Recompute(func(x *Var) *Var { return x.Linear(head, nil).rowLosses(op, own, o) }))
	}
	return Concat(0, parts...)
}

// rowLosses returns the loss of each row of the logits x [rows, classes].
func (x *Var) rowLosses(op string, targets *Var, o targetOptions) *Var {
	logs := x.LogSoftmax(-1)
	if targets.DType() == tensor.Int32 {
		return apply(op, o, negativeLikelihood[float32], negativeLikelihood[float64], logs, targets, o.weights)
	}
	if o.smoothing > 0 {
		targets = targets.Scale(1 - o.smoothing).Add(x.Constant(o.smoothing / float64(x.Dim(1))))
	}
	if o.weights != nil {
		targets = targets.Mul(o.weights)
	}
	return logs.Mul(targets).Sum(-1).Neg()
}

// negativeLikelihood takes the logarithms of the probabilities, ids that have been checked, and any class weights.
func negativeLikelihood[T float](c *tape.Call, o targetOptions) {
	_, rows, classes := rowsOf(c, 0)
	loops, even := simd.For[T](c.Engine().Set()), o.smoothing/float64(classes)
	logs, ids, weights, losses := tape.In[T](c, 0), tape.In[int32](c, 1), tape.In[T](c, 2), tape.Out[T](c, rows)
	forRows(c, rows, classes, func(row int) {
		id, in := ids[row], logs[row*classes:][:classes]
		if id == o.ignore {
			losses[row] = 0
			return
		}
		sum := (1 - o.smoothing) * classWeight(weights, id) * float64(in[id])
		if even > 0 && len(weights) == 0 {
			sum += even * float64(loops.Sum(in))
		} else if even > 0 {
			sum += even * float64(loops.Dot(in, weights))
		}
		losses[row] = T(0 - sum)
	})
	c.Keep(1, 2)
	c.OnBackward(func(c *tape.Call) {
		ids, weights, dy, dx := tape.In[int32](c, 1), tape.In[T](c, 2), tape.OutGrad[T](c, 0), tape.InGradBlank[T](c, 0)
		forRows(c, rows, classes, func(row int) {
			id, out, grad := ids[row], dx[row*classes:][:classes], float64(dy[row])
			switch {
			case id == o.ignore:
				clear(out)
				return
			case len(weights) == 0:
				loops.Fill(out, T(-even*grad))
			default:
				loops.Scale(out, weights, T(-even*grad))
			}
			out[id] -= T((1 - o.smoothing) * classWeight(weights, id) * grad)
		})
	})
}
