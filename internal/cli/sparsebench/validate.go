package sparsebench

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/gradus-ml/gradus/sparse"
)

// Validation is the outcome of a validation.
type Validation struct {
	Compared, Mismatches int
	// Examples describes the first few mismatches, each with its position and both values.
	Examples []string
}

const maxExamples = 10

func (v *Validation) fail(format string, args ...any) {
	v.Mismatches++
	if len(v.Examples) < maxExamples {
		v.Examples = append(v.Examples, fmt.Sprintf(format, args...))
	}
}

// agree is false for a NaN.
func agree(a, b, tolerance float64) bool {
	return max(math.Abs(a), math.Abs(b)) < tolerance || math.Abs(a-b) <= tolerance*min(math.Abs(a), math.Abs(b))
}

// compare checks one value, whose position is described by a format and its three numbers.
func (l *layer[T]) compare(v *Validation, got T, want float64, position string, group, i, j int) {
	tolerance := 0.01
	if l.config.Data == sparse.Float16 {
		tolerance = 0.1
	}
	v.Compared++
	if !agree(float64(l.widen(got)), want, tolerance) {
		v.fail("%s: got %v, want %v", fmt.Sprintf(position, group, i, j), l.widen(got), want)
	}
}

func (l *layer[T]) Validate() Validation {
	var v Validation
	dw, options := l.dw, l.config.Options
	for g, held := range l.weights.Matrices() {
		w := l.Matrices[g].COO()
		if got := held.COO(); !slices.Equal(got.Rows, w.Rows) || !slices.Equal(got.Columns, w.Columns) {
			v.fail("group %d: the gradient's indices differ from the weights'", g)
		}
		x, dy := l.byFeature(l.x, g), l.byFeature(l.dy, g)
		y, dx := zerosLike(dy), zerosLike(x)
		block := w.Shape.Block
		// Only stored values are multiplied: the dense product's other terms are zero.
		for k, value := range w.Values {
			b, within := k/(block.Rows*block.Cols), k%(block.Rows*block.Cols)
			output, input := int(w.Rows[b])+within/block.Cols, int(w.Columns[b])+within%block.Cols
			floats.AddScaled(y[output], float64(value), x[input])
			floats.AddScaled(dx[input], float64(value), dy[output])
			if options.WeightGradient {
				l.compare(&v, dw[k], floats.Dot(dy[output], x[input]), "weight gradient, group %d, output %d, input %d", g, output, input)
			}
		}
		dw = dw[len(w.Values):]
		l.compareActivations(&v, l.y, y, "forward, group %d, row %d, output %d", g)
		if options.InputGradient {
			l.compareActivations(&v, l.dx, dx, "input gradient, group %d, row %d, input %d", g)
		}
	}
	return v
}

func (l *layer[T]) compareActivations(v *Validation, got []T, want [][]float64, position string, group int) {
	for row := range l.config.Batch {
		for f := range want {
			l.compare(v, got[(row*l.config.Groups+group)*len(want)+f], want[f][row], position, group, row, f)
		}
	}
}

// byFeature returns one group's activations as [feature][row].
func (l *layer[T]) byFeature(activations []T, group int) [][]float64 {
	batch, groups := l.config.Batch, l.config.Groups
	features := make([][]float64, len(activations)/batch/groups)
	for f := range features {
		features[f] = make([]float64, batch)
		for row := range batch {
			features[f][row] = float64(l.widen(activations[(row*groups+group)*len(features)+f]))
		}
	}
	return features
}

func zerosLike(rows [][]float64) [][]float64 {
	return convert(rows, func(row []float64) []float64 { return make([]float64, len(row)) })
}
