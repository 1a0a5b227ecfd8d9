package pretoken

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// knownPatterns are written by hand, which is several times as fast as a regex library.
var knownPatterns = map[string]pattern{
	hftokenizer.GPT2Pattern:   gpt2Words{},
	hftokenizer.Qwen2Pattern:  llamaWords{digits: 1},
	hftokenizer.Llama3Pattern: llamaWords{digits: 3},
}

// class is what these patterns know about a character.
type class uint8

const (
	other class = iota // punctuation, symbols, marks and invalid bytes
	letter
	number
	space
	end // of the text
)

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsSpace(r):
		return space
	case unicode.IsNumber(r):
		return number
	}
	if like := standIn(r); like != r {
		return classOf(like)
	}
	return other
}

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

// classAt returns the class of the character at i, and the place after it.
func classAt(text string, i int) (class, int) {
	if i == len(text) {
		return end, i
	}
	if text[i] < utf8.RuneSelf {
		return asciiClasses[text[i]], i + 1
	}
	r, size := utf8.DecodeRuneInString(text[i:])
	return classOf(r), i + size
}

// skip returns the end of the run of one class that starts at i.
func skip(text string, i int, kind class) int {
	for i < len(text) {
		if b := text[i]; b < utf8.RuneSelf {
			if asciiClasses[b] != kind {
				break
			}
			i++
		} else if got, next := classAt(text, i); got == kind {
			i = next
		} else {
			break
		}
	}
	return i
}

// spacesEnd returns the end of `\s+(?!\S)|\s+` in text, which starts with n bytes of white space.
func spacesEnd(text string, n int) int {
	if _, last := utf8.DecodeLastRuneInString(text[:n]); n < len(text) && last < n {
		return n - last // the final space is left to the word that follows
	}
	return n
}

var contractions = [...]string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

// gpt2Words is [hftokenizer.GPT2Pattern].
type gpt2Words struct{}

func (w gpt2Words) find(text string, found func(start, end int)) {
	for start := 0; start < len(text); {
		end := start + w.first(text[start:])
		found(start, end)
		start = end
	}
}

func (gpt2Words) first(text string) int {
	if text[0] == '\'' {
		for _, ending := range contractions {
			if strings.HasPrefix(text, ending) {
				return len(ending)
			}
		}
	}
	start := 0
	if text[0] == ' ' && len(text) > 1 {
		start = 1
	}
	kind, next := classAt(text, start)
	if kind == space {
		return spacesEnd(text, skip(text, next, space))
	}
	return skip(text, next, kind)
}

// A space or an apostrophe may belong to the word after it.
func (gpt2Words) crosses(previous, next rune) bool {
	kind := classOf(previous)
	return kind == space || kind == classOf(next) || previous == '\''
}

func (gpt2Words) always(rune) bool { return true }
func (gpt2Words) ever(rune) bool   { return true }

// llamaWords is [hftokenizer.Llama3Pattern], with numbers of up to so many digits.
type llamaWords struct{ digits int }

func (w llamaWords) find(text string, found func(start, end int)) {
	for start := 0; start < len(text); {
		end := start + w.first(text[start:])
		found(start, end)
		start = end
	}
}

func (w llamaWords) first(text string) int {
	if text[0] == '\'' {
		if strings.HasPrefix(text, "'ſ") { // an s, when case is ignored
			return len("'ſ")
		}
		for _, ending := range contractions {
			if len(text) >= len(ending) && strings.EqualFold(text[:len(ending)], ending) {
				return len(ending)
			}
		}
	}
	kind, next := classAt(text, 0)
	switch kind {
	case letter:
		return skip(text, next, letter)
	case number:
		for range w.digits - 1 {
			if kind, after := classAt(text, next); kind == number {
				next = after
			}
		}
		return next
	}
	second, after := classAt(text, next)
	if second == letter && !isNewline(rune(text[0])) {
		return skip(text, after, letter)
	}
	if kind == other || text[0] == ' ' && second == other {
		next = skip(text, next, other)
		for next < len(text) && isNewline(rune(text[next])) {
			next++
		}
		return next
	}
	next = skip(text, next, space)
	if last := strings.LastIndexAny(text[:next], "\r\n"); last >= 0 {
		return last + 1
	}
	return spacesEnd(text, next)
}

func isNewline(r rune) bool { return r == '\n' || r == '\r' }

func (w llamaWords) crosses(previous, next rune) bool {
	switch first, second := classOf(previous), classOf(next); first {
	case letter:
		return second == letter
	case number:
		return second == number && w.digits > 1
	case space:
		return second == space || !isNewline(previous)
	default:
		return second == other || second == letter || isNewline(next)
	}
}

func (llamaWords) always(rune) bool { return true }
func (llamaWords) ever(rune) bool   { return true }
