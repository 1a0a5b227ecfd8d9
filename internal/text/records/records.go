// Package records streams the records of JSON, CSV and Parquet files through one interface.
package records

import (
	"fmt"
	"slices"
	"strings"
)

// A Reader is positioned at one record of a file. Its methods other than Next describe that record.
type Reader interface {
	// Next moves to the next record, and returns io.EOF after the last.
	Next() error
	// Place says where the record starts.
	Place() Place
	// Fields returns the names of its top-level fields.
	Fields() []string
	// Text returns a field that is a string. ok is false if it is null, or an empty cell.
	Text(field string) (text string, ok bool, err error)
	// JSON returns a field of any type as JSON. A cell of a CSV file is a string.
	JSON(field string) ([]byte, error)
}

// A Place is a line or a row of a file, counted from 1.
type Place struct {
	Unit   string // "line" or "row"
	Number int64
}

func (p Place) String() string { return fmt.Sprint(p.Unit, " ", p.Number) }

// FieldError reports a record, or the header of a table, that lacks a field.
type FieldError struct {
	Place  Place
	Field  string
	Fields []string // some of those that it has
}

func (e *FieldError) Error() string {
	return fmt.Sprintf("%v has no field %q, only %.40q", e.Place, e.Field, e.Fields)
}

// SyntaxError reports a file whose start is not in its format.
type SyntaxError struct{ error }

// index finds a field among names: as it is spelt, or else in another letter case.
func index(names []string, field string, place Place) (int, error) {
	for _, same := range []func(string) bool{
		func(name string) bool { return name == field },
		func(name string) bool { return strings.EqualFold(name, field) },
	} {
		i := slices.IndexFunc(names, same)
		if i >= 0 && slices.ContainsFunc(names[i+1:], same) {
			return 0, fmt.Errorf("%v has two fields named %q; rename one", place, field)
		} else if i >= 0 {
			return i, nil
		}
	}
	return 0, &FieldError{place, field, slices.Clone(names[:min(len(names), 8)])}
}

func tooLong(place Place, limit int) error {
	return fmt.Errorf("%v: the record is longer than the limit of %d MiB, or is never closed; split or mend it", place, limit>>20)
}
