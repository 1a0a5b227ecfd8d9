package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/chat"
	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/tap"
)

func (b *builder) attach(t tap.Tap) {
	b.encoder.visit, b.records = t.Text, t.Records
	if b.scanning() {
		b.examples = &exampleBuilder{b: b}
	}
}

func (b *builder) tapRecord(r records.Reader) error {
	switch parsed, err := b.records.Parse(r); {
	case err != nil:
		return err
	case parsed == nil:
		b.encoder.source.SkippedRecords++
	case b.sumOnly:
		fmt.Fprintf(&b.sum, "%#v", parsed)
	default:
		return b.records.Keep(parsed)
	}
	return nil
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
