package records

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"

	"github.com/gradus-ml/gradus/internal/text/textio"
)

const maxValue = 128 << 20 // bytes

// A splitter cuts JSON text into records without parsing them. json.Decoder would stop at Python's
// NaN, and knows neither lines nor a limit.
type splitter struct {
	r           *bufio.Reader
	line, start int64 // the present one, and that of the last value
	value       []byte

	inArray    bool
	afterValue bool // in an array, so a comma or ] must come next
	// lines is set once a value has had a line to itself, as in JSON Lines. A broken one then ends with its line.
	lines bool
}

func (s *splitter) place() Place { return Place{"line", s.start} }

// next returns a value that is not empty, and is valid until the next call.
func (s *splitter) next() ([]byte, error) {
	err := s.findValue()
	if errors.Is(err, io.EOF) && s.inArray {
		return nil, fmt.Errorf("it ends at line %d, inside its JSON array; copy or download it again", s.line)
	} else if err != nil {
		return nil, err
	}
	first := s.start == 0
	s.start, s.value, s.afterValue = s.line, s.value[:0], true
	var end valueEnd
	for found := false; !found; {
		part, err := s.buffered()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if s.lines {
			part, _, found = bytes.Cut(part, []byte("\n"))
		} else {
			part, found = end.cut(part)
			s.line += int64(bytes.Count(part, []byte("\n")))
		}
		if len(s.value)+len(part) > maxValue {
			return nil, tooLong(s.place(), maxValue)
		}
		if len(part) > cap(s.value)-len(s.value) {
			s.value = slices.Grow(s.value, min(len(s.value)+len(part), maxValue-len(s.value))) // append alone grows too slowly
		}
		s.value = append(s.value, part...)
		_, _ = s.r.Discard(len(part))
	}
	if first && !s.inArray && s.line == s.start {
		after, _ := s.r.Peek(1)
		s.lines = string(after) == "\n"
	}
	if s.lines {
		return bytes.TrimSpace(s.value), nil
	}
	return s.value, nil
}

func (s *splitter) buffered() ([]byte, error) {
	if _, err := s.r.Peek(1); err != nil {
		return nil, err
	}
	return s.r.Peek(s.r.Buffered())
}

// findValue passes over white space and an array's punctuation.
func (s *splitter) findValue() error {
	for {
		c, _, err := s.r.ReadRune()
		switch {
		case err != nil:
			return err
		case c == '\n':
			s.line++
		case unicode.IsSpace(c), string(c) == textio.ByteOrderMark: // files that were joined with cat have marks inside
		case c == '[' && !s.inArray && !s.lines:
			s.inArray, s.afterValue = true, false
		case c == ']' && s.inArray:
			s.inArray = false
		case c == ',' && s.inArray && s.afterValue:
			s.afterValue = false
		case s.inArray && s.afterValue:
			return fmt.Errorf("line %d has %q where the JSON array needs a comma or its end; mend it", s.line, c)
		default:
			return s.r.UnreadRune()
		}
	}
}

// A valueEnd follows a value's strings and brackets, to find where it ends.
type valueEnd struct {
	depth           int
	quoted, escaped bool
}

// cut returns what belongs to the value, of its next bytes. One that is no object, array or string
// ends at once, and a string ends with its line, so that the parser reports them.
func (v *valueEnd) cut(text []byte) (part []byte, found bool) {
	for i, c := range text {
		switch {
		case v.escaped:
			v.escaped = false
		case v.quoted && c == '\n':
			return text[:i+1], true
		case v.quoted:
			v.quoted, v.escaped = c != '"', c == '\\'
		case c == '"':
			v.quoted = true
		case c == '{' || c == '[':
			v.depth++
		case c == '}' || c == ']':
			v.depth--
		}
		if v.depth <= 0 && !v.quoted {
			return text[:i+1], true
		}
	}
	return text, false
}
