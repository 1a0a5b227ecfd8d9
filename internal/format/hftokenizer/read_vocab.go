package hftokenizer

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/gradus-ml/gradus/internal/text/textio"
)

// The split patterns of well-known models, as their files write them.
const (
	GPT2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	Qwen2Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	Llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// EndOfText is the token that these classes use in every role that is not given another.
const EndOfText = "<|endoftext|>"

const (
	gpt2Class  = "GPT2Tokenizer"
	qwen2Class = "Qwen2Tokenizer"
)

// readVocabAndMerges reads the older files, which leave the rest to the tokenizer's class in transformers.
func readVocabAndMerges(b *builder, files Files) error {
	c := b.config
	switch c.class() {
	case gpt2Class:
		b.PreTokenizers = []Step{{Type: "ByteLevel", PrefixSpace: c.PrefixSpace, UseRegex: true}}
	case qwen2Class:
		b.Normalizers = []Step{{Type: "NFC"}}
		b.PreTokenizers = []Step{
			{Type: "Split", Pattern: Pattern{Regex: Qwen2Pattern}, Behavior: "Isolated"},
			{Type: "ByteLevel", PrefixSpace: c.PrefixSpace},
		}
	default:
		return damaged(VocabFile, Unsupported("the class %.40q without a %s", c.class(), TokenizerFile))
	}
	var vocab vocabList
	if err := files.parseLarge(VocabFile, &vocab); err != nil {
		return err
	}
	if err := b.setVocabulary(&vocab); err != nil {
		return damaged(VocabFile, err)
	}
	merges, err := readMerges(files[MergesFile])
	if err == nil {
		err = b.setMerges(merges)
	}
	if err != nil {
		return damaged(MergesFile, err)
	}
	if err := cmp.Or(b.addAll(c.added), b.addAll(c.named(b))); err != nil {
		return damaged(VocabFile, err)
	}
	// Unlike JSON, a list of lines does not show that it was cut short. Nearly every token should have its merge.
	if merged := len(b.ids) - len(letters) - len(b.Added); len(b.Merges) < merged*9/10 {
		return damaged(MergesFile, fmt.Errorf("it has %d merges, and %s needs about %d", len(b.Merges), VocabFile, merged))
	}
	if id := b.id(c.BOS.Content); c.AddBOS && id != None {
		b.Before = []int32{id}
	}
	if id := b.id(c.EOS.Content); c.AddEOS && id != None {
		b.After = []int32{id}
	}
	return nil
}

func readMerges(file []byte) (*mergeList, error) {
	text, err := textio.Decode(file)
	if err != nil {
		return nil, err
	}
	var merges mergeList
	for line := range bytes.Lines(text) {
		line = bytes.Trim(line, " \t\n")
		if len(line) == 0 || bytes.HasPrefix(line, []byte("#version")) {
			continue
		}
		merges.text = append(merges.text, line...)
		if err := merges.endLine(len(merges.text) - len(line)); err != nil {
			return nil, err
		}
	}
	return &merges, nil
}
