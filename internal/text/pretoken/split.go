// Package pretoken does what comes before merging, as Hugging Face's tokenizers does: it normalizes
// text and splits it into words. It also knows where a stream may be cut without changing them.
// Bytes that are not UTF-8 pass through unchanged.
package pretoken

import (
	"cmp"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// A Splitter is a sequence of pre-tokenizers, each of which splits the pieces of the one before.
type Splitter struct {
	steps []step
	// The steps from here on come after ByteLevel, and so see each byte as a letter of its alphabet.
	spelledFrom int
}

// A step splits at a pattern or, without one, puts a space before each piece that lacks it.
type step struct {
	pattern  pattern
	behavior string
	invert   bool
}

const (
	isolated     = "Isolated"
	removed      = "Removed"
	contiguous   = "Contiguous"
	withPrevious = "MergedWithPrevious"
	withNext     = "MergedWithNext"
)

// NewSplitter refuses a step that it does not know.
func NewSplitter(steps []hftokenizer.Step) (*Splitter, error) {
	s := &Splitter{}
	for _, given := range steps {
		next := step{behavior: cmp.Or(given.Behavior, isolated), invert: given.Invert}
		var err error
		switch given.Type {
		case "ByteLevel":
			if given.PrefixSpace {
				s.steps = append(s.steps, step{})
			}
			if given.UseRegex {
				s.steps = append(s.steps, step{pattern: gpt2Words{}, behavior: isolated})
			}
			s.spelledFrom = len(s.steps)
			continue
		case "Split":
			next.pattern, err = compile(given.Pattern)
		case "Punctuation":
			next.pattern = newCharacters(isPunctuation)
		case "Digits":
			next.pattern = newCharacters(isDigit)
			if !given.IndividualDigits {
				next.behavior = contiguous
			}
		default:
			err = hftokenizer.Unsupported("the pre-tokenizer %.40q", given.Type)
		}
		if !slices.Contains([]string{isolated, removed, contiguous, withPrevious, withNext}, next.behavior) {
			err = hftokenizer.Unsupported("the split behavior %.40q", next.behavior)
		}
		if err != nil {
			return nil, err
		}
		s.steps = append(s.steps, next)
	}
	return s, nil
}

// Into returns a function, for one goroutine, that passes each word of a text to word. The text must not be empty.
func (s *Splitter) Into(word func(string)) func(text string) {
	if s.spelledFrom == len(s.steps) {
		return chain(s.steps, word)
	}
	var buffer []byte
	spelled := chain(s.steps[s.spelledFrom:], func(piece string) {
		buffer, _ = hftokenizer.AppendUnspelled(buffer[:0], piece)
		word(string(buffer))
	})
	return chain(s.steps[:s.spelledFrom], func(piece string) { spelled(hftokenizer.Spell(piece)) })
}

func chain(steps []step, emit func(string)) func(string) {
	for _, s := range slices.Backward(steps) {
		emit = s.into(emit)
	}
	return emit
}

func (s step) into(emit func(string)) func(string) {
	if s.pattern == nil {
		return func(text string) {
			if text[0] != ' ' {
				text = " " + text
			}
			emit(text)
		}
	}
	c := &cutter{step: s, emit: emit}
	found := c.match
	if s.behavior == isolated {
		found = c.isolate
	}
	return func(text string) {
		c.text, c.start, c.end, c.begun = text, 0, 0, false
		s.pattern.find(text, found)
		if c.end < len(text) {
			c.add(len(text), false)
		}
		c.flush()
	}
}

// A cutter makes pieces of the matches in a text and the gaps between them.
type cutter struct {
	step
	emit       func(string)
	text       string
	start, end int  // of the piece that may yet grow
	matched    bool // its last part is a match
	begun      bool
}

// isolate is match for the usual behavior.
func (c *cutter) isolate(start, end int) {
	if c.end < start {
		c.emit(c.text[c.end:start])
	}
	if start < end {
		c.emit(c.text[start:end])
	}
	c.start, c.end = end, end
}

func (c *cutter) match(start, end int) {
	if c.end < start {
		c.add(start, false)
	}
	c.add(end, true)
}

// add takes the text up to end.
func (c *cutter) add(end int, matched bool) {
	matched = matched != c.invert
	joins := c.behavior == contiguous && matched == c.matched ||
		c.behavior == withPrevious && matched && !c.matched ||
		c.behavior == withNext && !matched && c.matched
	if !joins || !c.begun {
		c.flush()
	}
	c.end, c.matched, c.begun = end, matched, true
}

func (c *cutter) flush() {
	if c.start < c.end && (c.behavior != removed || !c.matched) {
		c.emit(c.text[c.start:c.end])
	}
	c.start = c.end
}

// Separates reports whether a text that is cut between two characters gives the same words, whatever is around them.
func (s *Splitter) Separates(previous, next rune) bool {
	for _, step := range s.steps[:s.spelledFrom] {
		switch {
		case step.pattern == nil:
			if next != ' ' {
				return false
			}
		case step.pattern.crosses(previous, next):
			return false
		case step.separates(previous, next):
			return true // and later steps never see across the cut
		}
	}
	return false
}

// separates reports whether a piece is sure to end between two characters that no match crosses.
func (s step) separates(previous, next rune) bool {
	p := s.pattern
	if s.behavior == isolated || s.behavior == removed {
		return p.always(previous) || p.always(next)
	}
	if s.invert {
		return false
	}
	switch s.behavior {
	case withPrevious:
		return p.always(previous)
	case withNext:
		return p.always(next)
	}
	return p.always(previous) && !p.ever(next) || p.always(next) && !p.ever(previous)
}
