package csr

import (
	"iter"

	"github.com/gradus-ml/gradus/internal/backend/cpu"
)

// Splits are the counts of the slices into which groups of dense matrices are cut, along each axis.
type Splits struct{ Groups, Rows, Cols int }

// SplitsFor returns the fewest splits that leave each slice at most budget values: groups first, then rows, then columns.
func SplitsFor(groups int, s Shape, budget int) Splits {
	size := int64(s.Rows) * int64(s.Cols)
	switch {
	case size == 0:
		return Splits{1, 1, 1}
	case size <= int64(budget):
		return Splits{ceilDiv(groups, min(groups, budget/int(size))), 1, 1}
	case s.Cols <= budget:
		return Splits{groups, ceilDiv(s.Rows, budget/s.Cols), 1}
	}
	return Splits{groups, s.Rows, ceilDiv(s.Cols, budget)}
}

// Largest is the number of values in the largest slice.
func (c Splits) Largest(groups int, s Shape) int {
	return ceilDiv(groups, c.Groups) * ceilDiv(s.Rows, c.Rows) * ceilDiv(s.Cols, c.Cols)
}

// Slices yields each slice's groups and its window, which has no data.
func (c Splits) Slices(groups int, s Shape) iter.Seq2[Range, Window] {
	return func(yield func(Range, Window) bool) {
		for g := range c.Groups {
			for i := range c.Rows {
				for j := range c.Cols {
					if !yield(part(groups, g, c.Groups), Window{Rows: part(s.Rows, i, c.Rows), Cols: part(s.Cols, j, c.Cols)}) {
						return
					}
				}
			}
		}
	}
}

// forWindows calls fn with windows that cover a matrix. They share one buffer.
func (p *Plan) forWindows(s Shape, fn func(Window)) {
	splits := SplitsFor(1, s, p.Budget)
	buffer := p.get(splits.Largest(1, s))
	defer p.put(buffer)
	for _, w := range splits.Slices(1, s) {
		w.Data = buffer[:w.Rows.Len()*w.Cols.Len()]
		fn(w)
	}
}

// forRows calls fn in parallel with pieces of a window.
func (p *Plan) forRows(w Window, fn func(Window)) {
	p.Engine.Split(w.Rows.Len(), max(1, 1<<15/max(w.Cols.Len(), 1)), func(lo, hi int) { fn(w.sub(lo, hi)) })
}

func (w Window) matrix() Matrix { return cpu.RowMajor(w.Data, w.Rows.Len(), w.Cols.Len()) }

func columnsOf(m Matrix, cols Range) Matrix { return m.Sub(0, cols.Start, m.Rows, cols.Len()) }

func (p *Plan) denseForward(y, x Matrix, index *Index, values, bias []float32) {
	p.forWindows(index.shape, func(w Window) {
		p.forRows(w, func(w Window) { index.Expand(w, values) })
		epilogue := cpu.Epilogue[float32]{Add: w.Cols.Start > 0}
		if bias != nil && w.Cols.Start == 0 {
			epilogue.Bias = bias[w.Rows.Start:w.Rows.End]
		}
		cpu.Multiply(p.Engine, columnsOf(y, w.Rows), columnsOf(x, w.Cols), w.matrix().T(), epilogue)
	})
}

func (p *Plan) denseInputGradient(dx, dy Matrix, index *Index, values []float32, add bool) {
	p.forWindows(index.shape, func(w Window) {
		p.forRows(w, func(w Window) { index.Expand(w, values) })
		cpu.Multiply(p.Engine, columnsOf(dx, w.Cols), columnsOf(dy, w.Rows), w.matrix(),
			cpu.Epilogue[float32]{Add: add || w.Rows.Start > 0})
	})
}

func (p *Plan) denseWeightGradient(grad []float32, dy, x Matrix, index *Index, add bool) {
	p.forWindows(index.shape, func(w Window) {
		p.DenseGradient(w, dy, x)
		p.forRows(w, func(w Window) { index.Sample(grad, w, add) })
	})
}

// DenseGradient fills a window with its part of dyᵀ·x.
func (p *Plan) DenseGradient(w Window, dy, x Matrix) {
	cpu.Multiply(p.Engine, w.matrix(), columnsOf(dy, w.Rows).T(), columnsOf(x, w.Cols), cpu.Epilogue[float32]{})
}

// AddGradientMagnitudes adds to the score of every place in the grid the magnitudes of its block of dyᵀ·x.
func (p *Plan) AddGradientMagnitudes(scores []float32, s Shape, dy, x Matrix) {
	p.forWindows(s, func(w Window) {
		p.DenseGradient(w, dy, x)
		top := w.Rows.Start / s.BlockRows
		p.Engine.Run(ceilDiv(w.Rows.End, s.BlockRows)-top, func(i int) {
			begin := (top+i)*s.BlockRows - w.Rows.Start
			s.AddMagnitudes(scores, w.sub(max(begin, 0), min(begin+s.BlockRows, w.Rows.Len())))
		})
	})
}
