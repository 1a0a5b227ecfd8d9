package records

import (
	"bytes"
	"encoding/csv"
	"iter"
	"slices"
	"strings"
	"unicode"
)

const (
	separators = ",\t;|"
	// noSeparator is the separator of a table with one column, where each line is one cell.
	noSeparator = '\x1f'
	// maxTitles is how many rows that are not empty may stand above a header.
	maxTitles = 20
)

// A header is the row of a table that names its columns.
type header struct {
	names     []string
	separator rune
	spaced    bool // a space follows each separator
	line      int  // counted from 1
	start     int  // its offset
	end       int  // that of the next line
}

// split reads a line as a header. Empty cells at its end don't count.
func split(line []byte, separator rune) header {
	if !bytes.ContainsRune(line, separator) && line[0] != '"' { // skips the parser for most lines of prose
		return header{names: []string{string(bytes.TrimSpace(line))}, separator: noSeparator}
	}
	r := csv.NewReader(bytes.NewReader(line))
	r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
	cells, err := r.Read()
	if err != nil {
		cells = []string{string(line)}
	}
	h := header{separator: separator}
	if len(cells) == 1 {
		h.separator = noSeparator
	}
	h.spaced = len(cells) > 1 && r.TrimLeadingSpace && bytes.Count(line, []byte(string(separator)+" ")) >= len(cells)-1
	for _, cell := range withoutEmptyEnd(cells) {
		h.names = append(h.names, strings.TrimSpace(cell))
	}
	return h
}

func withoutEmptyEnd(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func (h header) has(field string) bool {
	return slices.ContainsFunc(h.names, func(name string) bool { return strings.EqualFold(name, field) })
}

// firstRows returns the first rows that are not empty, each as every separator splits it.
func firstRows(head []byte) iter.Seq[[]header] {
	return func(yield func([]header) bool) {
		number, offset, rows := 0, 0, 0
		for line := range bytes.Lines(head) {
			number, offset = number+1, offset+len(line)
			if len(bytes.Trim(line, separators+"\" \r\n")) == 0 {
				continue
			}
			var row []header
			for _, separator := range separators {
				h := split(line, separator)
				h.line, h.start, h.end = number, offset-len(line), offset
				row = append(row, h)
			}
			rows++
			if !yield(row) || rows > maxTitles {
				return
			}
		}
	}
}

// findHeader returns the first row that has the field and is wider than all above it, which are
// titles. A row that is no wider is data that happens to hold the field's name. If there is no such
// row, it returns the one that looks most like a header.
func findHeader(head []byte, field string) (best header, found bool) {
	var widest [len(separators)]int
	var likely header
	for row := range firstRows(head) {
		wasFound := found
		for i, h := range row {
			if h.has(field) && len(h.names) > max(widest[i], len(best.names)) {
				best, found = h, true
			}
			if len(h.names) > len(likely.names) && len(likely.names) < 2 {
				likely = h
			}
			widest[i] = max(widest[i], len(h.names))
		}
		// The field's name by itself may be a title, if the next row has it too.
		if wasFound || len(best.names) > 1 {
			break
		}
	}
	if !found {
		return likely, false
	}
	return best, true
}

// EndsRowsWithCR reports whether a table's first line ends in a lone CR. Excel for Mac writes
// that, with LF for a line break inside a cell.
func EndsRowsWithCR(head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return bytes.Contains(bytes.TrimRight(line, "\r"), []byte("\r"))
}

// HasColumn reports whether text starts with the header of a table that has the field.
func HasColumn(head []byte, field string) bool {
	_, found := findHeader(head, field)
	return found
}

// isLikelyName reports whether a cell is empty, or a short name that starts with a letter.
func isLikelyName(cell string) bool {
	for i, c := range cell {
		if i > 30 || !unicode.IsLetter(c) && (i == 0 || !strings.ContainsRune("0123456789_.: -", c)) {
			return false
		}
	}
	return true
}

// TableColumns returns the columns of text that looks like a table with several: names without
// spaces after their separators, and under them only rows of the same width.
func TableColumns(head []byte) []string {
	const enough = 2 // rows
	for row := range firstRows(head) {
		h := slices.MaxFunc(row, func(a, b header) int { return len(a.names) - len(b.names) })
		if len(h.names) < 2 {
			continue // a title
		}
		indented := h.separator == '\t' && h.names[len(h.names)-2] == ""
		if h.spaced || indented || slices.ContainsFunc(h.names, func(name string) bool { return !isLikelyName(name) }) {
			return nil
		}
		r := csv.NewReader(bytes.NewReader(head[h.start:]))
		r.Comma = h.separator
		rows := -1
		for _, err := r.Read(); err == nil; _, err = r.Read() {
			rows++
		}
		whole := h.start+int(r.InputOffset()) == len(head) // the last row may be cut short
		if !whole || rows < enough {
			return nil
		}
		return h.names
	}
	return nil
}
