package pretoken

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// A Normalizer is a sequence of changes to text.
type Normalizer []change

type change interface {
	// apply changes text. If that is continued, it comes after a cut, and is not a start.
	apply(text string, continued bool) string
	// around returns what becomes of the characters at a cut, and false if the cut may change the result.
	around(c Cut) (Cut, bool)
}

// A Cut is a place in a text: the character before it, and the two after.
type Cut struct{ Previous, Next, Second rune }

// unknown stands for the second character after a cut once that has been changed.
const unknown = -1

const maxGrowth = 1 << 16

// NewNormalizer refuses a step that it does not know.
func NewNormalizer(steps []hftokenizer.Step) (n Normalizer, err error) {
	forms := map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}
	growth := 1 // each replacement may multiply a text's length
	for _, s := range steps {
		if growth *= max(1, len(s.Content), len(s.Prepend)); growth > maxGrowth {
			return nil, hftokenizer.Unsupported("a normalizer that may make a text over %d times as long", maxGrowth)
		}
		switch s.Type {
		case "NFC", "NFD", "NFKC", "NFKD":
			n = append(n, newForm(forms[s.Type]))
		case "Lowercase":
			n = append(n, lowercase{})
		case "Strip":
			n = append(n, strip{s.StripLeft, s.StripRight})
		case "Prepend":
			n = append(n, prepend(s.Prepend))
		case "Replace":
			p, err := compile(s.Pattern)
			if err != nil {
				return nil, err
			}
			n = append(n, replace{p, s.Content})
		default:
			return nil, hftokenizer.Unsupported("the normalizer %.40q", s.Type)
		}
	}
	return n, nil
}

// Apply normalizes text. If that is continued, it comes after a cut, so nothing is done to its start.
func (n Normalizer) Apply(text string, continued bool) string {
	for _, c := range n {
		if text != "" {
			text = c.apply(text, continued)
		}
	}
	return text
}

// Around returns the characters at a cut after normalizing, and false if the cut may change the result.
func (n Normalizer) Around(c Cut) (_ Cut, ok bool) {
	for _, change := range n {
		if c, ok = change.around(c); !ok {
			return c, false
		}
	}
	return c, true
}

type lowercase struct{}

const dottedI = 'İ' // the one capital that becomes two characters

func (lowercase) apply(text string, _ bool) string {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch r {
		case utf8.RuneError:
			out = append(out, text[i:i+size]...)
		case dottedI:
			out = append(out, "i\u0307"...)
		default:
			out = utf8.AppendRune(out, toLower(r))
		}
		i += size
	}
	return string(out)
}

func (lowercase) around(c Cut) (Cut, bool) {
	return Cut{toLower(c.Previous), toLower(c.Next), toLower(c.Second)}, c.Previous != dottedI && c.Next != dottedI
}

type strip struct{ left, right bool }

func (s strip) apply(text string, continued bool) string {
	if s.left && !continued {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if s.right {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}

// If what follows the cut is stripped, the text ends there with or without it.
func (strip) around(c Cut) (Cut, bool) { return c, !unicode.IsSpace(c.Previous) }

type prepend string

func (p prepend) apply(text string, continued bool) string {
	if continued {
		return text
	}
	return string(p) + text
}

func (prepend) around(c Cut) (Cut, bool) { return c, true }

type replace struct {
	pattern pattern
	content string
}

func (r replace) apply(text string, _ bool) string {
	var out strings.Builder
	done := 0
	r.pattern.find(text, func(start, end int) {
		out.WriteString(text[done:start])
		out.WriteString(r.content)
		done = end
	})
	if out.Len() == 0 {
		return text[done:]
	}
	out.WriteString(text[done:])
	return out.String()
}

func (r replace) around(c Cut) (Cut, bool) {
	p := r.pattern
	if c.Second != unknown && p.ever(c.Second) {
		c.Second = unknown
	}
	return c, !p.ever(c.Previous) && !p.ever(c.Next) && !p.crosses(c.Previous, c.Next)
}
