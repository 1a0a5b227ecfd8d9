// Package tokenizer turns text into token ids and back.
//
// There are two tokenizers. [GPT2] is OpenAI's byte-pair encoding, which pretrained GPT-2 models
// need; its ids equal those of tiktoken's r50k_base, and its vocabulary is compiled in. [Bytes]
// gives each byte its own id, which suits small models that start from random weights.
//
// Each has an end-of-text id that separates documents. [Tokenizer.Encode] reads the characters
// "<|endoftext|>" as that id, and [Tokenizer.EncodeLiteral] reads them as ordinary text.
//
// To tokenize files, use package data, which streams them and works in parallel.
package tokenizer

import (
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/bpe"
)

// A Tokenizer is safe for concurrent use. Two are the same if their names are.
type Tokenizer struct {
	bytes bool
}

// GPT2 returns GPT-2's tokenizer: 50,257 ids, of which the last is end-of-text. The vocabulary is
// unpacked when text is first encoded or decoded.
func GPT2() *Tokenizer { return &Tokenizer{} }

// Bytes returns the tokenizer whose 256 ids are the bytes of the text. End-of-text is 255, a byte
// that never occurs in UTF-8.
func Bytes() *Tokenizer { return &Tokenizer{bytes: true} }

// ByName returns the tokenizer called "gpt2" or "bytes".
func ByName(name string) (*Tokenizer, error) {
	for _, t := range []*Tokenizer{GPT2(), Bytes()} {
		if t.Name() == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("unknown tokenizer %q: choose gpt2 or bytes", name)
}

// Name returns the name that [ByName] takes.
func (t *Tokenizer) Name() string {
	if t.bytes {
		return "bytes"
	}
	return "gpt2"
}

// VocabSize returns the number of ids. They count from 0.
func (t *Tokenizer) VocabSize() int {
	if t.bytes {
		return 256
	}
	return bpe.Size
}

// EndOfText returns the id that separates documents.
func (t *Tokenizer) EndOfText() int32 { return int32(t.VocabSize() - 1) }

// Encode returns the ids of text, reading each "<|endoftext|>" as the end-of-text id. It adds none
// of its own. Bytes that are not UTF-8 are encoded as they are, never replaced.
func (t *Tokenizer) Encode(text string) []int32 {
	ids := t.buffer(text)
	for {
		before, after, found := strings.Cut(text, bpe.Marker)
		ids = t.append(ids, before)
		if !found {
			return ids
		}
		ids, text = append(ids, t.EndOfText()), after
	}
}

// EncodeLiteral is [Tokenizer.Encode] with "<|endoftext|>" read as ordinary characters.
func (t *Tokenizer) EncodeLiteral(text string) []int32 {
	return t.append(t.buffer(text), text)
}

// buffer has room for the ids of text, if it is typical.
func (t *Tokenizer) buffer(text string) []int32 {
	if t.bytes {
		return make([]int32, 0, len(text))
	}
	return make([]int32, 0, len(text)/3)
}

func (t *Tokenizer) append(ids []int32, text string) []int32 {
	if !t.bytes {
		return bpe.GPT2().Append(ids, text)
	}
	for i := range len(text) {
		ids = append(ids, int32(text[i]))
	}
	return ids
}

// Decode returns the bytes that ids stand for, or an error if one is outside the vocabulary.
// A character may span several ids, so part of a sequence need not be valid UTF-8. End-of-text
// gives "<|endoftext|>" with [GPT2] and the byte 255 with [Bytes].
func (t *Tokenizer) Decode(ids []int32) ([]byte, error) {
	text := make([]byte, 0, len(ids))
	for _, id := range ids {
		switch {
		case id < 0 || int(id) >= t.VocabSize():
			return nil, fmt.Errorf("id %d is outside the %s tokenizer's vocabulary of %d", id, t.Name(), t.VocabSize())
		case t.bytes:
			text = append(text, byte(id))
		default:
			text = append(text, bpe.GPT2().Token(int(id))...)
		}
	}
	return text, nil
}
