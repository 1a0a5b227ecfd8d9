package data

import "github.com/gradus-ml/gradus/tensor"

// DocumentRows is Rows whose documents don't see each other. It is a trainer.PackedRows.
type DocumentRows struct {
	*Rows
	endOfText int32
}

// ByDocument returns the same rows, in which each end-of-text token among the inputs starts a new sequence.
func (r *Rows) ByDocument(endOfText int32) *DocumentRows { return &DocumentRows{r, endOfText} }

// Segments returns the positions and the segments, as in nn.Batch, of the inputs that [Rows.Batch] gave from that row on.
// A row that starts inside a document counts from 0 too.
func (r *DocumentRows) Segments(_ int64, inputs *tensor.Tensor) (positions, segments *tensor.Tensor, err error) {
	ids := tensor.Values[int32](inputs)
	places, numbers := make([]int32, len(ids)), make([]int32, len(ids))
	for i, id := range ids {
		switch {
		case i%r.seq == 0:
		case id == r.endOfText:
			numbers[i] = numbers[i-1] + 1
		default:
			places[i], numbers[i] = places[i-1]+1, numbers[i-1]
		}
	}
	return tensor.New(places, inputs.Shape()...), tensor.New(numbers, inputs.Shape()...), nil
}
