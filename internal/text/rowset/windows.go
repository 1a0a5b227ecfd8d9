package rowset

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/tensor"
)

// Windows are rows that start a stride apart, and so may overlap. Every token but the first is a
// target once, in the first row that reaches it. The last row may be short.
type Windows struct {
	corpus            Corpus
	last, seq, stride int64
}

// Slide returns the windows over a corpus of two tokens or more. The stride is from 1 to seq.
func Slide(corpus Corpus, tokens int64, seq, stride int) *Windows {
	return &Windows{corpus, tokens - 1, int64(seq), int64(stride)}
}

// Len returns the number of rows.
func (w *Windows) Len() int64 { return 1 + (max(0, w.last-w.seq)+w.stride-1)/w.stride }

// Seq returns the length of a row.
func (w *Windows) Seq() int { return int(w.seq) }

// reach returns how many targets the rows before that one have.
func (w *Windows) reach(row int64) int64 {
	if row == 0 {
		return 0
	}
	return min((row-1)*w.stride+w.seq, w.last)
}

// Targets returns how many targets the n rows from first have.
func (w *Windows) Targets(first int64, n int) int64 { return w.reach(first+int64(n)) - w.reach(first) }

// Batch returns the n rows from first as int32 tensors of shape [n, seq].
func (w *Windows) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	inputs, targets, err = Batch(w.corpus, w.Seq(), first, n, func(row int64) Span {
		return Span{min(row*w.stride, w.last), w.reach(row + 1)}
	})
	if err != nil {
		return nil, nil, err
	}
	ids := tensor.Values[int32](targets)
	for i := range int64(n) {
		row := first + i
		for j := range w.reach(row) - row*w.stride {
			ids[i*w.seq+j] = autograd.IgnoredTarget
		}
	}
	return inputs, tensor.New(ids, n, w.Seq()), nil
}
