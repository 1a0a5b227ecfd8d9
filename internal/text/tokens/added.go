package tokens

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/pretoken"
)

// A finder finds added tokens in a text: the leftmost first, and the longest of those.
type finder struct {
	// A trie, whose root is node 0.
	roots      [256]int32 // the root's edges, for speed
	firstBytes []byte     // those that have one
	edges      map[edge]int32
	tokens     []*hftokenizer.Added // the one that ends at each node, if any

	// What a cut must keep away from.
	pairs         map[[2]rune]bool
	firsts, lasts map[rune]bool
	flagged       bool // a token looks at the text around it
	ordinary      bool // a token is not special
}

type edge struct {
	node int32
	next byte
}

func newFinder() *finder {
	return &finder{edges: map[edge]int32{}, tokens: []*hftokenizer.Added{nil}, pairs: map[[2]rune]bool{}, firsts: map[rune]bool{}, lasts: map[rune]bool{}}
}

func (f *finder) add(spelling string, token hftokenizer.Added) {
	if spelling == "" {
		return
	}
	var node int32
	for i := range len(spelling) {
		e := edge{node, spelling[i]}
		if f.edges[e] == 0 {
			f.edges[e], f.tokens = int32(len(f.tokens)), append(f.tokens, nil)
		}
		node = f.edges[e]
	}
	if first := spelling[0]; f.roots[first] == 0 {
		f.roots[first], f.firstBytes = f.edges[edge{0, first}], append(f.firstBytes, first)
	}
	if f.tokens[node] == nil || token.Special && !f.tokens[node].Special { // two may be the same once normalized
		f.tokens[node] = &token
	}

	runes := []rune(spelling)
	for i := range len(runes) - 1 {
		f.pairs[[2]rune(runes[i:])] = true
	}
	f.firsts[runes[0]], f.lasts[runes[len(runes)-1]] = true, true
	f.ordinary = f.ordinary || !token.Special
	f.flagged = f.flagged || token.SingleWord || token.LeftStrip || token.RightStrip
}

// longest returns the longest token that text starts with, and its length.
func (f *finder) longest(text string) (token *hftokenizer.Added, length int) {
	for node, i := f.roots[text[0]], 1; node != 0; node, i = f.edges[edge{node, text[i]}], i+1 {
		if f.tokens[node] != nil {
			token, length = f.tokens[node], i
		}
		if i == len(text) {
			break
		}
	}
	return token, length
}

// next returns the first place from i on where a token may start, or the text's end.
func (f *finder) next(text string, i int) int {
	switch len(f.firstBytes) {
	case 0:
	case 1: // as when all start with <
		if n := strings.IndexByte(text[i:], f.firstBytes[0]); n >= 0 {
			return i + n
		}
	default:
		for ; i < len(text); i++ {
			if f.roots[text[i]] != 0 {
				return i
			}
		}
	}
	return len(text)
}

// split passes on the tokens in text and the pieces between them, in order.
func (f *finder) split(text string, literal bool, token func(id int32), piece func(string)) {
	done, spacesEnd := 0, 0
	for i := f.next(text, 0); i < len(text); i = f.next(text, i+1) {
		found, length := f.longest(text[i:])
		if found == nil {
			continue
		}
		start, end := i, i+length
		i = end - 1
		if literal && found.Special || found.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		if found.LeftStrip {
			start = done + len(strings.TrimRightFunc(text[done:max(done, start)], unicode.IsSpace))
		}
		if found.RightStrip {
			if end > spacesEnd { // or a token of spaces would search a long run of them again and again
				spacesEnd = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
			}
			end = spacesEnd
		}
		if done < start {
			piece(text[done:start])
		}
		if start < end { // or it is all spaces that the last token took
			token(found.ID)
		}
		done = end
	}
	if done < len(text) {
		piece(text[done:])
	}
}

func touchesWord(before, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return pretoken.IsWord(previous) || pretoken.IsWord(next)
}

// allows reports whether a cut leaves the same tokens to be found, and the same text between them.
func (f *finder) allows(c pretoken.Cut, literal bool) bool {
	if literal && !f.ordinary {
		return true
	}
	if f.pairs[[2]rune{c.Previous, c.Next}] {
		return false
	}
	return !f.flagged || !unicode.IsSpace(c.Previous) && !f.lasts[c.Previous] && !f.firsts[c.Next]
}
