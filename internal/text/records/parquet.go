package records

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

type parquetReader struct {
	source    io.ReaderAt
	file      *parquet.File
	names     []string
	row, rows int64
	columns   map[string]*column
	nested    map[string]*nested
}

// NewParquet returns a Reader of the rows of a Parquet file. It reads only the columns that are
// asked for, a page at a time.
func NewParquet(source io.ReaderAt, size int64) (_ Reader, err error) {
	defer recoverDamage(&err)
	var end [8]byte // the footer's size and the magic number
	_, err = source.ReadAt(end[:], max(0, size-8))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(end[4:]) != "PAR1" {
		return nil, errors.New("it does not end as a Parquet file does, so it is cut short or encrypted; copy or download it again")
	}
	if binary.LittleEndian.Uint32(end[:]) > maxFooter {
		return nil, fmt.Errorf("its Parquet footer is larger than the limit of %d MiB; write it as several files", maxFooter>>20)
	}
	file, err := parquet.OpenFile(source, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(64<<10))
	if err != nil {
		return nil, damaged(err)
	}
	r := &parquetReader{source: source, file: file, columns: map[string]*column{}, nested: map[string]*nested{}}
	for _, c := range file.Root().Columns() {
		r.names = append(r.names, c.Name())
	}
	for _, group := range file.RowGroups() { // a wrong count in the footer must not end the file early
		r.rows += group.NumRows()
	}
	return r, nil
}

func damaged(cause any) error {
	return fmt.Errorf("it is a damaged Parquet file (%.200v); copy or download it again", cause)
}

// recoverDamage turns a panic into an error: parquet-go uses a file's offsets and counts unchecked.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(cause)
	}
}

func (r *parquetReader) Place() Place     { return Place{"row", r.row} }
func (r *parquetReader) Fields() []string { return r.names }

func (r *parquetReader) Next() error {
	if r.row >= r.rows {
		return io.EOF
	}
	r.row++
	return nil
}

func (r *parquetReader) Text(field string) (_ string, _ bool, err error) {
	defer recoverDamage(&err)
	c := r.columns[field]
	if c == nil {
		c, err = r.openColumn(field)
		if err != nil {
			return "", false, err
		}
		r.columns[field] = c
	}
	for c.row < r.row {
		if err := c.next(); err != nil {
			return "", false, fmt.Errorf("row group %d: %w", c.group, err)
		}
	}
	text := c.value[0].ByteArray()
	if !utf8.Valid(text) {
		return "", false, fmt.Errorf("%v: field %q is not UTF-8; mend the row, or read another field", r.Place(), field)
	}
	return string(text), !c.value[0].IsNull(), nil
}

func (r *parquetReader) openColumn(field string) (*column, error) {
	i, err := index(r.names, field, r.Place())
	if err != nil {
		return nil, err
	}
	leaf := r.file.Root().Columns()[i]
	if !leaf.Leaf() || leaf.Repeated() || leaf.Type().Kind() != parquet.ByteArray {
		return nil, fmt.Errorf("%v: field %q is not a string; read another field", r.Place(), field)
	}
	return r.openLeaf(leaf)
}

func (r *parquetReader) openLeaf(leaf *parquet.Column) (*column, error) {
	c := &column{source: r.source, groups: r.file.RowGroups(), metadata: r.file.Metadata().RowGroups, index: leaf.Index()}
	for i, group := range c.metadata {
		if group.NumRows > 0 && group.Columns[c.index].MetaData.TotalUncompressedSize > maxRowGroup {
			return nil, fmt.Errorf("row group %d has more text than the limit of %d GiB; write the file with smaller row groups", i+1, maxRowGroup>>30)
		}
	}
	return c, nil
}

var errColumnEnds = damaged("a column ends before the last row")

// A column is a cursor over one column's values, through all row groups.
type column struct {
	source   io.ReaderAt
	groups   []parquet.RowGroup
	metadata []format.RowGroup
	index    int

	group  int // how many have been opened
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader
	value  [1]parquet.Value
	row    int64
}

func (c *column) next() error {
	for {
		if c.values != nil {
			n, err := c.values.ReadValues(c.value[:])
			if n == 1 {
				c.row++
				return nil
			} else if err != nil && !errors.Is(err, io.EOF) {
				return damaged(err)
			}
			parquet.Release(c.page)
			c.values = nil
		}
		if err := c.nextPage(); err != nil {
			return err
		}
	}
}

func (c *column) nextPage() (err error) {
	for ; c.pages == nil; c.group++ {
		if c.group == len(c.groups) {
			return errColumnEnds
		}
		if group := c.groups[c.group]; group.NumRows() > 0 {
			err = checkPages(c.source, &c.metadata[c.group].Columns[c.index].MetaData)
			c.pages = group.ColumnChunks()[c.index].Pages()
		}
	}
	if err != nil {
		return err
	}
	c.page, err = c.pages.ReadPage()
	switch {
	case errors.Is(err, io.EOF):
		err, c.pages = c.pages.Close(), nil
		return err
	case err != nil:
		return damaged(err)
	}
	c.values = c.page.Values()
	return nil
}
