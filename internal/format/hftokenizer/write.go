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
	return Files{
		VocabFile:     vocab,
		MergesFile:    []byte(strings.Join(append([]string{"#version: 0.2"}, lines...), "\n") + "\n"),
		TokenizerFile: marshalTokenizer(vocab, len(tokens), lines, byteLevelStep(true)),
		ConfigFile: marshal(object{
			"tokenizer_class": gpt2Class, "bos_token": EndOfText, "eos_token": EndOfText, "unk_token": EndOfText,
			"add_prefix_space": false, "clean_up_tokenization_spaces": false,
		}),
	}
}

// QwenSplitFiles is [GPT2Files] with Qwen's split rule. Its class is the plain one, since Qwen's would add a normalizer.
func QwenSplitFiles(tokens []string, merges []Merge) Files {
	pairs := make([][2]string, len(merges)) // not lines: tokenizers drops one that starts with #version, a word under this rule
	for i, m := range merges {
		pairs[i] = [2]string{tokens[m.Left], tokens[m.Right]}
	}
	split := object{"type": "Split", "pattern": object{"Regex": Qwen2Pattern}, "behavior": "Isolated", "invert": false}
	steps := object{"type": "Sequence", "pretokenizers": []object{split, byteLevelStep(false)}}
	return Files{
		TokenizerFile: marshalTokenizer(vocabJSON(tokens), len(tokens), pairs, steps),
		ConfigFile: marshal(object{
			"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": EndOfText, "eos_token": EndOfText, "clean_up_tokenization_spaces": false,
		}),
	}
}

func marshalTokenizer(vocab []byte, size int, merges any, preTokenizer object) []byte {
	return marshal(object{
		"version":      "1.0",
		"added_tokens": []Added{{ID: int32(size - 1), Content: EndOfText, Special: true}},
		"normalizer":   nil, "pre_tokenizer": preTokenizer, "post_processor": byteLevelStep(true), "decoder": byteLevelStep(true),
		"model": object{"type": "BPE", "vocab": json.RawMessage(vocab), "merges": merges},
	})
}

func byteLevelStep(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": useRegex}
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
