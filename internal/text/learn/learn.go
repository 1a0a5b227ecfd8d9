// Package learn learns a byte-level BPE tokenizer from text, in bounded memory.
package learn

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// The limits on a vocabulary's size.
const (
	MinSize = 257     // each byte, and end-of-text
	MaxSize = 1 << 19 // twice the largest in use
)

// A TooLittleError says that every word was one token before the vocabulary was full.
type TooLittleError struct{ Most int }

func (e *TooLittleError) Error() string {
	return fmt.Sprintf("the text is enough for only %d tokens", e.Most)
}

// Blank returns the tokenizer that has learned nothing. It splits text as the learned ones do.
func Blank() *tokens.Tokenizer {
	t, err := tokens.Parse(hftokenizer.QwenSplitFiles(spell(alphabet()), nil), tokens.ModelKeys{})
	if err != nil {
		panic(err) // its files never vary
	}
	return t
}

// Files returns a tokenizer of size tokens for the words, of which end-of-text is the last. It uses up the words.
func Files(ctx context.Context, words *Words, size int) (hftokenizer.Files, error) {
	m := newMerger(words.list)
	words.list, words.index = nil, nil
	vocabulary := alphabet()
	var merges []hftokenizer.Merge
	for len(vocabulary)+1 < size {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		left, right, ok := m.mergeBest()
		if !ok {
			return nil, &TooLittleError{len(vocabulary) + 1}
		}
		merges = append(merges, hftokenizer.Merge{Left: left, Right: right, Result: int32(len(vocabulary))})
		vocabulary = append(vocabulary, vocabulary[left]+vocabulary[right])
	}
	files := hftokenizer.QwenSplitFiles(spell(vocabulary), merges)
	if len(files[hftokenizer.TokenizerFile]) > hftokenizer.MaxSize {
		return nil, fmt.Errorf("%d tokens of this text are too long for a tokenizer.json of %d MiB; ask for fewer", size, hftokenizer.MaxSize>>20)
	}
	return files, nil
}

// alphabet returns the bytes in the order of their spellings, as Hugging Face's trainer does, so that ties fall alike.
func alphabet() []string {
	var bytes []string
	for letter := rune(0); len(bytes) < 256; letter++ {
		if b, ok := hftokenizer.AppendUnspelled(nil, string(letter)); ok {
			bytes = append(bytes, string(b))
		}
	}
	return bytes
}

func spell(vocabulary []string) []string {
	spelled := make([]string, 0, len(vocabulary)+1)
	for _, token := range vocabulary {
		spelled = append(spelled, hftokenizer.Spell(token))
	}
	return append(spelled, hftokenizer.EndOfText)
}
