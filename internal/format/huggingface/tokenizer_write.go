package huggingface

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// The files that may describe a folder's tokenizer.
const (
	TokenizerFile       = "tokenizer.json"
	VocabFile           = "vocab.json"
	MergesFile          = "merges.txt"
	TokenizerConfigFile = "tokenizer_config.json"
)

// File is one file of a folder.
type File struct {
	Name string
	Data []byte
}

// TokenizerFiles returns the files with which transformers gives the same ids as t. context is the model's
// context length.
func TokenizerFiles(t *tokenizer.Tokenizer, context int) []File {
	names := tokenNames(t)
	merges := (*tokens.Tokenizer)(t).Vocabulary().Merges
	vocab := vocabJSON(names)
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true}
	return []File{
		{VocabFile, vocab},
		{MergesFile, []byte(strings.Join(append([]string{"#version: 0.2"}, merges...), "\n") + "\n")},
		{TokenizerFile, marshal(object{
			"version": "1.0",
			"added_tokens": []object{{
				"id": t.EndOfText(), "content": hftokenizer.EndOfText, "special": true,
				"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
			}},
			"normalizer": nil, "pre_tokenizer": byteLevel, "post_processor": byteLevel, "decoder": byteLevel,
			"model": object{"type": "BPE", "vocab": json.RawMessage(vocab), "merges": merges},
		})},
		{TokenizerConfigFile, marshal(object{
			"tokenizer_class": "GPT2Tokenizer", "model_max_length": context,
			"bos_token": hftokenizer.EndOfText, "eos_token": hftokenizer.EndOfText, "unk_token": hftokenizer.EndOfText,
			"add_prefix_space": false, "clean_up_tokenization_spaces": false,
		})},
	}
}

type object = map[string]any

// tokenNames returns each id's name in these files, where a printable character stands for each byte.
func tokenNames(t *tokenizer.Tokenizer) []string {
	var letters [256]rune
	spare := rune(256)
	for b := range letters {
		letters[b] = rune(b)
		if b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			letters[b] = spare
			spare++
		}
	}
	names := make([]string, t.VocabSize())
	var name []rune
	for id := range names {
		token, _ := t.Decode([]int32{int32(id)}) // the id is in the vocabulary
		name = name[:0]
		for _, b := range token {
			name = append(name, letters[b])
		}
		names[id] = string(name)
	}
	// Under its own name, the byte tokenizer's end-of-text would be matched by a ÿ in the text.
	names[t.EndOfText()] = hftokenizer.EndOfText
	return names
}

// vocabJSON lists the names in order of id, which a map would not.
func vocabJSON(names []string) []byte {
	out := []byte{'{'}
	for id, name := range names {
		out = append(out, marshal(name)...)
		out = append(strconv.AppendInt(append(out, ':'), int64(id), 10), ',')
	}
	out[len(out)-1] = '}'
	return out
}

func marshal(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("huggingface: %v", err)) // only strings, numbers and maps of them are given
	}
	return bytes.TrimSpace(out.Bytes())
}
