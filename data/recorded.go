package data

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// checkRecorded refuses a token file that records a tokenizer whose ids are not those of the options' one.
func (b *builder) checkRecorded(path, recorded string) error {
	t := (*tokens.Tokenizer)(b.options.Tokenizer)
	if recorded == "" || b.sumOnly || t.Reads(recorded) {
		return nil
	}
	return &TokenizerError{Path: path, Recorded: recorded, Wanted: t.Name()}
}

// settleTokenizer finds the one tokenizer that made the corpus, if that is known, and how wide its token files are.
// If the options name none, token files alone may be of any one.
func (b *builder) settleTokenizer() error {
	c, t := b.corpus, b.options.Tokenizer
	var first Source // to record a tokenizer
	hasText := slices.ContainsFunc(c.sources, func(s Source) bool { return s.Format != Tokens && s.Tokens > 0 })
	c.wide = hasText && b.encoder.width > 2
	unknown, mixed := false, hasText
	for _, s := range c.sources {
		if s.Format != Tokens || s.Tokens == 0 {
			continue
		}
		c.wide = c.wide || s.LargestID > maxNarrowID
		if s.Tokenizer == "" {
			unknown = true
			continue
		}
		if first.Tokenizer == "" {
			first = s
		}
		mixed = mixed || s.Tokenizer != first.Tokenizer
		if b.tokenizerGiven || !mixed {
			continue
		}
		if !hasText && !b.sumOnly {
			return &TokenizerError{Path: s.Path, Recorded: s.Tokenizer, Wanted: first.Tokenizer}
		}
		if err := b.checkRecorded(s.Path, s.Tokenizer); err != nil {
			return err
		}
	}
	switch {
	case unknown:
	case mixed:
		c.tokenizer = t.Name()
	default:
		c.tokenizer = first.Tokenizer
	}
	return nil
}
