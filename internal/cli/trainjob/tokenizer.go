package trainjob

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/tokenizer"
)

// chooseTokenizer settles what a new run carries. Only a new model gets its tokenizer's vocabulary.
func (j *job) chooseTokenizer(ctx context.Context) (err error) {
	switch {
	case j.source == nil && j.Tokenizer == "":
		t, _ := tokenizer.ByName(j.model.Tokenizer) // A new kind of model may have none.
		j.bundle = modelfile.BundleOf(t)
		return nil
	case j.source == nil:
		j.bundle, err = modelarg.Bundle(ctx, j.env, j.Tokenizer)
		if t, _ := j.bundle.Tokenizer(); err == nil {
			j.model = j.model.WithTokenizer(t)
		}
		return err
	}
	j.bundle = j.source.Bundle
	if j.onlyAddsToGPT2() {
		j.notef("%s has GPT-2's tokenizer with added tokens, and keeps them", cli.OneLine(j.Checkpoint))
	} else if j.Tokenizer != "" {
		j.bundle, err = modelarg.Override(ctx, j.env, j.bundle, j.model.Sizes().Vocab, j.Tokenizer)
	}
	if lost := j.bundle.Lost(); lost != nil {
		j.warnf("the run will have no tokenizer, since that of %s can't be carried over: %v", j.Checkpoint, lost)
	}
	j.model.Tokenizer = j.bundle.Name()
	return err
}

// askedTokenizer applies -tokenizer to the recipe that a resumed run's flags describe.
func (j *job) askedTokenizer(ctx context.Context, asked arch.Recipe) (arch.Recipe, error) {
	if j.Tokenizer == "" || j.onlyAddsToGPT2() {
		return asked, nil
	}
	t, err := modelarg.Tokenizer(ctx, j.env, j.Tokenizer)
	switch {
	case err != nil:
		return asked, fmt.Errorf("%w; a resumed run has its own, so leave out -tokenizer", err)
	case j.saved.Origin == "":
		return asked.WithTokenizer(t), nil
	}
	asked.Tokenizer = t.Name()
	return asked, nil
}

// onlyAddsToGPT2 reports whether -tokenizer gpt2 would do nothing but lose the model's added tokens, such as one for padding.
func (j *job) onlyAddsToGPT2() bool {
	gpt2 := tokenizer.GPT2()
	own, err := j.bundle.Tokenizer()
	if j.Tokenizer != gpt2.Name() || err != nil || own.VocabSize() <= gpt2.VocabSize() {
		return false
	}
	ids := make([]int32, gpt2.VocabSize())
	for i := range ids {
		ids[i] = int32(i)
	}
	all, _ := gpt2.Decode(ids) // Both have these ids.
	same, _ := own.Decode(ids)
	return bytes.Equal(all, same) && slices.Equal(gpt2.Encode(string(all)), own.Encode(string(all)))
}

// textError says why the model can't read text.
func (j *job) textError() error {
	_, err := j.bundle.Tokenizer()
	return fmt.Errorf("the model, with its vocabulary of %d, can't read text, since %w; give token files (.bin) as -data, or name a -tokenizer",
		j.model.Sizes().Vocab, err)
}
