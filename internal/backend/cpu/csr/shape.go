// Package csr multiplies by matrices in block compressed sparse row form.
//
// The kernels trust their indices, so they take only an [Index], which nothing but validation can make.
// Every result element has one owner and a fixed order of summation: neither the number of threads
// nor the number of buckets changes a bit.
package csr

import (
	"fmt"
	"math"
)

// The limits keep every offset within an int32, and what a shape alone can make us allocate small.
const (
	MaxExtent = 1 << 24
	MaxValues = math.MaxInt32
)

// Shape is the size of a matrix and of its blocks, in elements.
type Shape struct{ Rows, Cols, BlockRows, BlockCols int }

// Check reports whether the sizes are within the limits and the blocks tile the matrix.
func (s Shape) Check() error {
	switch {
	case s.Rows < 0 || s.Cols < 0 || s.Rows > MaxExtent || s.Cols > MaxExtent:
		return fmt.Errorf("the matrix is %d×%d, but each side must be from 0 to %d", s.Rows, s.Cols, MaxExtent)
	case s.BlockRows < 1 || s.BlockCols < 1 || s.BlockRows > MaxExtent || s.BlockCols > MaxExtent:
		return fmt.Errorf("the block is %d×%d, but each side must be from 1 to %d", s.BlockRows, s.BlockCols, MaxExtent)
	case s.Rows%s.BlockRows != 0 || s.Cols%s.BlockCols != 0:
		return fmt.Errorf("%d×%d blocks don't tile a %d×%d matrix; choose a block whose sides divide the matrix's",
			s.BlockRows, s.BlockCols, s.Rows, s.Cols)
	case int64(s.BlockRows)*int64(s.BlockCols) > MaxValues:
		return fmt.Errorf("a %d×%d block has more than the limit of %d values", s.BlockRows, s.BlockCols, MaxValues)
	}
	return nil
}

// Area is the number of values in a block.
func (s Shape) Area() int { return s.BlockRows * s.BlockCols }

// Down is the number of block rows.
func (s Shape) Down() int { return s.Rows / s.BlockRows }

// Across is the number of block columns.
func (s Shape) Across() int { return s.Cols / s.BlockCols }

// Places is the number of blocks in a full matrix.
func (s Shape) Places() int64 { return int64(s.Down()) * int64(s.Across()) }

// T is the shape of the transposed matrix.
func (s Shape) T() Shape { return Shape{s.Cols, s.Rows, s.BlockCols, s.BlockRows} }

func (s Shape) String() string {
	return fmt.Sprintf("%d×%d in %d×%d blocks", s.Rows, s.Cols, s.BlockRows, s.BlockCols)
}

// Range is the half-open interval from Start to End.
type Range struct{ Start, End int }

// Len is the number of integers in the range.
func (r Range) Len() int { return r.End - r.Start }

// part is piece i of n nearly equal pieces of the integers below total.
func part(total, i, n int) Range {
	return Range{int(int64(total) * int64(i) / int64(n)), int(int64(total) * int64(i+1) / int64(n))}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
