package gpt2_test

import (
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tensor"
)

func TestDecoderMatchesTransformers(t *testing.T) {
	for name := range cases { // "long" makes the cache grow several times.
		model, want := reference(t, name)
		decoder := model.NewDecoder(nil)
		for i, id := range tensor.Values[int32](mt.Row(want["ids"], 0)) {
			logits := mt.Must(decoder.Next(t.Context(), []int32{id}))
			fixture.Close(t, name, tensor.New(logits), mt.Row(mt.Row(want["logits"], 0), i), 1e-5)
		}
	}
}

// expiring is a context that ends after it has been asked that many times, so in the middle of a pass.
type expiring struct {
	context.Context
	left int
}

func (c *expiring) Err() error {
	c.left--
	if c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestDecoderMatchesTheUncachedPathPastTheContextAndAfterFailures(t *testing.T) {
	model, _ := reference(t, "plain")
	tape, window := newTape(), model.Config().Context
	proptest.Check(t, func(rt *rapid.T) {
		decoder := model.NewDecoder(nil)
		var sequence []int32
		for _, ids := range rapid.SliceOfN(rapid.SliceOfN(rapid.Int32Range(0, 36), 1, window+3), 1, 8).Draw(rt, "calls") {
			switch rapid.IntRange(0, 5).Draw(rt, "failure") {
			case 3:
				_, err := decoder.Next(t.Context(), nil)
				mt.WantError(rt, err, "at least one id")
			case 4:
				_, err := decoder.Next(t.Context(), []int32{1, 37})
				mt.WantError(rt, err, "37")
			case 5:
				ctx := &expiring{t.Context(), rapid.IntRange(0, 30).Draw(rt, "operations")}
				if _, err := decoder.Next(ctx, ids); !errors.Is(err, context.Canceled) {
					rt.Fatalf("cancelling gives %v", err)
				}
			}
			sequence = append(sequence, ids...)
			seen := sequence[max(len(sequence)-window, 0):]
			want := mt.Row(mt.Must(predict(t, tape, model, tensor.New(seen, 1, -1))), 0)
			fixture.Close(rt, "logits", tensor.New(mt.Must(decoder.Next(t.Context(), ids))), mt.Row(want, len(seen)-1), 1e-5)
		}
	})
}

// interrupting is a context that calls a function whenever it is asked, so in the middle of a pass.
type interrupting struct {
	context.Context
	call func()
}

func (c interrupting) Err() error {
	c.call()
	return nil
}

func TestMisusingADecoderIsAnErrorThatLeavesItRight(t *testing.T) {
	model, want := reference(t, "plain")
	ids, decoder := tensor.Values[int32](mt.Row(want["ids"], 0)), model.NewDecoder(nil)
	next := func(ctx context.Context, i int) {
		logits := mt.Must(decoder.Next(ctx, ids[i:i+1]))
		fixture.Close(t, "the logits", tensor.New(logits), mt.Row(mt.Row(want["logits"], 0), i), 1e-5)
	}
	refuses := func(d *gpt2.Decoder, reason string) {
		_, err := d.Next(t.Context(), []int32{1})
		mt.WantError(t, err, reason)
	}
	early := *decoder
	next(t.Context(), 0)
	late := *decoder
	refuses(&early, "is a copy")
	refuses(&late, "is a copy")
	next(interrupting{t.Context(), func() { refuses(decoder, "in use") }}, 1)
	mt.OK(t, model.Tokens.Weight.Set(mt.Must(model.Tokens.Weight.Value())))
	refuses(decoder, "weights have changed")
	next(t.Context(), 2)
	*decoder = late
	refuses(decoder, "is a copy")
}
