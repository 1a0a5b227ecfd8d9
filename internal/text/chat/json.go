package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"

	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// parseJSON keeps the order of objects' keys, which a template's text shows.
func parseJSON(text []byte) (jinja.Value, error) {
	if !json.Valid(text) {
		return jinja.None(), errors.New("it is not JSON")
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return parseValue(d, 0)
}

func parseValue(d *json.Decoder, depth int) (jinja.Value, error) {
	token, err := d.Token()
	if err != nil {
		return jinja.None(), err
	}
	if n, ok := token.(json.Number); ok {
		if whole, err := n.Int64(); err == nil {
			return jinja.NewInt(whole), nil
		}
		x, err := n.Float64()
		return jinja.NewFloat(x), err
	}
	if _, ok := token.(json.Delim); !ok {
		return jinja.FromGoValue(token), nil
	}
	if depth > maxNesting/2 {
		return jinja.None(), fmt.Errorf("it is nested deeper than the limit of %d", maxNesting/2)
	}
	var items []jinja.Value
	for d.More() {
		item, err := parseValue(d, depth+1)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	_, err = d.Token()
	if token == json.Delim('[') {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for pair := range slices.Chunk(items, 2) {
		object.AsDict().Set(pair[0].AsString(), pair[1])
	}
	return object, err
}

// A jsonWriter writes what Python's json.dumps does. The library's tojson sorts keys when it indents, and writes 1.0 as 1.
type jsonWriter struct {
	strings.Builder
	limit                   int
	indented, sorted, ascii bool
	pad, comma, colon       string
}

// toJSON is transformers' tojson.
func (b *budget) toJSON(args arguments, named keywords) (_ jinja.Value, err error) {
	w := jsonWriter{limit: b.bytes, comma: ", ", colon: ": "}
	w.ascii, w.sorted = argument(args, named, 1, "ensure_ascii").IsTruthy(), argument(args, named, 4, "sort_keys").IsTruthy()
	if indent := argument(args, named, 2, "indent"); indent.IsInt() || indent.IsString() {
		w.indented, w.comma = true, ","
		w.pad, err = b.padding(indent)
		if err != nil {
			return jinja.None(), err
		}
	}
	if separators := argument(args, named, 3, "separators"); separators.IsList() {
		w.comma, w.colon = str(separators.AsList().Get(0)), str(separators.AsList().Get(1))
	}
	w.value(args[0], 0)
	return jinja.NewString(w.String()), b.allow(float64(w.Len()))
}

func (w *jsonWriter) value(v jinja.Value, depth int) {
	switch {
	case w.Len() > w.limit:
	case v.IsString():
		w.quote(v.AsString())
	case v.IsList():
		w.items("[]", v.AsList().Len(), depth, func(i int) { w.value(v.AsList().Get(i), depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if w.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		w.items("{}", len(keys), depth, func(i int) {
			w.quote(keys[i])
			w.WriteString(w.colon)
			w.value(v.AsDict().Data[keys[i]], depth+1)
		})
	case v.IsBool(), v.IsNumber():
		w.WriteString(strings.ToLower(str(v)))
	default:
		w.WriteString("null")
	}
}

func (w *jsonWriter) items(brackets string, n, depth int, item func(i int)) {
	newLine := func(depth int) {
		if w.indented && n > 0 && w.Len() <= w.limit {
			w.WriteString("\n" + strings.Repeat(w.pad, depth))
		}
	}
	w.WriteByte(brackets[0])
	for i := 0; i < n && w.Len() <= w.limit; i++ {
		if i > 0 {
			w.WriteString(w.comma)
		}
		newLine(depth + 1)
		item(i)
	}
	newLine(depth)
	w.WriteByte(brackets[1])
}

func (w *jsonWriter) quote(text string) {
	w.WriteByte('"')
	for _, r := range text {
		switch short := strings.IndexRune("\"\\\n\r\t\b\f", r); {
		case short >= 0:
			w.WriteString(`\` + `"\nrtbf`[short:short+1])
		case r >= ' ' && (r < 0x7f || !w.ascii || r == tokens.EscapeMark):
			w.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(w, `\u%04x`, unit)
			}
		}
	}
	w.WriteByte('"')
}

// formatFloat is Python's repr.
func formatFloat(x float64) string {
	if size := math.Abs(x); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
