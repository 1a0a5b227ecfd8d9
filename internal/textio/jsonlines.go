package textio

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxLine is the length of the longest JSON line. encoding/json limits nesting, to 10,000 levels.
const MaxLine = 128 << 20

// FieldError reports a JSON line that lacks the field with the text.
type FieldError struct {
	Line   int64
	Field  string
	Fields []string // some of those that it has
}

func (e *FieldError) Error() string {
	return fmt.Sprintf("line %d has no field %q, only %.40q", e.Line, e.Field, e.Fields)
}

// ErrNotJSONLines is wrapped by the error for a first line that is not a JSON object.
var ErrNotJSONLines = errors.New("not JSON Lines, which has one object on each line")

// EachJSONLine calls document with the given field of each line of r, which is UTF-8. It skips
// blank lines, and counts those where the field is null.
func EachJSONLine(r io.Reader, field string, document func(text string) error) (nulls int64, err error) {
	lines := bufio.NewReader(r)
	var line []byte
	first := true
	for number := int64(1); ; number++ {
		line, err = readLine(lines, line[:0])
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return nulls, fmt.Errorf("line %d: %w", number, err)
		}
		// Files that were joined with cat have byte-order marks inside.
		if record := bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark))); len(record) > 0 {
			text, err := parseLine(record, field, number, first)
			if first = false; err == nil && text == nil {
				nulls++
			} else if err == nil {
				err = document(*text)
			}
			if err != nil {
				return nulls, err
			}
		}
		if last {
			return nulls, nil
		}
	}
}

func readLine(r *bufio.Reader, line []byte) ([]byte, error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line)+len(part) > MaxLine {
			return nil, fmt.Errorf("longer than the limit of %d MiB; split the document", MaxLine>>20)
		}
		if len(part) > cap(line)-len(line) {
			line = slices.Grow(line, min(len(line)+len(part), MaxLine-len(line))) // append alone grows too slowly
		}
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func parseLine(line []byte, field string, number int64, first bool) (*string, error) {
	var record map[string]json.RawMessage // a struct would match names in any case
	if err := UnmarshalJSON(line, &record); err != nil || record == nil {
		cause := "it is another kind of value"
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			cause = fmt.Sprintf("column %d: %v", syntax.Offset, syntax)
		}
		if first {
			return nil, fmt.Errorf("%w (line %d: %s)", ErrNotJSONLines, number, cause)
		}
		return nil, fmt.Errorf("line %d is not a JSON object (%s); mend or remove it", number, cause)
	}
	raw, ok := record[field]
	if !ok {
		fields := slices.Sorted(maps.Keys(record))
		return nil, &FieldError{number, field, fields[:min(len(fields), 8)]}
	}
	var text *string
	if json.Unmarshal(raw, &text) != nil {
		return nil, fmt.Errorf("line %d: field %q is not a string; mend the line, or read another field", number, field)
	}
	if text != nil && strings.ContainsRune(*text, utf8.RuneError) {
		if escape := loneSurrogate(raw); escape != nil {
			return nil, fmt.Errorf("line %d: %s is half of a character; mend or remove it", number, escape)
		}
	}
	return text, nil
}

// loneSurrogate returns the first escape of a valid JSON string that encoding/json turns into U+FFFD.
func loneSurrogate(raw []byte) []byte {
	const size = len(`\u0000`)
	unit := func(i int) rune {
		if !bytes.HasPrefix(raw[i:], []byte(`\u`)) {
			return 0
		}
		value, _ := strconv.ParseUint(string(raw[i+2:i+size]), 16, 16)
		return rune(value)
	}
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' {
			continue
		}
		if r := unit(i); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, unit(i+size)) == utf8.RuneError {
				return raw[i : i+size]
			}
			i += size
		}
		i++
	}
	return nil
}

// FirstJSONLine reports whether a [Preview] starts with a line that is a JSON object, and whether
// that has the field. A line that the preview cuts short is judged by what there is of it.
func FirstJSONLine(preview []byte, cut bool, field string) (isObject, hasField bool) {
	line, _, whole := bytes.Cut(bytes.TrimSpace(preview), []byte("\n"))
	if !bytes.HasPrefix(line, []byte("{")) {
		return false, false
	}
	var record map[string]json.RawMessage
	err := json.NewDecoder(bytes.NewReader(withoutNaN(line))).Decode(&record)
	if cut && !whole && errors.Is(err, io.ErrUnexpectedEOF) {
		return true, bytes.Contains(line, []byte(strconv.Quote(field)))
	}
	return err == nil, record[field] != nil
}
