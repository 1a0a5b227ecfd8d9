package autograd

import (
	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/tape"
)

// LinearCrossEntropy is x.Linear(weight, nil).CrossEntropy(targets) in one
// operation, which never holds all the logits of a large batch. With [ClassWeights],
// [PerExample] or probabilities as targets, backward then computes them a second time.
func (x *Var) LinearCrossEntropy(weight, targets *Var, options ...CrossEntropyOption) *Var {
	given := readOptions(options)
	if !given.fused(targets) {
		weight.layout("LinearCrossEntropy")
		return x.generalCrossEntropy("LinearCrossEntropy", weight, targets, given)
	}
	return run("LinearCrossEntropy", func(c *tape.Call) { linearCrossEntropy(c, given) }, x, weight, targets)
}

func linearCrossEntropy(c *tape.Call, options targetOptions) {
	leading, rows, width := rowsOf(c, 0)
	classes := weightRows(c, width)
	h := head{c: c, targets: targetsOf(c, 2, leading, classes, options), x: backend.RowMajor(c.In(0), rows, width), w: weightsOf(c, 1)}
	if rows == 0 || c.Recording() && backend.KeepsLogits(rows, width) {
		h.keepingLogits()
	} else {
		h.inChunks()
	}
}

type head struct {
	c       *tape.Call
	x, w    backend.Matrix // [rows, width] and [classes, width]
	targets backend.Targets
}

// score adds the rows from first on to the loss. When recording, it leaves the gradient of their logits in scratch.
func (h head) score(scratch backend.Matrix, first int) {
	product(h.c, scratch, h.x.Band(first, scratch.Rows), h.w.T(), false)
	targets := h.targets
	targets.IDs = targets.IDs.Range(first, first+scratch.Rows)
	var gradient array.Buffer
	if h.c.Recording() {
		gradient = scratch.Data
	}
	h.c.Math().CrossEntropy(gradient, scratch.Data, scratch.Cols, targets, first > 0)
}

func (h head) keepingLogits() {
	rows, width, classes := h.x.Rows, h.x.Cols, h.w.Rows
	h.score(backend.RowMajor(h.c.Save(rows*classes), rows, classes), 0)
	keepOthers(h.c)
	h.c.OnBackward(func(c *tape.Call) {
		dLogits := c.Saved(0)
		c.Math().ScaleBy(dLogits, dLogits, c.OutGrad(0), false)
		linearGrad(c, backend.RowMajor(dLogits, rows, classes), width)
	})
}

func (h head) inChunks() {
	c, rows, width, classes := h.c, h.x.Rows, h.x.Cols, h.w.Rows
	var gradients [2]backend.Matrix
	for i, input := range []backend.Matrix{h.x, h.w} {
		if !c.NeedsGrad(i) {
			input.Rows = 0
		}
		gradients[i] = backend.RowMajor(c.Save(input.Rows*width), input.Rows, width)
	}
	chunk := backend.LogitChunk(rows, width, classes)
	scratch := c.Temp(c.DType(0), chunk*classes)
	for first := 0; first < rows; first += chunk {
		c.CheckCancelled()
		n := min(chunk, rows-first)
		dLogits := backend.RowMajor(scratch.Range(0, n*classes), n, classes)
		h.score(dLogits, first)
		if c.NeedsGrad(0) {
			product(c, gradients[0].Band(first, n), dLogits, h.w, false)
		}
		if c.NeedsGrad(1) {
			product(c, gradients[1], dLogits.T(), h.x.Band(first, n), first > 0)
		}
	}
	c.OnBackward(func(c *tape.Call) {
		for i := range 2 {
			if c.NeedsGrad(i) {
				addSavedGradient(c, i)
			}
		}
	})
}
