// Package tap lets the commands take the text or the records that data.Open reads, in place of tokens.
// A tap travels in the context, so that package data exports nothing for it.
package tap

import (
	"context"

	"github.com/gradus-ml/gradus/internal/text/records"
)

// A Tap has either Text or Records. The corpus then has no tokens, and tells only what was read and skipped.
type Tap struct {
	// Text gets each document, in order, and a long one in pieces that are cut where the tokenizer allows.
	// Each message of a conversation is a document. Token files are skipped beside text, and otherwise refused.
	Text    func(string)
	Records *Records
}

// Records takes whole records. An input that has none is refused.
type Records struct {
	// Parse gives nil to skip a record. It is also used to tell whether two files are copies.
	Parse func(records.Reader) (any, error)
	Keep  func(parsed any) error
	// Lack is what a skipped record has, such as "no label".
	Lack string
}

type key struct{}

// With returns a context for data.Open.
func With(ctx context.Context, t Tap) context.Context { return context.WithValue(ctx, key{}, t) }

// From returns the context's tap, or the zero one.
func From(ctx context.Context) Tap {
	t, _ := ctx.Value(key{}).(Tap)
	return t
}
