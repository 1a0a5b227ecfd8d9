package huggingface

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/bpe"
	"github.com/gradus-ml/gradus/tokenizer"
)

// maxTokenizerSize is four times GPT-2's largest file, as transformers indents it.
const maxTokenizerSize = 16 << 20

// ErrForeignTokenizer is wrapped by the error for a sound tokenizer that is not one of ours.
var ErrForeignTokenizer = errors.New("neither GPT-2's tokenizer nor the byte tokenizer")

// description is the part of tokenizer.json that decides the ids.
type description struct {
	Added []struct {
		Content string
	} `json:"added_tokens"`
	Normalizer   *struct{}
	PreTokenizer struct {
		Type        string
		PrefixSpace bool  `json:"add_prefix_space"`
		UseRegex    *bool `json:"use_regex"`
	} `json:"pre_tokenizer"`
	Model struct {
		Type   string
		Vocab  json.RawMessage // a list in models other than BPE
		Merges []merge
	}
}

// A merge is two names with a space between. Newer files write a list of the two.
type merge string

func (m *merge) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, (*string)(m))
	}
	var pair [2]string
	err := json.Unmarshal(text, &pair)
	*m = merge(pair[0] + " " + pair[1])
	return err
}

// RecogniseTokenizer returns the tokenizer that a folder's files describe: TokenizerFile or, without it,
// VocabFile and MergesFile. It returns nil and no error if the folder has no tokenizer.
func RecogniseTokenizer(folder fs.FS) (*tokenizer.Tokenizer, error) {
	name, read := TokenizerFile, readTokenizer
	if _, err := fs.Stat(folder, name); errors.Is(err, fs.ErrNotExist) {
		name, read = VocabFile, readVocab
	}
	text, err := readTokenizerFile(folder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var t *tokenizer.Tokenizer
	if err == nil {
		t, err = read(folder, text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

func readTokenizer(_ fs.FS, text []byte) (*tokenizer.Tokenizer, error) {
	var d description
	if err := json.Unmarshal(text, &d); err != nil {
		return nil, fmt.Errorf("not a tokenizer's description (%.200s); get the file again", err.Error())
	}
	pre := d.PreTokenizer
	if d.Normalizer != nil || pre.Type != "ByteLevel" || pre.PrefixSpace || (pre.UseRegex != nil && !*pre.UseRegex) ||
		(d.Model.Type != "" && d.Model.Type != "BPE") {
		return nil, fmt.Errorf("%w: it splits text in another way", ErrForeignTokenizer)
	}
	for _, added := range d.Added {
		if added.Content != hftokenizer.EndOfText {
			return nil, fmt.Errorf("%w: it adds the token %.40q", ErrForeignTokenizer, added.Content)
		}
	}
	return match(d.Model.Vocab, d.Model.Merges)
}

func readVocab(folder fs.FS, vocab []byte) (*tokenizer.Tokenizer, error) {
	text, err := readTokenizerFile(folder, MergesFile)
	if err != nil {
		return nil, fmt.Errorf("it needs %s beside it: %w", MergesFile, err)
	}
	var merges []merge
	for line := range strings.Lines(string(text)) {
		line = strings.TrimRight(line, "\r\n")
		if line != "" && !strings.HasPrefix(line, "#version") {
			merges = append(merges, merge(line))
		}
	}
	return match(vocab, merges)
}

func match(vocabText []byte, merges []merge) (*tokenizer.Tokenizer, error) {
	var vocab map[string]int
	if err := json.Unmarshal(vocabText, &vocab); err != nil {
		return nil, fmt.Errorf("the vocabulary is not a table of ids (%.200s); get the file again", err.Error())
	}
	t, wantMerges := tokenizer.Bytes(), 0
	if len(vocab) == bpe.GPT2Size {
		t, wantMerges = tokenizer.GPT2(), bpe.GPT2Size-257
	}
	if len(vocab) != t.VocabSize() || len(merges) != wantMerges {
		return nil, fmt.Errorf("%w: it has %d tokens and %d merges", ErrForeignTokenizer, len(vocab), len(merges))
	}
	names := tokenNames(t)
	for id, name := range names {
		if got, ok := vocab[name]; !ok || got != id {
			return nil, fmt.Errorf("%w: id %d is another token", ErrForeignTokenizer, id)
		}
	}
	for i, m := range merges {
		if left, right, _ := strings.Cut(string(m), " "); left+right != names[256+i] {
			return nil, fmt.Errorf("%w: merge %d is another", ErrForeignTokenizer, i+1)
		}
	}
	return t, nil
}

func readTokenizerFile(folder fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(folder, name); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is a folder, pipe or device") // opening a pipe would wait for ever
	}
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxTokenizerSize+1))
	if len(text) > maxTokenizerSize {
		return nil, fmt.Errorf("%w: the file is larger than %d MiB", ErrForeignTokenizer, maxTokenizerSize>>20)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}
