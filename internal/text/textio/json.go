package textio

import (
	"bytes"
	"encoding/json"
	"errors"
)

// UnmarshalJSON is json.Unmarshal for what Python writes, which may hold NaN, Infinity and -Infinity.
// They are passed over where v has no place for them, and are of the wrong type for a number or a string.
func UnmarshalJSON(text []byte, v any) error {
	err := json.Unmarshal(text, v)
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return json.Unmarshal(withoutNaN(text), v)
	}
	return err
}

// withoutNaN writes an empty array for each of those words, of the same length so that errors keep their place.
func withoutNaN(text []byte) []byte {
	text = bytes.Clone(text)
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(text[i:], []byte(word)) {
					copy(text[i:], "[]       "[:len(word)])
				}
			}
		}
	}
	return text
}
