package autograd

import (
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// LinearCrossEntropy is x.Linear(weight, nil).CrossEntropy(targets) in one
// operation, which never holds all the logits of a large batch.
func (x *Var) LinearCrossEntropy(weight, targets *Var, options ...CrossEntropyOption) *Var {
	return apply("LinearCrossEntropy", options, linearCrossEntropy[float32], linearCrossEntropy[float64], x, weight, targets)
}

func linearCrossEntropy[T float](c *tape.Call, options []CrossEntropyOption) {
	leading, rows, width := rowsOf(c, 0)
	classes := weightRows(c, width)
	targets, weight := readTargets(c, 2, leading, classes, options)
	h := head[T]{
		c: c, targets: targets, weight: weight,
		x: kernel.RowMajor(tape.In[T](c, 0), rows, width), w: matrixOf[T](c, 1),
	}
	var sum float64
	if c.Recording() && kernel.KeepsLogits(rows, width) {
		sum = h.keepingLogits()
	} else {
		sum = h.inChunks()
	}
	tape.Out[T](c)[0] = T(sum * weight)
}

type head[T float] struct {
	c       *tape.Call
	x, w    kernel.Matrix[T] // [rows, width] and [classes, width]
	targets kernel.Targets
	weight  float64
}

// score returns the summed loss of the rows from first on. When recording, it
// leaves the gradient of their logits in scratch.
func (h head[T]) score(scratch kernel.Matrix[T], first int) float64 {
	e, rows := h.c.Engine(), scratch.Rows
	product(h.c, scratch, h.x.Sub(first, 0, rows, h.x.Cols), h.w.T(), false)
	targets := h.targets
	targets.IDs = targets.IDs[first : first+rows]
	var gradient []T
	if h.c.Recording() {
		gradient = scratch.Data
	}
	return kernel.CrossEntropy(e, gradient, scratch.Data, scratch.Cols, targets, T(h.weight))
}

func (h head[T]) keepingLogits() float64 {
	rows, width, classes := h.x.Rows, h.x.Cols, h.w.Rows
	sum := h.score(kernel.RowMajor(tape.Save[T](h.c, rows*classes), rows, classes), 0)
	keepOthers(h.c)
	h.c.OnBackward(func(c *tape.Call) {
		dLogits := kernel.RowMajor(tape.Saved[T](c, 0), rows, classes)
		if factor := tape.OutGrad[T](c, 0)[0]; factor != 1 {
			kernel.Scale(c.Engine(), dLogits.Data, dLogits.Data, factor, false)
		}
		if dx, add := tape.InGrad[T](c, 0); dx != nil {
			product(c, kernel.RowMajor(dx, rows, width), dLogits, matrixOf[T](c, 1), add)
		}
		if dw, add := tape.InGrad[T](c, 1); dw != nil {
			product(c, kernel.RowMajor(dw, classes, width), dLogits.T(), kernel.RowMajor(tape.In[T](c, 0), rows, width), add)
		}
	})
	return sum
}

func (h head[T]) inChunks() (sum float64) {
	c, rows, width, classes := h.c, h.x.Rows, h.x.Cols, h.w.Rows
	var gradients [2]kernel.Matrix[T]
	for i, input := range []kernel.Matrix[T]{h.x, h.w} {
		if !c.NeedsGrad(i) {
			input.Rows = 0
		}
		gradients[i] = kernel.RowMajor(tape.Save[T](c, input.Rows*width), input.Rows, width)
	}
	chunk := kernel.LogitChunk(rows, width, classes)
	scratch := tape.Temp[T](c, chunk*classes)
	for first := 0; first < rows; first += chunk {
		c.CheckCancelled()
		n := min(chunk, rows-first)
		dLogits := kernel.RowMajor(scratch[:n*classes], n, classes)
		sum += h.score(dLogits, first)
		if c.NeedsGrad(0) {
			product(c, gradients[0].Sub(first, 0, n, width), dLogits, h.w, false)
		}
		if c.NeedsGrad(1) {
			product(c, gradients[1], dLogits.T(), h.x.Sub(first, 0, n, width), first > 0)
		}
	}
	c.OnBackward(func(c *tape.Call) {
		for i := range 2 {
			if c.NeedsGrad(i) {
				addSavedGradient[T](c, i, i)
			}
		}
	})
	return sum
}

// product sets dst to a·b, or adds that to it, and counts the work.
func product[T float](c *tape.Call, dst, a, b kernel.Matrix[T], add bool) {
	kernel.Multiply(c.Engine(), dst, a, b, kernel.Epilogue[T]{Add: add})
	c.AddFlops(2 * float64(a.Rows) * float64(a.Cols) * float64(b.Cols))
}
