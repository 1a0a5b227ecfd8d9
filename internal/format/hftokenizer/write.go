package hftokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// GPT2Files returns the files of a tokenizer that splits text as GPT-2's does, and whose last token is [EndOfText].
func GPT2Files(tokens []string, merges []Merge) Files {
	lines := make([]string, len(merges))
	for i, m := range merges {
		lines[i] = tokens[m.Left] + " " + tokens[m.Right]
	}
	vocab := vocabJSON(tokens)
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true}
	return Files{
		VocabFile:  vocab,
		MergesFile: []byte(strings.Join(append([]string{"#version: 0.2"}, lines...), "\n") + "\n"),
		TokenizerFile: marshal(object{
			"version":      "1.0",
			"added_tokens": []Added{{ID: int32(len(tokens) - 1), Content: EndOfText, Special: true}},
			"normalizer":   nil, "pre_tokenizer": byteLevel, "post_processor": byteLevel, "decoder": byteLevel,
			"model": object{"type": "BPE", "vocab": json.RawMessage(vocab), "merges": lines},
		}),
		ConfigFile: marshal(object{
			"tokenizer_class": gpt2Class, "bos_token": EndOfText, "eos_token": EndOfText, "unk_token": EndOfText,
			"add_prefix_space": false, "clean_up_tokenization_spaces": false,
		}),
	}
}

type object = map[string]any

// vocabJSON lists the tokens in order of id, which a map would not.
func vocabJSON(tokens []string) []byte {
	out := []byte{'{'}
	for id, name := range tokens {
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
		panic(fmt.Sprintf("hftokenizer: %v", err)) // only strings, numbers and maps of them are given
	}
	return bytes.TrimSpace(out.Bytes())
}
