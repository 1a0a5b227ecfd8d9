package csr

import (
	"math"
	"slices"
)

// Window is a rectangle of a matrix in dense, row-major form.
type Window struct {
	Rows, Cols Range
	Data       []float32
}

// Whole is the window onto all of a matrix.
func Whole(s Shape, data []float32) Window { return Window{Range{0, s.Rows}, Range{0, s.Cols}, data} }

// sub is the part of the window that covers a range of its own rows.
func (w Window) sub(begin, end int) Window {
	return Window{Range{w.Rows.Start + begin, w.Rows.Start + end}, w.Cols, w.Data[begin*w.Cols.Len() : end*w.Cols.Len()]}
}

type transfer int

const (
	toWindow transfer = iota
	toValues
	addToValues
)

// Expand fills the window from the stored values, with zeros between them.
func (x *Index) Expand(w Window, values []float32) {
	clear(w.Data)
	x.transfer(w, values, toWindow)
}

// Sample sets the values that lie in the window from it, or adds to them.
func (x *Index) Sample(values []float32, w Window, add bool) {
	if add {
		x.transfer(w, values, addToValues)
	} else {
		x.transfer(w, values, toValues)
	}
}

func (x *Index) transfer(w Window, values []float32, how transfer) {
	s, area, width := x.shape, x.shape.Area(), w.Cols.Len()
	for row := w.Rows.Start; row < w.Rows.End; row++ {
		dense := w.Data[(row-w.Rows.Start)*width:][:width]
		blocks := x.within(row/s.BlockRows, w.Cols)
		columns := x.rows.First[blocks.Start:blocks.End]
		if area == 1 {
			transferElements(dense, values[blocks.Start:blocks.End], columns, w.Cols.Start, how)
			continue
		}
		at := blocks.Start*area + row%s.BlockRows*s.BlockCols
		for _, column := range columns {
			first := int(column) - w.Cols.Start
			begin, end := max(first, 0), min(first+s.BlockCols, width)
			transferRun(dense[begin:end], values[at+begin-first:], how)
			at += area
		}
	}
}

// within is the range of the blocks of a block row that overlap a range of columns.
func (x *Index) within(row int, cols Range) Range {
	line := x.rows.Line(row)
	if cols.Len() == x.shape.Cols {
		return line
	}
	columns := x.rows.First[line.Start:line.End]
	begin, _ := slices.BinarySearch(columns, int32(cols.Start-x.shape.BlockCols+1))
	end, _ := slices.BinarySearch(columns, int32(cols.End))
	return Range{line.Start + begin, line.Start + end}
}

func transferElements(dense, values []float32, columns []int32, origin int, how transfer) {
	values = values[:len(columns)]
	switch how {
	case toWindow:
		for k, column := range columns {
			dense[int(column)-origin] = values[k]
		}
	case toValues:
		for k, column := range columns {
			values[k] = dense[int(column)-origin]
		}
	case addToValues:
		for k, column := range columns {
			values[k] += dense[int(column)-origin]
		}
	}
}

func transferRun(dense, values []float32, how transfer) {
	values = values[:len(dense)]
	switch how {
	case toWindow:
		copy(dense, values)
	case toValues:
		copy(values, dense)
	case addToValues:
		for i, v := range dense {
			values[i] += v
		}
	}
}

// AddMagnitudes adds each element's magnitude to the score of its block. There is a score for every place in the grid.
func (s Shape) AddMagnitudes(scores []float32, w Window) {
	width := w.Cols.Len()
	for row := w.Rows.Start; row < w.Rows.End; row++ {
		dense := w.Data[(row-w.Rows.Start)*width:][:width]
		place := row/s.BlockRows*s.Across() + w.Cols.Start/s.BlockCols
		for run := s.BlockCols - w.Cols.Start%s.BlockCols; len(dense) > 0; run = s.BlockCols {
			run = min(run, len(dense))
			scores[place] += Magnitude(dense[:run])
			dense = dense[run:]
			place++
		}
	}
}

// Magnitude is the sum of the absolute values.
func Magnitude(values []float32) float32 {
	var sum float32
	for _, v := range values {
		sum += math.Float32frombits(math.Float32bits(v) &^ (1 << 31))
	}
	return sum
}
