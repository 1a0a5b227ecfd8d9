// Package bpe is GPT-2's byte-pair encoding. tiktoken-go supplies the vocabulary and merges
// ordinary words. This package splits text into words, so that it knows where a stream may be cut,
// and merges the words that tiktoken-go gets wrong: long ones, where it is quadratic, and invalid
// UTF-8, which it replaces.
package bpe

import (
	"sync"
	"unicode/utf8"

	"github.com/pkoukk/tiktoken-go"
	loader "github.com/pkoukk/tiktoken-go-loader"
)

const (
	// Size is the number of ids, end-of-text included.
	Size = 50257
	// EndOfText is the id that separates documents.
	EndOfText = Size - 1
	// Marker is how EndOfText is written.
	Marker = "<|endoftext|>"

	// longWord is the length in bytes from which a heap beats tiktoken-go's search.
	longWord = 48
)

// Vocabulary is GPT-2's tokens. It never changes and is safe for concurrent use.
type Vocabulary struct {
	ids    map[string]int
	tokens []string
	words  func() *tiktoken.Tiktoken
}

// GPT2 returns the vocabulary, reading the embedded copy on the first call.
func GPT2() *Vocabulary { return load() }

var load = sync.OnceValue(func() *Vocabulary {
	// tiktoken.GetEncoding would need the loader set for the whole program.
	ids := must(loader.NewOfflineLoader().LoadTiktokenBpe(tiktoken.MODEL_R50K_BASE + ".tiktoken"))
	v := &Vocabulary{ids: ids, tokens: make([]string, Size)}
	for token, id := range ids {
		v.tokens[id] = token
	}
	v.tokens[EndOfText] = Marker
	v.words = sync.OnceValue(func() *tiktoken.Tiktoken {
		const wholeText = `(?s).+` // it is given one word at a time
		return tiktoken.NewTiktoken(must(tiktoken.NewCoreBPE(ids, nil, wholeText)), nil, nil)
	})
	return v
})

// must is for steps whose only inputs are compiled into the program.
func must[T any](value T, err error) T {
	if err != nil {
		panic("bpe: the embedded vocabulary is broken: " + err.Error())
	}
	return value
}

// Token returns the bytes of an id below Size.
func (v *Vocabulary) Token(id int) string { return v.tokens[id] }

// Parts returns the two ids that are joined to make id, which is from 256 to EndOfText-1.
func (v *Vocabulary) Parts(id int) (left, right int) {
	parts := v.merge(nil, v.tokens[id], id)
	return int(parts[0]), int(parts[1])
}

// Append appends the ids of text, in which Marker has no special meaning.
func (v *Vocabulary) Append(ids []int32, text string) []int32 {
	for text != "" {
		word := text[:firstWord(text)]
		text = text[len(word):]
		if id, ok := v.ids[word]; ok {
			ids = append(ids, int32(id))
		} else if len(word) >= longWord || !utf8.ValidString(word) {
			ids = v.merge(ids, word, EndOfText)
		} else {
			for _, id := range v.words().EncodeOrdinary(word) {
				ids = append(ids, int32(id))
			}
		}
	}
	return ids
}
