package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/cli/trainjob"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tokenizer"
)

func (s *settings) openHeldOut(ctx context.Context, env *cli.Env, file *modelfile.File) (trainjob.HeldOut, error) {
	if file.Format != modelfile.Run {
		return trainjob.HeldOut{}, cli.Usagef("name the text, records or token files with -data, or questions with -choices")
	}
	for _, flag := range s.flags.GivenNames() {
		if !slices.Contains([]string{"ckpt", "device", "batch", "threads", "json"}, flag) {
			return trainjob.HeldOut{}, cli.Usagef("-%s needs -data: a run's held-out part is scored as the run read it", flag)
		}
	}
	return trainjob.OpenHeldOut(ctx, env, file)
}

func (s *settings) openRows(ctx context.Context, env *cli.Env, file *modelfile.File) (trainjob.HeldOut, error) {
	read, t, err := s.openData(ctx, env, file)
	if err != nil {
		return trainjob.HeldOut{}, err
	}
	rows, err := s.cutRows(ctx, env, read, file.Recipe)
	if err != nil {
		read.Close()
		return trainjob.HeldOut{}, err
	}
	scored := trainjob.HeldOut{Rows: rows, Count: rows.Len(), Seq: rows.Seq(), Close: func() { read.Close() }}
	if _, isText := read.(*data.Corpus); isText {
		scored.Tokenizer = t
	}
	return scored, nil
}

// openData accepts token files even for a model whose tokenizer is not known, and is then nil.
func (s *settings) openData(ctx context.Context, env *cli.Env, file *modelfile.File) (dataflags.Data, *tokenizer.Tokenizer, error) {
	t, unknown := modelarg.TokenizerOf(ctx, env, file, s.tokenizer)
	if unknown != nil && s.tokenizer != "" {
		return nil, nil, unknown
	}
	options := s.data.Options(env, t)
	options.Split = data.Validation
	corpus, err := s.data.OpenAny(ctx, env, s.inputs, options)
	if err != nil {
		return nil, nil, err
	}
	err = cmp.Or(dataflags.CheckField(s.flags, corpus), dataflags.CheckChat(s.flags, corpus))
	if unknown != nil && dataflags.HasText(corpus) {
		err = fmt.Errorf("%w; give token files (.bin, or -data-format tokens), or name a tokenizer with -tokenizer", unknown)
	} else if err == nil && s.tokenizer == "" {
		err = dataflags.CheckTokens(corpus, t)
	}
	if err != nil {
		corpus.Close()
		return nil, nil, err
	}
	dataflags.NoteSkips(env, corpus)
	return corpus, t, nil
}

// rows have each target once.
type rows interface {
	rowset.Source
	Len() int64
	Seq() int
}

func (s *settings) cutRows(ctx context.Context, env *cli.Env, read dataflags.Data, model arch.Recipe) (rows, error) {
	corpus, isText := read.(*data.Corpus)
	if !isText {
		return s.packRows(ctx, env, read.(*data.Examples), model)
	}
	if corpus.Len() < 2 {
		return nil, fmt.Errorf("%s has nothing to predict: give -data with two tokens or more", strings.Join(s.inputs, ", "))
	}
	if s.maxTokens > 0 {
		corpus = corpus.Slice(0, min(corpus.Len()-1, int64(s.maxTokens))+1)
	}
	if err := corpus.CheckVocab(ctx, model.Sizes().Vocab); err != nil {
		return nil, dataflags.Explain(err)
	}
	seq := cmp.Or(s.seq, model.Sizes().Context)
	if s.stride > seq {
		return nil, cli.Usagef("-stride is %d, and rows of %d tokens would leave gaps: give at most %d", s.stride, seq, seq)
	}
	seq = int(min(int64(seq), corpus.Len()-1))
	return rowset.Slide(corpus, corpus.Len(), seq, min(cmp.Or(s.stride, seq), seq)), nil
}

func (s *settings) packRows(ctx context.Context, env *cli.Env, examples *data.Examples, model arch.Recipe) (rows, error) {
	for _, flag := range []string{"max-tokens", "stride"} {
		if s.flags.Given(flag) {
			return nil, cli.Usagef("-%s is for text, and the data is conversations, which are scored whole", flag)
		}
	}
	if err := dataflags.CheckVocab(ctx, examples, model.Sizes().Vocab); err != nil {
		return nil, err
	}
	packed, err := examples.InOrder(cmp.Or(s.seq, examples.Seq(model.Config.RowLimit().Longest)))
	if err != nil {
		return nil, fmt.Errorf("%w; raise -seq", err)
	}
	if cuts := dataflags.DescribeCuts(packed.Counts(), packed.Seq()); cuts != "" {
		env.Warn(cuts)
	}
	return packed, nil
}
