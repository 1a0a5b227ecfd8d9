package records

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/textio"
)

const (
	headerSearch = 64 << 10 // bytes
	// The limits of a row. encoding/csv keeps several copies of it, and some 40 bytes for each cell.
	maxRow   = 32 << 20
	maxCells = 1 << 20
)

type csvReader struct {
	header header
	source *rowSource
	csv    *csv.Reader
	cells  []string
	place  Place
}

// NewCSV returns a Reader of the rows of a table in UTF-8 text. Its header is the row that has the
// given field, or else the first of the others that a row has, and shows the separator: a comma, tab, semicolon or bar.
func NewCSV(text io.Reader, field string, others ...string) (Reader, error) {
	buffered := bufio.NewReaderSize(text, headerSearch)
	head, err := buffered.Peek(headerSearch)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	h, found := findHeader(head, field)
	if !found {
		if i := slices.IndexFunc(others, func(other string) bool { return HasColumn(head, other) }); i >= 0 {
			field = others[i]
			h, _ = findHeader(head, field)
		}
	}
	r := &csvReader{header: h, place: Place{"line", int64(h.line)}}
	if h.names == nil {
		h.separator = ',' // there are only empty rows
	} else if _, err := index(h.names, field, r.place); err != nil {
		return nil, err
	}
	_, _ = buffered.Discard(h.end)
	r.source = &rowSource{r: buffered, separator: byte(h.separator)}
	r.csv = csv.NewReader(r.source)
	r.csv.Comma, r.csv.TrimLeadingSpace, r.csv.FieldsPerRecord, r.csv.ReuseRecord = h.separator, h.spaced, -1, true
	return r, nil
}

func (r *csvReader) Place() Place     { return r.place }
func (r *csvReader) Fields() []string { return r.header.names }

func (r *csvReader) Text(field string) (string, bool, error) {
	i, err := index(r.header.names, field, r.place)
	if err != nil {
		return "", false, err
	}
	return r.cells[i], r.cells[i] != "", nil
}

func (r *csvReader) JSON(field string) ([]byte, error) {
	text, _, err := r.Text(field)
	return appendString(nil, []byte(text)), err
}

func (r *csvReader) Next() error {
	for {
		if err := r.readRow(); err != nil {
			return err
		}
		filled, width := withoutEmptyEnd(r.cells), len(r.header.names)
		switch {
		case len(filled) == 0, r.isHeader(filled): // files that were joined with cat repeat theirs
		case len(filled) > width, len(r.cells) < width:
			return fmt.Errorf("%v has %d cells, and the header in line %d has %d; mend the row, with double quotes around any text that holds a separator or a line break",
				r.place, max(len(filled), min(len(r.cells), width)), r.header.line, width)
		case r.mayBeSeveralRows():
			return fmt.Errorf("%v opens a quote that a later line closes, yet each line looks like a row of its own; "+
				"if they are, double the quotes and put such cells in quotes, or save the table as CSV", r.place)
		default:
			return nil
		}
	}
}

// mayBeSeveralRows reports a quoted cell of a TSV whose lines would all pass for rows. Many writers of TSV don't quote.
func (r *csvReader) mayBeSeveralRows() bool {
	tabs := len(r.header.names) - 1
	if r.header.separator != '\t' || tabs < 1 || r.source.lines == r.source.rowLine {
		return false
	}
	lines := strings.Split(strings.Join(r.cells, "\t"), "\n")
	return len(lines) > 1 && !slices.ContainsFunc(lines, func(line string) bool {
		cells := strings.Split(line, "\t")
		return len(cells) != tabs+1 || slices.Contains(cells, "") // An indented line of code is no row.
	})
}

func (r *csvReader) isHeader(cells []string) bool {
	return len(cells) > 1 && slices.EqualFunc(cells, r.header.names, func(cell, name string) bool {
		return strings.Trim(cell, ` "`+textio.ByteOrderMark) == name
	})
}

func (r *csvReader) readRow() (err error) {
	r.source.startRow()
	r.cells, err = r.csv.Read()
	syntax, isSyntax := errors.AsType[*csv.ParseError](err)
	switch {
	case r.source.rowBytes > maxRow:
		return tooLong(Place{"line", int64(r.header.line + r.source.rowLine)}, maxRow)
	case r.source.rowSeparators > maxCells:
		return fmt.Errorf("line %d: the row has more separators than the limit of %d, or is never closed; split or mend it", r.header.line+r.source.rowLine, maxCells)
	case isSyntax:
		r.place.Number = int64(r.header.line + syntax.StartLine)
		r.cells = r.unquotedRow()
		if syntax.Line != syntax.StartLine || r.cells == nil {
			return fmt.Errorf(`%v has a quote that is not closed, or one inside a quoted cell that is not doubled (""); mend it`, r.place)
		}
	case err != nil:
		return err
	default:
		line, _ := r.csv.FieldPos(0)
		r.place.Number = int64(r.header.line + line)
	}
	return nil
}

// unquotedRow splits a line whose quotes are plain characters, as people type them and as most
// writers of TSV leave them. It returns nil if they may be damaged quoting instead.
// csv.Reader.LazyQuotes would let one stray quote swallow the rows after it.
func (r *csvReader) unquotedRow() []string {
	cells := strings.Split(strings.TrimSuffix(string(r.source.line), "\n"), string(r.header.separator))
	for i, cell := range cells {
		if r.header.spaced {
			cells[i] = strings.TrimLeft(cell, " ")
		}
		if strings.HasPrefix(cells[i], `"`) && (r.header.separator != '\t' && r.header.separator != noSeparator || strings.Count(cell, `"`) == 1) {
			return nil
		}
	}
	return cells
}

// A rowSource gives encoding/csv at most a line at a time, so that it knows each row's size and last line.
type rowSource struct {
	r         *bufio.Reader
	separator byte
	line      []byte
	lines     int // begun so far

	rowLine, rowBytes, rowSeparators int
}

func (s *rowSource) startRow() { s.rowLine, s.rowBytes, s.rowSeparators = s.lines+1, 0, 0 }

func (s *rowSource) Read(p []byte) (int, error) {
	if _, err := s.r.Peek(1); err != nil {
		return 0, err
	}
	part, _ := s.r.Peek(min(len(p), s.r.Buffered()))
	if end := bytes.IndexByte(part, '\n'); end >= 0 {
		part = part[:end+1]
	}
	if len(s.line) == 0 || s.line[len(s.line)-1] == '\n' {
		s.line, s.lines = s.line[:0], s.lines+1
	}
	s.rowBytes += len(part)
	s.rowSeparators += bytes.Count(part, []byte{s.separator})
	if s.rowBytes > maxRow || s.rowSeparators > maxCells {
		return 0, io.ErrShortBuffer
	}
	s.line = append(s.line, part...)
	return s.r.Discard(copy(p, part))
}
