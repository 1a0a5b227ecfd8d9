package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend/cpu/csr"
)

// Block is the size of the rectangles that a matrix stores whole. The zero value means 1×1: single elements.
type Block struct{ Rows, Cols int }

// Shape is the size of a weight matrix, which has a row for each output and a column for each input.
// The block's sides divide the matrix's, which are at most 2²⁴.
type Shape struct {
	Outputs, Inputs int
	Block           Block
}

func (s Shape) internal() csr.Shape {
	block := cmp.Or(s.Block, Block{1, 1})
	return csr.Shape{Rows: s.Outputs, Cols: s.Inputs, BlockRows: block.Rows, BlockCols: block.Cols}
}

func shapeOf(s csr.Shape) Shape { return Shape{s.Rows, s.Cols, Block{s.BlockRows, s.BlockCols}} }

// CSR is a matrix in compressed sparse row form.
type CSR struct {
	Shape Shape
	// Values go block after block, and are row-major inside a block.
	Values []float32
	// Columns has each block's first element column. They strictly ascend in a block row.
	Columns []int32
	// Offsets has the number of values before each block row, and then their total.
	Offsets []int32
}

// CSC is a matrix in compressed sparse column form.
type CSC struct {
	Shape Shape
	// Values go block after block down each block column, and are row-major inside a block.
	Values []float32
	// Rows has each block's first element row. They strictly ascend in a block column.
	Rows []int32
	// Offsets has the number of values before each block column, and then their total.
	Offsets []int32
}

// COO is a matrix as a list of blocks in any order. No block may appear twice.
type COO struct {
	Shape Shape
	// Values go block after block, and are row-major inside a block.
	Values []float32
	// Rows and Columns have the position of each block's first element.
	Rows, Columns []int32
}

// Matrix is a valid sparse matrix of fewer than 2³¹ stored values. It never changes, and shares no
// memory with the slices that it is made from or turned into.
type Matrix struct {
	index  *csr.Index
	values []float32
}

// FromCSR validates and copies a matrix.
func FromCSR(m CSR) (*Matrix, error) {
	index, err := checkedIndex(m.Shape.internal(), m.Columns, m.Offsets, len(m.Values))
	if err != nil {
		return nil, fmt.Errorf("sparse: malformed CSR: %w", err)
	}
	return &Matrix{index, slices.Clone(m.Values)}, nil
}

func checkedIndex(s csr.Shape, columns, offsets []int32, values int) (*csr.Index, error) {
	index, err := csr.NewIndex(s, columns, offsets, 0)
	if err != nil {
		return nil, err
	}
	if values != index.Values() {
		return nil, fmt.Errorf("there are %d values, but %d blocks have %d", values, index.Blocks(), index.Values())
	}
	return index, nil
}

// FromCSC validates and copies a matrix.
func FromCSC(m CSC) (*Matrix, error) {
	s := m.Shape.internal()
	if err := s.Check(); err != nil {
		return nil, fmt.Errorf("sparse: malformed CSC: %w", err)
	}
	transposed, err := checkedIndex(s.T(), m.Rows, m.Offsets, len(m.Values))
	if err != nil {
		return nil, fmt.Errorf("sparse: malformed CSC: %w", err)
	}
	rows := transposed.ByColumn()
	index, err := csr.NewIndex(s, rows.First, rows.Offsets(s.Area()), 0)
	if err != nil {
		return nil, fmt.Errorf("sparse: malformed CSC: %w", err)
	}
	return &Matrix{index, gatherBlocks(m.Values, rows.At, s.Area())}, nil
}

// gatherBlocks strings together the blocks that begin at the given offsets.
func gatherBlocks(values []float32, at []int32, area int) []float32 {
	gathered := make([]float32, 0, len(at)*area)
	for _, offset := range at {
		gathered = append(gathered, values[offset:][:area]...)
	}
	return gathered
}

// FromCOO validates, sorts and copies a matrix.
func FromCOO(m COO) (*Matrix, error) {
	matrix, err := fromCOO(m)
	if err != nil {
		return nil, fmt.Errorf("sparse: malformed COO: %w", err)
	}
	return matrix, nil
}

func fromCOO(m COO) (*Matrix, error) {
	s := m.Shape.internal()
	if err := s.Check(); err != nil {
		return nil, err
	}
	if len(m.Rows) != len(m.Columns) || int64(len(m.Values)) != int64(len(m.Rows))*int64(s.Area()) {
		return nil, fmt.Errorf("there are %d rows, %d columns and %d values, but each block has one row, one column and %d values",
			len(m.Rows), len(m.Columns), len(m.Values), s.Area())
	}
	type entry struct {
		place int64
		block int
	}
	entries := make([]entry, len(m.Rows))
	for k := range entries {
		row, col := int(m.Rows[k]), int(m.Columns[k])
		if row < 0 || row >= s.Rows || row%s.BlockRows != 0 || col < 0 || col >= s.Cols || col%s.BlockCols != 0 {
			return nil, fmt.Errorf("block %d is at (%d,%d), where no block begins in a matrix of %v", k, row, col, s)
		}
		entries[k] = entry{int64(row/s.BlockRows)*int64(s.Across()) + int64(col/s.BlockCols), k}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.place, b.place) })
	places, at := make([]int64, len(entries)), make([]int32, len(entries))
	for k, e := range entries {
		if k > 0 && e.place == places[k-1] {
			return nil, fmt.Errorf("two blocks are at (%d,%d); add them up first", m.Rows[e.block], m.Columns[e.block])
		}
		places[k], at[k] = e.place, int32(e.block*s.Area())
	}
	index, err := csr.IndexOf(s, places)
	if err != nil {
		return nil, err
	}
	return &Matrix{index, gatherBlocks(m.Values, at, s.Area())}, nil
}

// FromDense stores those blocks of a row-major matrix that hold anything but positive zeros.
func FromDense(shape Shape, dense []float32) (*Matrix, error) {
	s := shape.internal()
	if err := checkDense(s, dense); err != nil {
		return nil, err
	}
	var places []int64
	for i, v := range dense {
		if math.Float32bits(v) == 0 {
			continue
		}
		place := int64(i/s.Cols/s.BlockRows*s.Across() + i%s.Cols/s.BlockCols)
		if len(places) == 0 || place != places[len(places)-1] {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return sampleDense(s, slices.Compact(places), dense)
}

func checkDense(s csr.Shape, dense []float32) error {
	if err := s.Check(); err != nil {
		return fmt.Errorf("sparse: %w", err)
	}
	if want := int64(s.Rows) * int64(s.Cols); int64(len(dense)) != want {
		return fmt.Errorf("sparse: a dense %d×%d matrix has %d values, not %d", s.Rows, s.Cols, want, len(dense))
	}
	return nil
}

// sampleDense stores the blocks of a dense matrix at the given places.
func sampleDense(s csr.Shape, places []int64, dense []float32) (*Matrix, error) {
	index, err := csr.IndexOf(s, places)
	if err != nil {
		return nil, fmt.Errorf("sparse: %w", err)
	}
	m := &Matrix{index, make([]float32, index.Values())}
	index.Sample(m.values, csr.Whole(s, dense), false)
	return m, nil
}

// Shape returns the size of the matrix and of its blocks.
func (m *Matrix) Shape() Shape { return shapeOf(m.index.Shape()) }

// Blocks returns the number of stored blocks.
func (m *Matrix) Blocks() int { return m.index.Blocks() }

// CSR returns the matrix in compressed sparse row form.
func (m *Matrix) CSR() CSR {
	rows := m.index.ByRow()
	return CSR{m.Shape(), slices.Clone(m.values), slices.Clone(rows.First), rows.Offsets(m.index.Shape().Area())}
}

// CSC returns the matrix in compressed sparse column form.
func (m *Matrix) CSC() CSC {
	cols, area := m.index.ByColumn(), m.index.Shape().Area()
	return CSC{m.Shape(), gatherBlocks(m.values, cols.At, area), slices.Clone(cols.First), cols.Offsets(area)}
}

// COO returns the matrix's blocks, row after row.
func (m *Matrix) COO() COO {
	s, lines := m.index.Shape(), m.index.ByRow()
	rows := make([]int32, 0, m.Blocks())
	for row := range lines.Count() {
		for range lines.Line(row).Len() {
			rows = append(rows, int32(row*s.BlockRows))
		}
	}
	return COO{m.Shape(), slices.Clone(m.values), rows, slices.Clone(lines.First)}
}

// Dense returns all the matrix's elements in row-major order. It fails if there are 2³¹ or more.
func (m *Matrix) Dense() ([]float32, error) {
	s := m.index.Shape()
	if int64(s.Rows)*int64(s.Cols) > csr.MaxValues {
		return nil, fmt.Errorf("sparse: a dense %d×%d matrix exceeds the limit of %d values; keep it sparse",
			s.Rows, s.Cols, csr.MaxValues)
	}
	dense := make([]float32, s.Rows*s.Cols)
	m.index.Expand(csr.Whole(s, dense), m.values)
	return dense, nil
}
