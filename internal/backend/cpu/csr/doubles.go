package csr

import "github.com/gradus-ml/gradus/internal/backend/cpu"

// Doubles has the passes of a [Plan] in float64, as plain loops on one thread. They serve gradient checks.
type Doubles struct{}

type doubles = cpu.Matrix[float64]

// forTerms calls fn for each stored value in each batch row, with the positions of its output and its input.
func forTerms(index *Index, outputs, inputs doubles, fn func(value, output, input int)) {
	s, area := index.shape, index.shape.Area()
	for b := range inputs.Rows {
		for row := range s.Down() {
			line := index.rows.Line(row)
			for k := line.Start * area; k < line.End*area; k++ {
				output, input := row*s.BlockRows+k%area/s.BlockCols, int(index.rows.First[k/area])+k%s.BlockCols
				fn(k, b*outputs.RowStride+output, b*inputs.RowStride+input)
			}
		}
	}
}

// setRows starts each row of m as first, or as zeros if that is nil.
func setRows(m doubles, first []float64) {
	for b := range m.Rows {
		row := m.Data[b*m.RowStride:][:m.Cols]
		clear(row)
		copy(row, first)
	}
}

// Forward is like [Plan.Forward].
func (Doubles) Forward(y, x doubles, index *Index, values, bias []float64) {
	setRows(y, bias)
	forTerms(index, y, x, func(k, output, input int) { y.Data[output] += values[k] * x.Data[input] })
}

// InputGradient is like [Plan.InputGradient].
func (Doubles) InputGradient(dx, dy doubles, index *Index, values []float64, add bool) {
	if !add {
		setRows(dx, nil)
	}
	forTerms(index, dy, dx, func(k, output, input int) { dx.Data[input] += values[k] * dy.Data[output] })
}

// WeightGradient is like [Plan.WeightGradient].
func (Doubles) WeightGradient(grad []float64, dy, x doubles, index *Index, add bool) {
	if !add {
		clear(grad)
	}
	forTerms(index, dy, x, func(k, output, input int) { grad[k] += dy.Data[output] * x.Data[input] })
}
