// Package tokens turns text into ids and back. The public tokenizer.Tokenizer is its [Tokenizer] under another name.
package tokens

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// None is the id of a token that a tokenizer lacks.
const None = hftokenizer.None

// A Tokenizer is safe for concurrent use.
type Tokenizer struct{ *state }

// state is behind a pointer so that the public type stays comparable.
type state struct {
	name          string
	size          int
	endOfText     int32
	before, after []int32 // what is put around a prompt
	settings      hftokenizer.Settings
	identity      identity
	keys          ModelKeys // what its files were parsed with

	// These are functions so that GPT-2's vocabulary is unpacked only when it is needed.
	pipeline func() *pipeline
	files    func() hftokenizer.Files
	describe func() *hftokenizer.Description
}

// Name is "gpt2", "bytes", or for any other a name made from a hash of what decides the ids of
// [Tokenizer.Encode]. Tokenizers of one name may differ in their files, and in what those say beyond that.
func (t *Tokenizer) Name() string { return t.name }

// VocabSize returns the number of ids. They count from 0.
func (t *Tokenizer) VocabSize() int { return t.size }

// EndOfText returns the id that separates documents, or None.
func (t *Tokenizer) EndOfText() int32 { return t.endOfText }

// EndIDs returns every id that ends generation.
func (t *Tokenizer) EndIDs() []int32 { return slices.Clone(t.settings.Ends) }

// StartIDs returns the ids that go before a prompt or a document, such as BOS. Most tokenizers have none.
func (t *Tokenizer) StartIDs() []int32 { return slices.Clone(t.before) }

// ChatTemplate returns the template's source, or "".
func (t *Tokenizer) ChatTemplate() string { return t.settings.Template }

// Files returns what t was parsed from or, if it is built in, what transformers needs. The bytes must not be changed.
func (t *Tokenizer) Files() hftokenizer.Files { return maps.Clone(t.files()) }

// Options say how to read a text.
type Options struct {
	Literal   bool // special tokens' spellings are ordinary text
	Continued bool // the text comes after a place that [Tokenizer.LastCut] gave
	Escaped   bool // parts of the text come from [Tokenizer.Escape]
}

// Append appends the ids of text, and adds none of its own.
func (t *Tokenizer) Append(ids []int32, text string, options Options) []int32 {
	return t.pipeline().append(ids, text, options)
}

// Encode returns the ids of text, and adds none of its own.
func (t *Tokenizer) Encode(text string) []int32 { return t.Append(t.buffer(text), text, Options{}) }

// EncodeLiteral is [Tokenizer.Encode] with special tokens' spellings read as ordinary text.
func (t *Tokenizer) EncodeLiteral(text string) []int32 {
	return t.Append(t.buffer(text), text, Options{Literal: true})
}

// EncodePrompt is [Tokenizer.Encode] with what transformers' tokenizer(text) adds, such as BOS.
func (t *Tokenizer) EncodePrompt(text string) []int32 {
	return append(t.Append(append(t.buffer(text), t.before...), text, Options{}), t.after...)
}

// buffer has room for the ids of text, if it is typical.
func (t *Tokenizer) buffer(text string) []int32 {
	if t.name == BytesName {
		return make([]int32, 0, len(text))
	}
	return make([]int32, 0, len(text)/3)
}

// Decode returns the bytes that ids stand for, or an error if one is outside the vocabulary.
func (t *Tokenizer) Decode(ids []int32) ([]byte, error) {
	text, model := make([]byte, 0, len(ids)), t.pipeline().model
	for _, id := range ids {
		if id < 0 || int(id) >= t.size {
			return nil, fmt.Errorf("id %d is outside the %s tokenizer's vocabulary of %d", id, t.name, t.size)
		}
		text = append(text, model.Token(id)...)
	}
	return text, nil
}

// Marker returns the text that stands for id, if that is a special token, or else "".
func (t *Tokenizer) Marker(id int32) string {
	for _, token := range t.identity.added {
		if token.ID == id && token.Special {
			return token.Content
		}
	}
	return ""
}
