package bpe

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// class is what GPT-2's splitting pattern knows about a character.
type class uint8

const (
	other class = iota // punctuation, symbols, marks and invalid bytes
	letter
	number
	space
)

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r), inRanges(newLetters, r):
		return letter
	case unicode.IsSpace(r):
		return space
	case unicode.IsNumber(r), inRanges(newNumbers, r):
		return number
	}
	return other
}

// firstWord returns the length of the first match in text, which is not empty, of GPT-2's pattern:
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
func firstWord(text string) int {
	if text[0] == '\'' {
		for _, ending := range [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"} {
			if strings.HasPrefix(text, ending) {
				return len(ending)
			}
		}
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	first, _ := utf8.DecodeRuneInString(text[start:])
	kind, last := classOf(first), 0
	for i, r := range text[start:] {
		if classOf(r) == kind {
			last = start + i
			continue
		}
		if kind == space && last > 0 {
			return last // the final space is left to the word that follows
		}
		return start + i
	}
	return len(text)
}

// LastCut returns the last place inside text where it can be cut without changing its ids,
// whatever follows it, or 0 if there is none. The text may end in half a character.
func LastCut(text []byte) int {
	end := len(text)
	// Step back over the last character, which may be incomplete.
	for end > 0 && len(text)-end < utf8.UTFMax {
		end--
		if utf8.RuneStart(text[end]) {
			break
		}
	}
	next, size := utf8.DecodeLastRune(text[:end])
	for end -= size; end > 0; end -= size {
		var previous rune
		previous, size = utf8.DecodeLastRune(text[:end])
		// A space or an apostrophe may belong to the word after it.
		if kind := classOf(previous); kind != space && kind != classOf(next) && previous != '\'' {
			return end
		}
		next = previous
	}
	return 0
}
