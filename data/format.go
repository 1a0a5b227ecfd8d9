package data

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// Format is the way a file holds its data. Any format may be compressed with gzip or zstd.
type Format string

// The formats that [Open] reads.
const (
	Auto      Format = ""        // tell from each file's name and first bytes
	Text      Format = "text"    // the file is one document
	JSONLines Format = "jsonl"   // each line is an object that holds one document
	JSON      Format = "json"    // an array of such objects, or of strings
	CSV       Format = "csv"     // each row under a header holds one document; TSV too
	Parquet   Format = "parquet" // each row holds one document
	Tokens    Format = "tokens"  // llm.c's token file, nanoGPT's bare uint16 ids, or a NumPy array
)

// A reader is a format's row in the table.
type reader struct {
	format     Format
	magic      []filekind.Kind
	opening    *regexp.Regexp // of its text
	extensions []string
	read       func(*builder, *input) error
}

const jsonObject = `\{\s*"(?:[^"\\\n]|\\.)*"\s*:`

// readers serves named files, files in folders and pipes alike.
var readers = []reader{
	{Tokens, []filekind.Kind{filekind.Tokens, filekind.NumPy}, nil, []string{".bin", ".npy"}, (*builder).readTokens},
	{Parquet, []filekind.Kind{filekind.Parquet}, nil, []string{".parquet"}, (*builder).readParquet},
	{JSONLines, nil, regexp.MustCompile(`\A\s*` + jsonObject), []string{".jsonl", ".ndjson"}, (*builder).readJSON},
	{JSON, nil, regexp.MustCompile(`\A\s*\[\s*(?:` + jsonObject + `|"(?:[^"\\\n]|\\.)*(?:"\s*,|\z))`), []string{".json"}, (*builder).readJSON},
	{CSV, nil, nil, []string{".csv", ".tsv"}, (*builder).readCSV},
	{Text, nil, nil, []string{".txt"}, (*builder).readText},
}

func findReader(matches func(reader) bool) *reader {
	if i := slices.IndexFunc(readers, matches); i >= 0 {
		return &readers[i]
	}
	return nil
}

func readerOf(format Format) *reader {
	return findReader(func(r reader) bool { return r.format == format })
}

func readerByMagic(kind filekind.Kind) *reader {
	return findReader(func(r reader) bool { return slices.Contains(r.magic, kind) })
}

func readerByExtension(name string) *reader {
	return findReader(func(r reader) bool { return slices.Contains(r.extensions, extension(name)) })
}

// uncompressed returns a name without the extension of its compression.
func uncompressed(name string) string {
	if last := filepath.Ext(name); slices.Contains([]string{".gz", ".zst", ".zstd"}, strings.ToLower(last)) {
		return strings.TrimSuffix(name, last)
	}
	return name
}

func extension(name string) string { return strings.ToLower(filepath.Ext(uncompressed(name))) }

// A notDataError is for a file that has no sign of being meant as data. In a folder it is skipped.
type notDataError struct {
	error
	what string
}

// detect returns the format that an input's magic number, opening or extension shows. Other checks of the
// contents may refuse a file, but never choose how to read it.
func (b *builder) detect(in *input) (Format, error) {
	kind, named := filekind.Of(in.head), readerByExtension(in.name)
	if r := readerByMagic(kind); r != nil {
		return r.format, nil
	}
	preview := b.preview(in)
	switch {
	case named != nil && kind == filekind.LFSPointer:
		return Auto, kind.Mismatch("data")
	case extension(in.name) == ".bin":
		return Tokens, checkHeaderlessTokens(in, kind)
	case named != nil && named.magic != nil:
		return Auto, kind.Mismatch("the " + extension(in.name) + " file that its name says")
	case kind == filekind.LFSPointer, textio.IsBinary(preview):
		return Auto, whyNotText(in, kind, named)
	case b.options.Format != Auto:
		return b.options.Format, nil
	}
	if r := findReader(func(r reader) bool { return r.opening != nil && r.opening.Match(preview) }); r != nil {
		return r.format, nil
	}
	if named != nil && named.format != Text {
		return named.format, nil
	}
	return b.textOrTable(in, preview)
}

func checkHeaderlessTokens(in *input, kind filekind.Kind) error {
	// A few tokens may look like text by chance, but not many.
	if kind == filekind.Unknown || kind == filekind.Empty || (kind == filekind.Text || kind == filekind.JSON) && len(in.head) < 32 {
		return nil
	}
	return notDataError{kind.Mismatch("a token file"), string(kind)}
}

func whyNotText(in *input, kind filekind.Kind, named *reader) error {
	for _, e := range []textio.Encoding{textio.UTF16LE, textio.UTF16BE} {
		if seemsUTF16(in.head, e, named != nil) {
			return &EncodingError{Path: in.name, Offset: int64(max(0, bytes.IndexByte(in.head, 0))), Encoding: textio.UTF8.Name, Likely: e.Name}
		}
	}
	if slices.Contains([]filekind.Kind{filekind.Text, filekind.JSON, filekind.HTML}, kind) {
		kind = filekind.Unknown
	}
	switch extension(in.name) {
	case ".xz", ".bz2", ".lz4", ".tar", ".tgz", ".7z":
		return notDataError{errors.New("it is an archive, and only plain gzip and zstd are read; unpack it first"), "an archive"}
	case ".arrow", ".feather", ".xlsx", ".xls", ".ods":
		return notDataError{errors.New("it is a table in a format that is not read; save it as CSV or Parquet"), "a table that is not CSV or Parquet"}
	}
	err := kind.Mismatch("text, records or tokens")
	if nul := bytes.IndexByte(in.head, 0); nul >= 0 && kind == filekind.Unknown {
		err = fmt.Errorf("it seems to be a binary file, not text: byte %d is NUL", nul)
	}
	if named != nil && named.format != Text {
		return err
	}
	return notDataError{err, strings.TrimSuffix(string(kind), " of an unknown kind")}
}

// seemsUTF16 reports whether a binary file is really text in UTF-16, which must not be skipped. Any
// uint16 ids decode as that, so it needs spaces as often as text has them, or a text's name.
func seemsUTF16(head []byte, e textio.Encoding, namedAsText bool) bool {
	text, characters := textio.Preview(head, e), len(head)/2
	spaces := bytes.Count(text, []byte(" ")) + bytes.Count(text, []byte("\n"))
	words := spaces > characters/30 || namedAsText && (spaces > 0 || len(text) == characters)
	cut := len(head) / textio.HeadSize // the head may end inside a character
	return words && !textio.IsBinary(text) && bytes.Count(text, []byte("\ufffd")) <= cut
}

// titledJSON finds an object under a title of a line or two, as far as the next brace.
var titledJSON = regexp.MustCompile(`\A(?:\s*\S.*\n){1,2}?\s*\[?\s*\{[^{}]*`)

// textOrTable refuses records that nothing marks as such, since as text all their fields would be
// trained on. A field that was asked for marks a table whose header has it.
func (b *builder) textOrTable(in *input, preview []byte) (Format, error) {
	title := titledJSON.Find(preview)
	isExample := bytes.Index(title, []byte("```")) > 0 // in a note
	if bytes.Contains(title, []byte(strconv.Quote(b.field)+":")) && !isExample {
		return Text, errors.New("it has JSON records under a title or in a code fence; remove that")
	}
	if records.EndsRowsWithCR(preview) {
		preview = bytes.ReplaceAll(preview, []byte("\r"), []byte("\n"))
	}
	columns, unnamed := records.TableColumns(preview), extension(in.name) == ""
	hasField := (columns != nil || unnamed && b.options.Field != "") && records.HasColumn(preview, b.field)
	switch {
	case hasField && b.options.Field != "":
		return CSV, nil
	case hasField, columns != nil && unnamed:
		return Text, fmt.Errorf("it looks like a table of %.40q, but is not named .csv or .tsv", columns[:min(len(columns), 8)])
	}
	return Text, nil
}
