package weightio

import (
	"context"
	"io"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

// Source is a tensor to be written.
type Source struct {
	Shape []int
	// Scan calls visit on all the values in row-major order, as [param.Param.Scan] does.
	Scan func(visit param.Visitor) error
}

// FromParam returns a source of p's values.
func FromParam(p *param.Param) Source {
	return Source{p.Shape(), func(visit param.Visitor) error { return p.Scan(param.Values, visit) }}
}

// Source returns a source of the stored values, which must be floating-point.
func (s Stored) Source() Source {
	return Source{s.Shape, func(visit param.Visitor) error {
		total := array.Size(s.Shape)
		size := min(total, runLength)
		if s.Transposed {
			size = total // or each run would read the whole matrix
		}
		buffer := array.Wrap(make([]float32, size))
		for offset := 0; offset < total; offset += size {
			piece := buffer.Range(0, min(size, total-offset))
			if err := s.Read(offset, piece); err != nil {
				return err
			}
			if err := visit(offset, piece); err != nil {
				return err
			}
		}
		return nil
	}}
}

// Write writes a source's values as e. A matrix that is to be transposed and
// arrives in several pieces is gathered first.
func Write(ctx context.Context, w io.Writer, e numio.Encoding, source Source, transposed bool) error {
	total := array.Size(source.Shape)
	var gathered []float32
	return source.Scan(func(offset int, piece array.Buffer) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		values := asFloat32(piece)
		if !transposed {
			return numio.Encode(w, e, values)
		}
		if len(values) < total {
			if offset == 0 {
				gathered = make([]float32, total)
			}
			if offset+copy(gathered[offset:], values) < total {
				return nil
			}
			values = gathered
		}
		return writeTransposed(w, e, values, source.Shape[0], source.Shape[1])
	})
}

func writeTransposed(w io.Writer, e numio.Encoding, values []float32, rows, cols int) error {
	strip := make([]float32, min(stripRows, cols)*rows)
	for col := 0; col < cols; col += stripRows {
		n := min(stripRows, cols-col)
		transpose(strip, rows, values[col:], cols, rows, n)
		if err := numio.Encode(w, e, strip[:n*rows]); err != nil {
			return err
		}
	}
	return nil
}

func asFloat32(piece array.Buffer) []float32 {
	if piece.DType() == array.Float32 {
		return array.Elements[float32](piece)
	}
	values := make([]float32, piece.Len())
	array.Convert(array.Wrap(values), piece)
	return values
}
