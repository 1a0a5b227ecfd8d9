package data

import (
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

// EncodingError reports bytes that are not text in the encoding that the file was read with.
// [Options.Encoding] names another.
type EncodingError struct {
	Path     string
	Offset   int64 // in bytes from the file's start, after decompression
	Encoding string
	Declared bool // the file's first bytes show its encoding, so it is damaged and no option helps
}

func (e *EncodingError) Error() string {
	return fmt.Sprintf("%s: invalid %s at byte offset %d", e.Path, strings.ToUpper(e.Encoding), e.Offset)
}

// FieldError reports a JSON line without the field that [Options.Field] names.
type FieldError struct {
	Path   string
	Line   int64
	Field  string
	Fields []string // the first few that the line has
}

func (e *FieldError) Error() string {
	return fmt.Sprintf("%s: line %d has no field %q, only %.40q", e.Path, e.Line, e.Field, e.Fields)
}

// FormatError reports a file that is not in a format that [Open] reads, or not in the one that its
// name suggests. [Options.Format] overrides the guess.
type FormatError struct {
	Path string
	Err  error
}

func (e *FormatError) Error() string { return e.Path + ": " + e.Err.Error() }

// Unwrap returns e.Err.
func (e *FormatError) Unwrap() error { return e.Err }

func orData(path string) string {
	if path == "" {
		return "the data"
	}
	return path
}
