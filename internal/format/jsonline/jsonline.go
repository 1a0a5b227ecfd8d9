// Package jsonline writes JSON Lines that stay valid when a run diverges.
package jsonline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// Write writes v as encoding/json would, and a newline, in one call to w. Numbers that are not
// finite become null, and every control character is escaped, so the line is safe on a terminal.
func Write(w io.Writer, v any) error {
	line, err := marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(escapeControls(line), '\n'))
	return err
}

func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	var unsupported *json.UnsupportedValueError
	if errors.As(err, &unsupported) && unsupported.Value.CanFloat() {
		err = encoder.Encode(withNulls(reflect.ValueOf(v)))
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// escapeControls escapes DEL and the C1 codes, which encoding/json leaves as they are.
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

// withNulls returns a value that encodes as v does, but for its numbers that are not finite.
func withNulls(v reflect.Value) any {
	if !v.IsValid() {
		return nil
	}
	if _, err := json.Marshal(v.Interface()); err == nil {
		return v.Interface()
	}
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		if x := v.Float(); math.IsNaN(x) || math.IsInf(x, 0) {
			return nil
		}
	case reflect.Pointer, reflect.Interface:
		return withNulls(v.Elem())
	case reflect.Slice, reflect.Array:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = withNulls(v.Index(i))
		}
		return items
	case reflect.Map:
		entries := map[string]any{}
		for key, value := range v.Seq2() {
			entries[fmt.Sprint(key)] = withNulls(value)
		}
		return entries
	case reflect.Struct:
		return appendFields(nil, v)
	}
	return v.Interface()
}

func appendFields(o object, v reflect.Value) object {
	for field, value := range v.Fields() {
		tag := field.Tag.Get("json")
		parts := strings.Split(tag, ",")
		name, options := parts[0], parts[1:]
		isList := value.Kind() == reflect.Slice || value.Kind() == reflect.Map
		empty := value.Kind() != reflect.Struct && value.IsZero() || isList && value.Len() == 0
		switch inner := reflect.Indirect(value); {
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			o = appendFields(o, inner)
		case field.Anonymous && !inner.IsValid(), !field.IsExported(), tag == "-":
		case slices.Contains(options, "omitempty") && empty:
		case slices.Contains(options, "omitzero") && value.IsZero():
		default:
			o = append(o, member{cmp.Or(name, field.Name), withNulls(value)})
		}
	}
	return o
}

// object is a JSON object that keeps its order.
type object []member

type member struct {
	name  string
	value any
}

func (o object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, m := range o {
		pair, err := marshal(map[string]any{m.name: m.value})
		if err != nil {
			return nil, err
		}
		members[i] = pair[1 : len(pair)-1]
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}
