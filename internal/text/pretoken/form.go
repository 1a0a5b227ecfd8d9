package pretoken

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A form is one of Unicode's normal forms. Package norm finds what needs no change, and knows the
// characters. It can't do the rest: it breaks a run of over 30 marks with a character of its own.
type form struct {
	norm.Form
	decomposed norm.Form
}

func newForm(f norm.Form) form {
	if f == norm.NFC || f == norm.NFD {
		return form{f, norm.NFD}
	}
	return form{f, norm.NFKD}
}

// A part is one character of a decomposition.
type part struct {
	r     rune
	class uint8 // 0 for a starter
}

func (f form) apply(text string, _ bool) string {
	if f.QuickSpanString(text) == len(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	var parts []part
	for {
		n := f.QuickSpanString(text)
		out, text = append(out, text[:n]...), text[n:]
		if text == "" {
			return string(out)
		}
		r, size := utf8.DecodeRuneInString(text)
		if isInert(r) {
			out, text = append(out, text[:size]...), text[size:]
			r, size = utf8.DecodeRuneInString(text)
		}
		// Take one character, and all that may combine with it.
		for parts = parts[:0]; !isInert(r) && (len(parts) == 0 || !f.starts(r)); r, size = utf8.DecodeRuneInString(text) {
			for _, r := range f.decomposed.String(text[:size]) {
				parts = append(parts, part{r, norm.NFD.PropertiesString(string(r)).CCC()})
			}
			text = text[size:]
		}
		sortMarks(parts)
		if f.Form != f.decomposed {
			parts = compose(parts)
		}
		for _, p := range parts {
			out = utf8.AppendRune(out, p.r)
		}
	}
}

// isInert is true of invalid bytes and the end of a text, too.
func isInert(r rune) bool { return r == utf8.RuneError || laterInForms.has(r) }

// starts reports whether r never combines with what is before it.
func (f form) starts(r rune) bool {
	return r < utf8.RuneSelf || norm.NFC.PropertiesString(f.decomposed.String(string(r))).BoundaryBefore()
}

func sortMarks(parts []part) {
	for start := 0; start < len(parts); start++ {
		end := start
		for end < len(parts) && parts[end].class != 0 {
			end++
		}
		slices.SortStableFunc(parts[start:end], func(a, b part) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
}

// compose joins each character to the last starter, if the two have a composite and nothing between blocks it.
func compose(parts []part) []part {
	out, starter := parts[:0], -1
	for _, p := range parts {
		if last := len(out) - 1; starter >= 0 && (starter == last || out[last].class < p.class) {
			pair := string([]rune{out[starter].r, p.r})
			joined := norm.NFC.String(pair)
			if r, size := utf8.DecodeRuneInString(joined); size == len(joined) && norm.NFD.String(joined) == norm.NFD.String(pair) {
				out[starter].r = r
				continue
			}
		}
		if p.class == 0 {
			starter = len(out)
		}
		out = append(out, p)
	}
	return out
}

func (f form) around(c Cut) (Cut, bool) {
	stays := func(r rune) bool { return r != unknown && f.starts(r) && f.IsNormalString(string(r)) }
	ok := stays(c.Previous) && stays(c.Next) && stays(c.Second)
	if c.Second != ' ' {
		c.Second = unknown // a mark after it may have changed it
	}
	return c, ok
}
