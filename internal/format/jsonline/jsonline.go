// Package jsonline writes JSON Lines that stay valid when a run diverges.
package jsonline

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode"

	"github.com/go-json-experiment/json" // encoding/json/v2, which is standard from Go 1.27
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

var options = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsontext.EscapeForHTML(false),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(nullIfNotFinite[float32]),
		json.MarshalToFunc(nullIfNotFinite[float64]),
		json.MarshalFunc(func(n stdjson.Number) ([]byte, error) { return stdjson.Marshal(n) }), // v2 would quote it
	)),
)

func nullIfNotFinite[F float32 | float64](e *jsontext.Encoder, x F) error {
	if math.IsNaN(float64(x)) || math.IsInf(float64(x), 0) {
		return e.WriteToken(jsontext.Null)
	}
	return errors.ErrUnsupported // selects the default encoding
}

// Write writes v as encoding/json would, and a newline, in one call to w. A float32 or float64 that is
// not finite becomes null, and every control character is escaped, so the line is safe on a terminal.
func Write(w io.Writer, v any) error {
	line, err := json.Marshal(v, options)
	if err != nil {
		return err
	}
	_, err = w.Write(append(escapeControls(line), '\n'))
	return err
}

// escapeControls escapes DEL and the C1 codes, which JSON allows unescaped.
func escapeControls(line []byte) []byte {
	if !bytes.ContainsFunc(line, unicode.IsControl) {
		return line
	}
	var escaped []byte
	for _, r := range string(line) {
		if unicode.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
