package records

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

	"github.com/gradus-ml/gradus/internal/text/textio"
)

type jsonReader struct {
	values splitter
	fields map[string]json.RawMessage // a struct would match names in any case
}

// NewJSON returns a Reader of the objects in UTF-8 text, which follow each other, as in JSON Lines,
// or stand in an array. A string in an array is a record with the one field "text". encoding/json
// limits nesting, to 10,000 levels.
func NewJSON(text io.Reader) Reader {
	return &jsonReader{values: splitter{r: bufio.NewReaderSize(text, 16<<10), line: 1}}
}

func (r *jsonReader) Place() Place { return r.values.place() }

func (r *jsonReader) Fields() []string { return slices.Sorted(maps.Keys(r.fields)) }

func (r *jsonReader) Next() error {
	first := r.fields == nil
	value, err := r.values.next()
	if err != nil {
		return err
	}
	if value[0] == '"' && r.values.inArray {
		value = slices.Concat([]byte(`{"text":`), value, []byte("}"))
	}
	r.fields = nil
	err = textio.UnmarshalJSON(value, &r.fields)
	if err == nil && r.fields != nil {
		return nil
	}
	place, cause := r.Place(), "it is another kind of value"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := value[:max(0, min(int(syntax.Offset), len(value))-1)]
		place.Number += int64(bytes.Count(before, []byte("\n")))
		cause = syntax.Error()
		if !r.values.inArray {
			cause = fmt.Sprintf("column %d: %s", len(before)-bytes.LastIndexByte(before, '\n'), cause)
		}
	}
	err = fmt.Errorf("%v is not a JSON object (%s); mend or remove it", place, cause)
	if first {
		return &SyntaxError{err}
	}
	return err
}

func (r *jsonReader) raw(field string) ([]byte, error) {
	if raw, exact := r.fields[field]; exact {
		return raw, nil
	}
	names := r.Fields()
	i, err := index(names, field, r.Place())
	if err != nil {
		return nil, err
	}
	return r.fields[names[i]], nil
}

func (r *jsonReader) JSON(field string) ([]byte, error) {
	raw, err := r.raw(field)
	if err != nil {
		return nil, err
	}
	return raw, r.checkEscapes(raw)
}

func (r *jsonReader) checkEscapes(raw []byte) error {
	if escape := loneSurrogate(raw); escape != nil {
		return fmt.Errorf("%v: %s is half of a character; mend or remove it", r.Place(), escape)
	}
	return nil
}

func (r *jsonReader) Text(field string) (string, bool, error) {
	raw, err := r.raw(field)
	if err != nil {
		return "", false, err
	}
	var text *string
	if json.Unmarshal(raw, &text) != nil {
		return "", false, fmt.Errorf("%v: field %q is not a string; mend the record, or read another field", r.Place(), field)
	}
	if text == nil {
		return "", false, nil
	}
	if strings.ContainsRune(*text, utf8.RuneError) {
		if err := r.checkEscapes(raw); err != nil {
			return "", false, err
		}
	}
	return *text, true, nil
}

// loneSurrogate returns the first escape of valid JSON that encoding/json turns into U+FFFD.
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
