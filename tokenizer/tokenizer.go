// Package tokenizer turns text into token ids and back.
//
// [Load] reads a model's own tokenizer, which may be any byte-level BPE, and gives the ids of
// Hugging Face's tokenizers. Two are built in. [GPT2] is OpenAI's, whose ids equal those of tiktoken's
// r50k_base. [Bytes] gives each byte its own id, which suits small models that start from random weights.
//
// Special tokens, such as "<|endoftext|>", are not text. [Tokenizer.Encode] reads their spellings as
// their ids, and [Tokenizer.EncodeLiteral] reads them as ordinary characters.
//
// To tokenize files, use package data, which streams them and works in parallel.
package tokenizer

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// A Tokenizer is safe for concurrent use. Two give the same ids for a text if their names are the same.
type Tokenizer tokens.Tokenizer

func (t *Tokenizer) inner() *tokens.Tokenizer { return (*tokens.Tokenizer)(t) }

// GPT2 returns GPT-2's tokenizer: 50,257 ids, of which the last is end-of-text. The vocabulary is
// unpacked when text is first encoded or decoded.
func GPT2() *Tokenizer { return (*Tokenizer)(tokens.GPT2()) }

// Bytes returns the tokenizer whose 256 ids are the bytes of the text. End-of-text is 255, a byte
// that never occurs in UTF-8.
func Bytes() *Tokenizer { return (*Tokenizer)(tokens.Bytes()) }

// ByName returns the tokenizer called "gpt2" or "bytes".
func ByName(name string) (*Tokenizer, error) {
	for _, t := range []*Tokenizer{GPT2(), Bytes()} {
		if t.Name() == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("unknown tokenizer %q: choose gpt2 or bytes", name)
}

// Load reads a tokenizer.json, or a Hugging Face folder that has one, or has vocab.json and
// merges.txt. A tokenizer that is not a byte-level BPE is refused.
func Load(path string) (*Tokenizer, error) {
	t, err := tokens.Load(path)
	return (*Tokenizer)(t), err
}

// WithTokens returns a tokenizer that also has these tokens, as transformers' add_tokens gives: each is found
// in a text before that is split into words, so inside words too. New ones get the next ids, in order, and the
// others keep theirs. t is unchanged. Make room for them in a model with its GrowVocab.
func (t *Tokenizer) WithTokens(spellings ...string) (*Tokenizer, error) {
	grown, err := t.inner().WithTokens(spellings, false)
	return (*Tokenizer)(grown), err
}

// WithSpecialTokens is [Tokenizer.WithTokens] for markers that are not text, which [Tokenizer.EncodeLiteral] never gives.
func (t *Tokenizer) WithSpecialTokens(spellings ...string) (*Tokenizer, error) {
	grown, err := t.inner().WithTokens(spellings, true)
	return (*Tokenizer)(grown), err
}

// Name returns "gpt2" or "bytes", which [ByName] takes, for those two however they were loaded.
// Any other is named "bpe-" and a hash of all that decides its ids.
func (t *Tokenizer) Name() string { return t.inner().Name() }

// VocabSize returns the number of ids. They count from 0.
func (t *Tokenizer) VocabSize() int { return t.inner().VocabSize() }

// EndOfText returns the id that separates documents, or -1 if a loaded tokenizer has none.
func (t *Tokenizer) EndOfText() int32 { return t.inner().EndOfText() }

// EndIDs returns every id at which generation should stop.
func (t *Tokenizer) EndIDs() []int32 { return t.inner().EndIDs() }

// Encode returns the ids of text, reading each special token's spelling as its id. It adds none
// of its own. Bytes that are not UTF-8 are encoded as they are, never replaced.
func (t *Tokenizer) Encode(text string) []int32 { return t.inner().Encode(text) }

// EncodeLiteral is [Tokenizer.Encode] with special tokens' spellings read as ordinary characters.
func (t *Tokenizer) EncodeLiteral(text string) []int32 { return t.inner().EncodeLiteral(text) }

// EncodePrompt is [Tokenizer.Encode] with the ids that the model expects around a text, such as
// Llama 3's beginning-of-text. It equals tokenizer(text) in transformers.
func (t *Tokenizer) EncodePrompt(text string) []int32 { return t.inner().EncodePrompt(text) }

// Decode returns the bytes that ids stand for, or an error if one is outside the vocabulary.
// A character may span several ids, so part of a sequence need not be valid UTF-8. A special token
// gives its spelling, but the end-of-text of [Bytes] gives the byte 255.
func (t *Tokenizer) Decode(ids []int32) ([]byte, error) { return t.inner().Decode(ids) }
