package data

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/chat"
)

// Scan reads the inputs as [OpenAny] does, but passes their text to visit, in order, and keeps none. A long
// document comes in pieces, cut where [Options.Tokenizer] allows. Each message of a conversation is a document,
// and conversations may be mixed with text. Token files are skipped beside text, and otherwise refused.
//
// The corpus has no tokens, and tells only what was read and skipped. The caller must close it.
func Scan(ctx context.Context, names []string, options Options, visit func(text string)) (*Corpus, error) {
	options.NoSeparators = true
	return build(ctx, options, func(b *builder) error {
		b.encoder.visit, b.examples = visit, &exampleBuilder{b: b}
		return b.readNamed(names)
	})
}

var errNoText = errors.New("it is a token file, which has no text; give the text that it was made from")

func (b *builder) scanning() bool { return b.encoder.visit != nil }

// dropTokens leaves out token files, unless there is nothing else.
func (b *builder) dropTokens(sources []source) []source {
	if !slices.ContainsFunc(sources, isText) {
		return sources
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if s.format == Tokens {
			return SkipNotData, "a token file, which has no text"
		}
		return "", ""
	})
}

func (b *builder) scanRecord(r chat.Record) error {
	for _, text := range r.Texts() {
		if err := b.encoder.document(strings.NewReader(text)); err != nil {
			return err
		}
	}
	return nil
}
