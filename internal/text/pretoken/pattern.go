package pretoken

import (
	"strings"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// A pattern finds matches in text. Its other methods tell where a text may be cut, and when in
// doubt give the answer that forbids it.
type pattern interface {
	find(text string, found func(start, end int))
	// crosses reports whether cutting a text between two characters may change the matches.
	crosses(previous, next rune) bool
	// always reports whether r is part of a match wherever it stands, and ever whether it may be.
	always(r rune) bool
	ever(r rune) bool
}

func compile(p hftokenizer.Pattern) (pattern, error) {
	if known, ok := knownPatterns[p.Regex]; ok {
		return known, nil
	}
	if p.Regex == "" && p.String != "" {
		return literal(p.String), nil
	}
	return compileRegex(p.Regex)
}

// A literal is a string that is not empty.
type literal string

func (l literal) find(text string, found func(start, end int)) {
	for start := 0; ; start += len(l) {
		i := strings.Index(text[start:], string(l))
		if i < 0 {
			return
		}
		start += i
		found(start, start+len(l))
	}
}

func (l literal) crosses(previous, next rune) bool {
	return strings.Contains(string(l), string([]rune{previous, next}))
}
func (l literal) always(r rune) bool { return string(l) == string(r) }
func (l literal) ever(r rune) bool   { return strings.ContainsRune(string(l), r) }

// characters matches each character of a set.
type characters struct {
	has   func(rune) bool
	skips [256]bool // the ASCII outside the set
}

func newCharacters(has func(rune) bool) *characters {
	c := &characters{has: has}
	for r := range rune(utf8.RuneSelf) {
		c.skips[r] = !has(r)
	}
	return c
}

func (c *characters) find(text string, found func(start, end int)) {
	for i := 0; i < len(text); {
		if c.skips[text[i]] {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		if c.has(r) {
			found(i, i+size)
		}
		i += size
	}
}

func (*characters) crosses(_, _ rune) bool { return false }
func (c *characters) always(r rune) bool   { return c.has(r) }
func (c *characters) ever(r rune) bool     { return c.has(r) }
