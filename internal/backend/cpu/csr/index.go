package csr

import (
	"fmt"
	"slices"
	"sort"
	"sync"
)

// Lines lists a matrix's blocks by block row or by block column. Callers only read it.
type Lines struct {
	Starts []int32 // for each line, the number of blocks before it; then the total
	First  []int32 // for each block, its first element along the line
	At     []int32 // for each block, where its values begin; empty for the rows of 1×1 blocks, which need none
}

// Count is the number of lines.
func (l *Lines) Count() int { return len(l.Starts) - 1 }

// Of is the range of the blocks in a range of lines.
func (l *Lines) Of(lines Range) Range {
	return Range{int(l.Starts[lines.Start]), int(l.Starts[lines.End])}
}

// Line is the range of the blocks in line i.
func (l *Lines) Line(i int) Range { return l.Of(Range{i, i + 1}) }

// Bucket is the range of lines in bucket j of count. With n blocks in all, it starts at the first line
// preceded by at least j·n/count of them.
func (l *Lines) Bucket(j, count int) Range {
	start := func(j int) int {
		if j == count {
			return l.Count()
		}
		share := int64(j) * int64(len(l.First))
		return sort.Search(l.Count(), func(i int) bool { return int64(l.Starts[i])*int64(count) >= share })
	}
	return Range{start(j), start(j + 1)}
}

// Index is a validated pattern. It is safe for concurrent use, apart from [Index.Replace].
type Index struct {
	shape      Shape
	capacity   int
	rows, cols Lines
	transposed sync.Once // inference never needs cols
}

// NewIndex validates a pattern, and keeps a copy of it in room for at least capacity blocks.
func NewIndex(s Shape, columns, offsets []int32, capacity int) (*Index, error) {
	if err := Validate(s, columns, offsets); err != nil {
		return nil, err
	}
	x := &Index{shape: s, capacity: max(capacity, len(columns))}
	x.rows = Lines{Starts: make([]int32, len(offsets)), First: make([]int32, 0, x.capacity)}
	area := int32(s.Area())
	for i, offset := range offsets {
		x.rows.Starts[i] = offset / area
	}
	x.setColumns(columns)
	return x, nil
}

// Replace takes the pattern of another index, which must have the same shape and fit the capacity.
func (x *Index) Replace(from *Index) {
	if from.shape != x.shape || from.Blocks() > x.capacity {
		panic("csr: the new pattern doesn't fit the index")
	}
	copy(x.rows.Starts, from.rows.Starts)
	x.setColumns(from.rows.First)
	x.transposed = sync.Once{}
}

// Clone returns a copy with no spare capacity.
func (x *Index) Clone() *Index {
	clone := &Index{shape: x.shape, capacity: x.Blocks(), rows: Lines{Starts: slices.Clone(x.rows.Starts)}}
	clone.setColumns(x.rows.First)
	return clone
}

func (x *Index) setColumns(columns []int32) {
	x.rows.First = append(x.rows.First[:0], columns...)
	area := x.shape.Area()
	if area == 1 {
		return
	}
	if x.rows.At == nil {
		x.rows.At = make([]int32, x.capacity)
	}
	x.rows.At = x.rows.At[:len(columns)]
	for k := range columns {
		x.rows.At[k] = int32(k * area)
	}
}

// Validate checks the columns and offsets of a matrix against the rules of CSR.
func Validate(s Shape, columns, offsets []int32) error {
	if err := s.Check(); err != nil {
		return err
	}
	if err := validateOffsets(s, len(columns), offsets); err != nil {
		return err
	}
	area := int32(s.Area())
	for row := range s.Down() {
		previous := int32(-1)
		for k := offsets[row] / area; k < offsets[row+1]/area; k++ {
			switch column := columns[k]; {
			case column < 0 || int(column) >= s.Cols:
				return fmt.Errorf("index %d is %d, but must be at least 0 and below %d", k, column, s.Cols)
			case column%int32(s.BlockCols) != 0:
				return fmt.Errorf("index %d is %d, but must be a multiple of the block's side, %d", k, column, s.BlockCols)
			case column <= previous:
				return fmt.Errorf("index %d is %d after %d, but the indices between two offsets must strictly ascend",
					k, column, previous)
			default:
				previous = column
			}
		}
	}
	return nil
}

func validateOffsets(s Shape, blocks int, offsets []int32) error {
	if len(offsets) != s.Down()+1 {
		return fmt.Errorf("there are %d offsets, but there must be %d", len(offsets), s.Down()+1)
	}
	if offsets[0] != 0 {
		return fmt.Errorf("the first offset is %d, but must be 0", offsets[0])
	}
	for i, offset := range offsets[1:] {
		if offset < offsets[i] {
			return fmt.Errorf("offset %d is %d after %d, but offsets must not decrease", i+1, offset, offsets[i])
		}
		if int(offset)%s.Area() != 0 {
			return fmt.Errorf("offset %d is %d, but must be a multiple of the block's %d values", i+1, offset, s.Area())
		}
	}
	if last, want := int64(offsets[s.Down()]), int64(blocks)*int64(s.Area()); last != want {
		return fmt.Errorf("the last offset is %d, but %d blocks have %d values", last, blocks, want)
	}
	return nil
}

// Shape is the size of the matrix and of its blocks.
func (x *Index) Shape() Shape { return x.shape }

// Blocks is the number of stored blocks.
func (x *Index) Blocks() int { return len(x.rows.First) }

// Values is the number of stored values.
func (x *Index) Values() int { return x.Blocks() * x.shape.Area() }

// ByRow lists the blocks in the order of their values.
func (x *Index) ByRow() *Lines { return &x.rows }

// ByColumn lists the blocks column after column, from the top of each.
func (x *Index) ByColumn() *Lines {
	x.transposed.Do(x.transpose)
	return &x.cols
}

// transpose is a counting sort of the blocks by column.
func (x *Index) transpose() {
	s, t := x.shape, &x.cols
	if t.Starts == nil {
		*t = Lines{make([]int32, s.Across()+1), make([]int32, x.capacity), make([]int32, x.capacity)}
	}
	t.First, t.At = t.First[:x.Blocks()], t.At[:x.Blocks()]
	clear(t.Starts)
	width := int32(s.BlockCols)
	next := t.Starts[1:] // where a column's next block goes, which in the end is the next column's start
	for _, column := range x.rows.First {
		next[column/width]++
	}
	var total int32
	for i, count := range next {
		next[i] = total
		total += count
	}
	for row := range s.Down() {
		line := x.rows.Line(row)
		for k := line.Start; k < line.End; k++ {
			slot := &next[x.rows.First[k]/width]
			t.First[*slot], t.At[*slot] = int32(row*s.BlockRows), int32(k*s.Area())
			*slot++
		}
	}
}

// Offsets returns new CSR offsets for the lines, whose blocks have area values each.
func (l *Lines) Offsets(area int) []int32 {
	offsets := make([]int32, len(l.Starts))
	for i, start := range l.Starts {
		offsets[i] = start * int32(area)
	}
	return offsets
}

// Places returns the row-major number of each stored block in the grid of blocks. They ascend.
func (x *Index) Places() []int64 {
	places := make([]int64, 0, x.Blocks())
	for row := range x.shape.Down() {
		line := x.rows.Line(row)
		for _, column := range x.rows.First[line.Start:line.End] {
			places = append(places, int64(row)*int64(x.shape.Across())+int64(int(column)/x.shape.BlockCols))
		}
	}
	return places
}

// IndexOf is the inverse of [Index.Places]. The shape must be valid, and the places ascend within it.
func IndexOf(s Shape, places []int64) (*Index, error) {
	if int64(len(places))*int64(s.Area()) > MaxValues {
		return nil, fmt.Errorf("%d blocks of %d values exceed the limit of %d values", len(places), s.Area(), MaxValues)
	}
	columns, offsets := make([]int32, len(places)), make([]int32, s.Down()+1)
	across := int64(s.Across())
	for k, place := range places {
		columns[k] = int32(place%across) * int32(s.BlockCols)
		offsets[place/across+1] += int32(s.Area())
	}
	for row := range s.Down() {
		offsets[row+1] += offsets[row]
	}
	return NewIndex(s, columns, offsets, 0)
}
