package data

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// TooSmallError reports a corpus with too few tokens for what was asked of it.
type TooSmallError struct {
	Path string // the token file that is too short; empty if it is the corpus as a whole
	Have int64
	Need int64
}

func (e *TooSmallError) Error() string {
	return fmt.Sprintf("%s has %d tokens, but at least %d are needed", orData(e.Path), e.Have, e.Need)
}

// VocabError reports an id that a model does not have.
type VocabError struct {
	Path     string // the token file; empty for text that was tokenized here
	Position int64  // the number of tokens before it, in that file or else in the corpus
	ID       int64
	Vocab    int
}

func (e *VocabError) Error() string {
	return fmt.Sprintf("%s has id %d at token %d, outside the model's vocabulary of %d",
		orData(e.Path), e.ID, e.Position, e.Vocab)
}

// TokenizerError reports a token file that another tokenizer made. Both are given by name.
type TokenizerError struct {
	Path             string
	Recorded, Wanted string
}

func (e *TokenizerError) Error() string {
	return fmt.Sprintf("%s was made with the %s tokenizer, not with %s", e.Path, e.Recorded, e.Wanted)
}

// EncodingError reports bytes that are not text in the encoding that the file was read with.
// [Options.Encoding] names another.
type EncodingError struct {
	Path     string
	Offset   int64 // in bytes from the file's start, after decompression
	Encoding string
	Declared bool   // the file's first bytes show its encoding, so it is damaged and no option helps
	Likely   string // "utf-16le" or "utf-16be" if it seems to be that, without a byte-order mark
}

func (e *EncodingError) Error() string {
	if e.Likely != "" {
		return fmt.Sprintf("%s: it is not UTF-8 text, and seems to be %s without a byte-order mark", e.Path, e.Likely)
	}
	return fmt.Sprintf("%s: invalid %s at byte offset %d", e.Path, strings.ToUpper(e.Encoding), e.Offset)
}

// FieldError reports a record, or the header of a table, without the field that [Options.Field] names.
type FieldError struct {
	Path   string
	Line   int64 // or the row, in Parquet
	Field  string
	Fields []string // the first few that it has

	unit string
}

func (e *FieldError) Error() string {
	return fmt.Sprintf("%s: %s %d has no field %q, only %.40q", e.Path, cmp.Or(e.unit, "line"), e.Line, e.Field, e.Fields)
}

// FormatError reports a file that is not in a format that [Open] reads, or not in the one that its
// name suggests. [Options.Format] says how to read it.
type FormatError struct {
	Path string
	Err  error
}

func (e *FormatError) Error() string { return e.Path + ": " + e.Err.Error() }

// Unwrap returns e.Err.
func (e *FormatError) Unwrap() error { return e.Err }

// formatError leaves nil and an [*EncodingError] as they are.
func formatError(path string, err error) error {
	if _, ok := errors.AsType[*EncodingError](err); ok || err == nil {
		return err
	}
	return &FormatError{path, err}
}

func orData(path string) string {
	if path == "" {
		return "the data"
	}
	return path
}
