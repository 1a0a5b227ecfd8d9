package rowset

import (
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// A Source is a trainer.Rows, and perhaps a trainer.PackedRows.
type Source interface {
	Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error)
	Targets(first int64, n int) int64
}

type packed interface {
	Segments(first int64, inputs *tensor.Tensor) (positions, segments *tensor.Tensor, err error)
}

// Read returns all there is of the n rows from first.
func Read(rows Source, first int64, n int) (batch nn.Batch, err error) {
	batch.Trained = rows.Targets(first, n)
	batch.Inputs, batch.Targets, err = rows.Batch(first, n)
	if packed, ok := rows.(packed); ok && err == nil {
		batch.Positions, batch.Segments, err = packed.Segments(first, batch.Inputs)
	}
	return batch, err
}
