package tokens

import (
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/text/pretoken"
)

// LastCut returns the last place in text, up to limit, where it can be cut without changing its
// ids, whatever follows; or 0 if there is none. The text may end in half a character. What comes
// after the cut must be encoded with [Options.Continued].
func (t *Tokenizer) LastCut(text []byte, limit int, literal bool) int {
	p := t.pipeline()
	var refused pretoken.Cut // which a long run of one character repeats
	for at := min(limit, len(text)-1); at > 0; at-- {
		if !utf8.RuneStart(text[at]) || !utf8.FullRune(text[at:]) {
			continue
		}
		previous, _ := utf8.DecodeLastRune(text[:at])
		next, size := utf8.DecodeRune(text[at:])
		second, _ := utf8.DecodeRune(text[at+size:])
		c := pretoken.Cut{Previous: previous, Next: next, Second: second}
		if !utf8.FullRune(text[at+size:]) || c != refused && !p.raw.allows(c, literal) {
			continue
		}
		if !literal && p.startsToken(text[at:], c) || c != refused && p.separates(c, literal) {
			return at
		}
		refused = c
	}
	return 0
}

// startsToken reports whether an added token is sure to be found at the start of text.
func (p *pipeline) startsToken(text []byte, c pretoken.Cut) bool {
	const longestNeeded = 64
	if p.raw.flagged || p.raw.roots[text[0]] == 0 || !p.raw.allows(c, false) {
		return false
	}
	token, _ := p.raw.longest(string(text[:min(len(text), longestNeeded)]))
	return token != nil
}

func (p *pipeline) separates(c pretoken.Cut, literal bool) bool {
	if len(p.normalizer) > 0 && p.raw.lasts[c.Previous] {
		return false // the text after a token is normalized as a new one
	}
	c, ok := p.normalizer.Around(c)
	return ok && p.normalized.allows(c, literal) && (p.splitter == nil || p.splitter.Separates(c.Previous, c.Next))
}
