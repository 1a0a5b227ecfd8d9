package modelfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// A ggufCase is a tokenizer with the letters a and b, their merge, and the added tokens 3 to 8.
type ggufCase struct {
	top, model, lastAdded string // keys that replace the usual, as JSON
	config, generation    string
}

var ggufAdded = []string{"<|endoftext|>", "<turn>", "<x>", "<y>", "<z>", "two words"}

func (c ggufCase) metadata(t *testing.T) (gguf.Metadata, error) {
	t.Helper()
	object := func(usual, changes string) map[string]any {
		var keys, more map[string]any
		check(t, json.Unmarshal([]byte("{"+usual+"}"), &keys))
		check(t, json.Unmarshal([]byte("{"+changes+"}"), &more))
		maps.Copy(keys, more)
		return keys
	}
	var added []any
	for i, content := range ggufAdded {
		usual := fmt.Sprintf(`"id": %d, "content": %q, "special": %t, "normalized": false`, 3+i, content, content[0] == '<')
		if i < len(ggufAdded)-1 {
			added = append(added, object(usual, ""))
		} else {
			added = append(added, object(usual, c.lastAdded))
		}
	}
	top := object(`"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}, "decoder": {"type": "ByteLevel"}`, c.top)
	top["added_tokens"], top["model"] = added, object(`"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]`, c.model)
	text, err := json.Marshal(top)
	check(t, err)
	parsed, err := tokens.Parse(hftokenizer.Files{
		hftokenizer.TokenizerFile: text, hftokenizer.ConfigFile: []byte("{" + c.config + "}"), hftokenizer.GenerationFile: []byte("{" + c.generation + "}"),
	}, tokens.ModelKeys{})
	check(t, err)
	return ggufTokenizer((*tokenizer.Tokenizer)(parsed), 11)
}

func splitBy(pattern string) string {
	return fmt.Sprintf(`"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": %q}, "behavior": "Isolated"},
		{"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}`, pattern)
}

func addsBefore(ids string) string {
	return `"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
		"special_tokens": {"s": {"id": "s", "ids": ` + ids + `}}}`
}

func TestGGUFTokenizerOfAChatModel(t *testing.T) {
	metadata, err := ggufCase{
		top:        addsBefore("[6]"),
		config:     `"eos_token": "<turn>", "pad_token": "<z>", "chat_template": "{{ messages }}"`,
		generation: `"eos_token_id": [3, 5, 4]`,
	}.metadata(t)
	check(t, err)
	expectPairs(t, metadata,
		gguf.Strings("tokenizer.ggml.tokens", slices.Concat([]string{"a", "b", "ab"}, ggufAdded, []string{"[PAD9]", "[PAD10]"})),
		gguf.Int32s("tokenizer.ggml.token_type", []int32{1, 1, 1, 3, 3, 3, 3, 3, 4, 5, 5}),
		gguf.Strings("tokenizer.ggml.merges", []string{"a b"}),
		gguf.Bool("tokenizer.ggml.add_bos_token", true), gguf.Uint32("tokenizer.ggml.bos_token_id", 6),
		gguf.Uint32("tokenizer.ggml.eos_token_id", 4), gguf.Uint32("tokenizer.ggml.eot_token_id", 5),
		gguf.Int32s("tokenizer.ggml.eos_token_ids", []int32{4, 3, 5}), gguf.Uint32("tokenizer.ggml.padding_token_id", 7),
		gguf.String("tokenizer.chat_template", "{{ messages }}"),
	)
}

func TestGGUFNamesTheSplitRule(t *testing.T) {
	for name, c := range map[string]ggufCase{
		"gpt-2":     {},
		"qwen2":     {top: splitBy(hftokenizer.Qwen2Pattern) + `, "normalizer": {"type": "NFC"}`},
		"dbrx":      {top: splitBy(hftokenizer.Llama3Pattern)},
		"llama-bpe": {top: splitBy(hftokenizer.Llama3Pattern), model: `"ignore_merges": true`},
		"smollm": {top: `"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
			{"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]}`},
	} {
		metadata, err := c.metadata(t)
		check(t, err)
		expectPairs(t, metadata, gguf.String("tokenizer.ggml.pre", name),
			gguf.Bool("tokenizer.ggml.add_bos_token", false), gguf.Uint32("tokenizer.ggml.bos_token_id", 3))
	}
}

func TestGGUFRefusesWhatLlamaCppWouldTokenizeOtherwise(t *testing.T) {
	for phrase, c := range map[string]ggufCase{
		"pre_tokenizer":        {top: splitBy(`\w+|\W+`)},
		"add_prefix_space":     {top: `"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}`},
		"Lowercase normalizer": {top: `"normalizer": {"type": "Lowercase"}`},
		"post_processor":       {top: addsBefore("[5, 6]")},
		"ignore_merges":        {model: `"ignore_merges": true`},
		"unk_token":            {model: `"unk_token": "b"`},
		"lstrip":               {lastAdded: `"lstrip": true`},
		"NUL":                  {lastAdded: `"content": "a\u0000"`},
		`spelled "[PAD9]"`:     {lastAdded: `"content": "[PAD9]"`},
		"eos_token_id":         {generation: `"eos_token_id": [4, 5, 6, 7]`},
	} {
		_, err := c.metadata(t)
		expectError(t, err, "llama.cpp cannot", phrase)
	}
}
