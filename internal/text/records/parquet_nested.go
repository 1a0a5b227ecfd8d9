package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// The limits of one field of a row that is read as JSON.
const (
	maxNested      = 32 << 20 // bytes
	valueBytes     = 32       // what each value counts for, beside its text
	maxNestedDepth = 50
)

// A nested is a cursor over a field of any type. Parquet stores each of its leaves as a column.
type nested struct {
	field  *parquet.Column
	leaves []*column
	ahead  [][]parquet.Value // of each leaf, the next row's first value, once it has been read
	row    int64
	values [][]parquet.Value // of each leaf, in that row
}

func (r *parquetReader) JSON(field string) (_ []byte, err error) {
	defer recoverDamage(&err)
	n := r.nested[field]
	if n == nil {
		n, err = r.openNested(field)
		if err != nil {
			return nil, err
		}
		r.nested[field] = n
	}
	for n.row < r.row {
		if err := n.next(n.row+1 == r.rows); err != nil {
			return nil, fmt.Errorf("%v: field %q: %w", r.Place(), field, err)
		}
	}
	text := appendField(nil, n.field, n.values, levels{}, false)
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%v: field %q is not UTF-8; mend the row", r.Place(), field)
	}
	return text, nil
}

func (r *parquetReader) openNested(field string) (*nested, error) {
	i, err := index(r.names, field, r.Place())
	if err != nil {
		return nil, err
	}
	n := &nested{field: r.file.Root().Columns()[i]}
	for _, leaf := range leavesOf(n.field) {
		if leaf.Depth() > maxNestedDepth {
			return nil, fmt.Errorf("field %q is nested deeper than the limit of %d; write it as JSON text", field, maxNestedDepth)
		}
		c, err := r.openLeaf(leaf)
		if err != nil {
			return nil, err
		}
		n.leaves = append(n.leaves, c)
	}
	if len(n.leaves) == 0 {
		return nil, damaged("a field has no columns")
	}
	n.ahead, n.values = make([][]parquet.Value, len(n.leaves)), make([][]parquet.Value, len(n.leaves))
	return n, nil
}

func leavesOf(field *parquet.Column) (leaves []*parquet.Column) {
	if field.Leaf() {
		return []*parquet.Column{field}
	}
	for _, part := range field.Columns() {
		leaves = append(leaves, leavesOf(part)...)
	}
	return leaves
}

// next reads a row of each leaf. It ends before the next value whose repetition level is 0.
func (n *nested) next(last bool) error {
	size := 0
	for i, leaf := range n.leaves {
		n.values[i], n.ahead[i] = n.ahead[i], nil
		for n.ahead[i] == nil {
			err := leaf.next()
			if errors.Is(err, errColumnEnds) && last && len(n.values[i]) > 0 {
				break
			} else if err != nil {
				return err
			}
			value := leaf.value[0].Clone() // its page may be released
			if value.RepetitionLevel() == 0 && len(n.values[i]) > 0 {
				n.ahead[i] = []parquet.Value{value}
				break
			}
			n.values[i] = append(n.values[i], value)
			size += valueBytes + len(value.Bytes())
			if size > maxNested {
				return fmt.Errorf("it is longer than the limit of %d MiB; split it", maxNested>>20)
			}
		}
	}
	n.row++
	return nil
}

// levels are those of the fields above one.
type levels struct{ definition, repetition int }

// appendField writes a field's JSON from its leaves' values. With unwrap, a list's items are written without the group around each.
func appendField(text []byte, field *parquet.Column, values [][]parquet.Value, at levels, unwrap bool) []byte {
	if field.Optional() || field.Repeated() {
		at.definition++
	}
	present := values[0][0].DefinitionLevel() >= at.definition
	if !field.Repeated() {
		if !present {
			return append(text, "null"...)
		}
		return appendValue(text, field, values, at)
	}
	at.repetition++
	text = append(text, '[')
	rest := slices.Clone(values)
	for present {
		item := make([][]parquet.Value, len(rest))
		for i, leaf := range rest {
			end := 1
			for end < len(leaf) && leaf[end].RepetitionLevel() > at.repetition {
				end++
			}
			item[i], rest[i] = leaf[:end], leaf[end:]
		}
		if unwrap {
			text = appendField(text, field.Columns()[0], item, at, false)
		} else {
			text = appendValue(text, field, item, at)
		}
		present = len(rest[0]) > 0
		if present {
			text = append(text, ',')
		}
	}
	return append(text, ']')
}

func appendValue(text []byte, field *parquet.Column, values [][]parquet.Value, at levels) []byte {
	parts := field.Columns()
	switch {
	case field.Leaf():
		return appendLeaf(text, values[0][0])
	case len(parts) == 1 && parts[0].Repeated(): // a list
		wrapped := len(parts[0].Columns()) == 1 && parts[0].Name() != "array" && !strings.HasSuffix(parts[0].Name(), "_tuple")
		return appendField(text, parts[0], values, at, wrapped)
	}
	text = append(text, '{')
	for _, part := range parts {
		count := len(leavesOf(part))
		// A column has a null for each key that only other rows have.
		if count > 0 && (!part.Optional() || values[0][0].DefinitionLevel() > at.definition) {
			text = append(appendField(append(appendString(text, []byte(part.Name())), ':'), part, values[:count], at, false), ',')
		}
		values = values[count:]
	}
	return append(bytes.TrimSuffix(text, []byte(",")), '}')
}

func appendLeaf(text []byte, value parquet.Value) []byte {
	var plain any
	switch value.Kind() {
	case parquet.ByteArray, parquet.FixedLenByteArray:
		return appendString(text, value.ByteArray())
	case parquet.Boolean:
		plain = value.Boolean()
	case parquet.Int32:
		plain = value.Int32()
	case parquet.Int64:
		plain = value.Int64()
	case parquet.Float:
		plain = value.Float()
	case parquet.Double:
		plain = value.Double()
	}
	encoded, err := json.Marshal(plain)
	if err != nil { // NaN
		return append(text, "null"...)
	}
	if kind := value.Kind(); (kind == parquet.Float || kind == parquet.Double) && !bytes.ContainsAny(encoded, ".e") {
		encoded = append(encoded, ".0"...)
	}
	return append(text, encoded...)
}

// appendString leaves bytes that are not UTF-8 for the caller to find, where json.Marshal would replace them.
func appendString(text, value []byte) []byte {
	text = append(text, '"')
	for _, c := range value {
		if c < ' ' || c == '"' || c == '\\' {
			text = fmt.Appendf(text, `\u%04x`, c)
		} else {
			text = append(text, c)
		}
	}
	return append(text, '"')
}
