package causal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
)

// Grow is a model's GrowVocab, for one that has vocab rows. After an error nothing has changed.
func Grow(tokens *nn.Embedding, head *nn.Linear, vocab, from, to int) error {
	switch {
	case from < 1 || from > vocab || to < from:
		return fmt.Errorf("a vocabulary of %d can't grow from %d tokens to %d: give the tokenizer's size before tokens were added, and after", vocab, from, to)
	case tokens == nil || head == nil:
		return errors.New("the model's embedding or head is nil: grow its vocabulary first")
	case from == to:
		return nil
	}
	fields := slices.DeleteFunc([]**nn.Param{&tokens.Weight, &head.Weight, &head.Bias}, func(p **nn.Param) bool { return *p == nil })
	original := func(field **nn.Param) *param.Param { return (*param.Param)(*field).Original() }
	grown := map[*param.Param]*param.Param{} // so that a tied head stays tied
	for _, field := range fields {
		old := original(field)
		switch {
		case old.Keeper() != nil:
			return errors.New("the model is placed: grow its vocabulary before device.Place")
		case len(old.Shape()) == 0 || old.Shape()[0] != vocab:
			return fmt.Errorf("the model's embedding or head has the shape %v, not %d rows: grow its vocabulary before replacing them", old.Shape(), vocab)
		case grown[old] != nil:
			continue
		}
		p, err := withMeanRows(old, from, to)
		if err != nil {
			return err
		}
		grown[old] = p
	}
	for _, field := range fields {
		*field = (*nn.Param)(grown[original(field)])
	}
	return nil
}

// withMeanRows returns a copy of old in which rows from to to are the mean of those before. A new token's logit
// is then the mean of the others', so it takes little from them, which a row of zeros or of noise does not promise.
func withMeanRows(old *param.Param, from, to int) (*param.Param, error) {
	shape := slices.Clone(old.Shape())
	shape[0] = max(shape[0], to)
	p := param.New(old.DType(), old.Initializer(), shape...)
	p.SetFrozen(old.Frozen())
	if old.Base() {
		p.FreezeAsBase()
	}
	if old.Version() == 0 {
		return p, nil
	}
	err := p.Fill(param.Values, func(_ int, values array.Buffer) error {
		err := old.Scan(param.Values, func(offset int, piece array.Buffer) error {
			array.Convert(values.Range(offset, offset+piece.Len()), piece)
			return nil
		})
		width := array.Size(shape[1:])
		row := func(i int) array.Buffer { return values.Range(i*width, (i+1)*width) }
		mean, wide := make([]float64, width), make([]float64, width)
		for i := range from {
			array.Convert(array.Wrap(wide), row(i))
			for j, value := range wide {
				mean[j] += value / float64(from)
			}
		}
		for i := from; i < to; i++ {
			array.Convert(row(i), array.Wrap(mean))
		}
		return err
	})
	p.SetOrigin(old.Origin())
	return p, err
}
