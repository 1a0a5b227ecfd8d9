package csr

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
)

// Matrix is a batch of activations, one a row. Its ColStride is 1.
type Matrix = cpu.Matrix[float32]

// Passes is the arithmetic of a layer in one element type: a [Plan], or [Doubles].
type Passes[T cpu.Float] interface {
	Forward(y, x cpu.Matrix[T], index *Index, values, bias []T)
	InputGradient(dx, dy cpu.Matrix[T], index *Index, values []T, add bool)
	WeightGradient(grad []T, dy, x cpu.Matrix[T], index *Index, add bool)
}

// Plan says how to run the passes of a matrix W.
type Plan struct {
	Engine  *cpu.Engine
	Kernels *Kernels
	// RowBuckets and ColumnBuckets are the pieces into which W is cut, and BatchSlices those of the batch. Each is at least 1.
	RowBuckets, ColumnBuckets, BatchSlices int
	// Dense expands W, a window at a time, for the engine's matrix product. Activations that are not finite
	// still take the sparse kernels, since a NaN would spread through the zeros that stand for absent blocks.
	Dense bool
	// Budget is the most values in a dense window, at least 1.
	Budget int
}

// Forward computes y = x·Wᵀ, and adds the bias unless it is nil.
func (p *Plan) Forward(y, x Matrix, index *Index, values, bias []float32) {
	s := index.shape
	checkOperands(index, values, y, x)
	if p.Dense && cpu.Finite(p.Engine, x) {
		p.denseForward(y, x, index, values, bias)
		return
	}
	m := product{Plan: p, shape: s, lines: index.ByRow(), buckets: p.RowBuckets, values: values,
		at: index.ByRow().At, rowStep: s.BlockCols, depthStep: 1, bias: bias}
	if v := p.Kernels.vector(s, x.Rows); v != nil {
		m.byRows(v, y, x)
	} else {
		m.byPanels(y, x)
	}
}

// InputGradient computes dx = dy·W, or adds it to dx.
func (p *Plan) InputGradient(dx, dy Matrix, index *Index, values []float32, add bool) {
	s := index.shape
	checkOperands(index, values, dy, dx)
	if p.Dense && cpu.Finite(p.Engine, dy) {
		p.denseInputGradient(dx, dy, index, values, add)
		return
	}
	m := product{Plan: p, shape: s.T(), lines: index.ByColumn(), buckets: p.ColumnBuckets, values: values,
		at: index.ByColumn().At, rowStep: 1, depthStep: s.BlockCols, add: add}
	if gathers(s) {
		m.values, m.at = p.gather(values, m.at, s.Area()), index.ByRow().At
		defer p.put(m.values)
	}
	m.byPanels(dx, dy)
}

// gathers reports whether the input gradient first puts the blocks in the order of their columns.
// Those that don't fill a cache line lie too far apart to fetch again for each panel.
func gathers(s Shape) bool { return s.Area() < strip }

// WeightGradient computes dyᵀ·x at the stored positions, or adds it to grad.
func (p *Plan) WeightGradient(grad []float32, dy, x Matrix, index *Index, add bool) {
	checkOperands(index, grad, dy, x)
	if p.Dense {
		p.denseWeightGradient(grad, dy, x, index, add)
		return
	}
	if !add {
		cpu.Fill(p.Engine, grad, 0)
	}
	p.sampledProduct(grad, dy, x, index)
}

// checkOperands is all that stands between a caller's mistake and kernels that check nothing.
func checkOperands(index *Index, values []float32, outputs, inputs Matrix) {
	s := index.shape
	if len(values) != index.Values() || outputs.Rows != inputs.Rows || outputs.Cols != s.Rows || inputs.Cols != s.Cols ||
		outputs.ColStride != 1 || inputs.ColStride != 1 {
		panic(fmt.Sprintf("csr: %d values, %d×%d outputs and %d×%d inputs don't suit a matrix of %v with %d values",
			len(values), outputs.Rows, outputs.Cols, inputs.Rows, inputs.Cols, s, index.Values()))
	}
}
