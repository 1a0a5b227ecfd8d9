package trainer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tensor"
)

// padded has a row for each text, whose tokens after the first are its targets.
type padded [][]int32

func (p padded) Targets(first int64, n int) (count int64) {
	for _, text := range p[first:][:n] {
		count += int64(len(text) - 1)
	}
	return count
}

func (p padded) Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error) {
	x, y := make([]int32, n*seq), slices.Repeat([]int32{autograd.IgnoredTarget}, n*seq)
	for i, text := range p[first:][:n] {
		copy(x[i*seq:], text[:len(text)-1])
		copy(y[i*seq:], text[1:])
	}
	return tensor.New(x, n, seq), tensor.New(y, n, seq), nil
}

func TestPackedDocumentsTrainAsRowsOfTheirOwn(t *testing.T) {
	const end = 0
	rows, err := data.FromTokens([]int32{3, 4, end, 5, 6, 7, end, 8, end, 9, 1, 2, 3}).InOrder(seq)
	must(t, err)
	apart := padded{{3, 4, end}, {end, 5, 6, 7, end}, {end, 8, end}, {end, 9, 1, 2, 3}}
	oneUpdate := func(change func(*session)) *session {
		return newSession(t, func(s *session) {
			config := s.model.Config()
			config.Dropout = 0
			plain, err := gpt2.New(config)
			must(t, err)
			*s.model, s.Steps = *plain, 1
		}, change)
	}
	want := oneUpdate(func(s *session) { s.Rows, s.Validation, s.Batch, s.ValidationRows = apart, apart, 4, 4 })
	must(t, want.train(t.Context()))

	for _, recompute := range []bool{false, true} {
		got := oneUpdate(func(s *session) {
			s.Rows, s.Validation, s.ValidationRows = rows.ByDocument(end), rows.ByDocument(end), 2
			s.Batch, s.Accum, s.Tape.Recompute = 1, 2, recompute
		})
		if err := got.train(t.Context()); err == nil || !strings.Contains(err.Error(), "BatchLoss") {
			t.Fatalf("with a plain loss: %v", err)
		}
		got.loss, got.BatchLoss = nil, got.model.BatchLoss
		must(t, got.train(t.Context()))
		wantClose(t, got.figures(t), want.figures(t))
	}
}
