// Package weightio streams weights between files and parameters, converting
// their type and transposing matrices on the way. It needs no more memory
// than a small buffer for each thread.
//
// [WriteState] and [ReadState] do the same for our own files of weights or optimizer state.
package weightio

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

const (
	// A tensor is read in runs of this many values, so that the token embedding,
	// a third of GPT-2, is not left to one thread.
	runLength = 1 << 21
	// A transposed matrix goes through a buffer of this many rows, which stays in cache.
	stripRows = 32
)

// Stored is a tensor in a file.
type Stored struct {
	File       io.ReaderAt
	Position   int64 // of its first byte
	Encoding   numio.Encoding
	Shape      []int // as in memory
	Transposed bool  // the file holds this matrix column by column
}

// Transfer pairs a stored tensor with the parameter of the same shape that it fills.
type Transfer struct {
	Name string
	From Stored
	To   *param.Param
}

// Load makes the transfers in parallel, reading only the values that this
// process holds. threads is 0 for all CPUs.
func Load(ctx context.Context, transfers []Transfer, threads int) error {
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(threads)
	for _, t := range transfers {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := t.load(ctx, threads); err != nil {
				return fmt.Errorf("reading %s: %w", t.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (t Transfer) load(ctx context.Context, threads int) error {
	if s := t.From; s.Encoding == numio.BF16 && !s.Transposed && t.To.TakesBFloat16() {
		return t.To.FillBFloat16(func(values []uint16) error {
			return numio.Read(io.NewSectionReader(s.File, s.Position, 2*int64(len(values))), values)
		})
	}
	return t.To.Fill(param.Values, func(offset int, piece array.Buffer) error {
		return t.From.readInRuns(ctx, offset, piece, threads)
	})
}

func (s Stored) readInRuns(ctx context.Context, offset int, piece array.Buffer, threads int) error {
	if s.Transposed || piece.Len() <= runLength {
		return s.Read(offset, piece)
	}
	var group errgroup.Group
	group.SetLimit(threads)
	for lo := 0; lo < piece.Len(); lo += runLength {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return s.Read(offset+lo, piece.Range(lo, min(lo+runLength, piece.Len())))
		})
	}
	return group.Wait()
}

// Read fills piece with the tensor's values from offset on, in memory's order.
func (s Stored) Read(offset int, piece array.Buffer) error {
	switch piece.DType() {
	case array.Float32:
		return read(s, offset, array.Elements[float32](piece))
	case array.Float64:
		return read(s, offset, array.Elements[float64](piece))
	default:
		return read(s, offset, array.Elements[int32](piece))
	}
}

func read[T numio.Value](s Stored, offset int, dst []T) error {
	if !s.Transposed {
		return decode(s, offset, dst)
	}
	// A piece may start and end inside a row: those two rows are read separately.
	cols := s.Shape[1]
	for len(dst) > 0 {
		row, col := offset/cols, offset%cols
		height, width := len(dst)/cols, cols
		if col > 0 || height == 0 {
			height, width = 1, min(cols-col, len(dst))
		}
		if err := readBlock(s, row, col, height, width, dst); err != nil {
			return err
		}
		offset, dst = offset+height*width, dst[height*width:]
	}
	return nil
}

// readBlock fills dst with a height×width block of a transposed matrix. Its
// columns are segments of the file's rows.
func readBlock[T numio.Value](s Stored, row, col, height, width int, dst []T) error {
	fileRow := s.Shape[0]
	strip := make([]T, min(stripRows, width)*fileRow)
	for done := 0; done < width; done += stripRows {
		n := min(stripRows, width-done)
		// One read that spans the gaps costs less than one for each segment.
		if err := decode(s, (col+done)*fileRow+row, strip[:(n-1)*fileRow+height]); err != nil {
			return err
		}
		transpose(dst[done:], width, strip, fileRow, n, height)
	}
	return nil
}

// decode reads the values from offset on, in the file's order.
func decode[T numio.Value](s Stored, offset int, dst []T) error {
	size := s.Encoding.Size()
	return numio.Decode(io.NewSectionReader(s.File, s.Position+int64(offset)*size, int64(len(dst))*size), s.Encoding, dst)
}

// transpose writes the rows×cols block at the start of src to dst, transposed. It takes four
// rows at a time, in tiles whose lines stay in the first-level cache.
func transpose[T numio.Value](dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	const tile = 16
	for left := 0; left < cols; left += tile {
		n := min(tile, cols-left)
		line := func(r int) []T { return src[r*srcStride+left:][:n] }
		r := 0
		for ; r+4 <= rows; r += 4 {
			a, b, c, d := line(r), line(r+1), line(r+2), line(r+3)
			for i := range a {
				out := dst[(left+i)*dstStride+r:][:4]
				out[0], out[1], out[2], out[3] = a[i], b[i], c[i], d[i]
			}
		}
		for ; r < rows; r++ {
			for i, v := range line(r) {
				dst[(left+i)*dstStride+r] = v
			}
		}
	}
}
