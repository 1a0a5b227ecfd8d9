package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// ggufTokenizer describes t to llama.cpp, for a model with that many ids.
func ggufTokenizer(public *tokenizer.Tokenizer, size int) (gguf.Metadata, error) {
	t := (*tokens.Tokenizer)(public)
	if t.VocabSize() > size {
		return nil, fmt.Errorf("the %s tokenizer has %d tokens, and the model only %d", t.Name(), t.VocabSize(), size)
	}
	v := t.Vocabulary()
	split, splitErr := ggufSplit(v)
	list, listErr := ggufTokens(t, v, size)
	special, specialErr := ggufSpecialIDs(t, v)
	if err := cmp.Or(splitErr, listErr, specialErr); err != nil {
		return nil, fmt.Errorf("llama.cpp cannot reproduce a tokenizer %w; only a Hugging Face folder can describe it", err)
	}
	if len(v.Merges) == 0 {
		// llama.cpp wants one. This never applies, since UTF-8 has no byte 254.
		v.Merges = []string{hftokenizer.Spell("\xfe") + " " + hftokenizer.Spell("\xfe")}
	}
	metadata := gguf.Metadata{
		gguf.String("tokenizer.ggml.model", "gpt2"), // its name for any byte-level BPE
		gguf.String("tokenizer.ggml.pre", split),
		gguf.Strings("tokenizer.ggml.merges", v.Merges),
	}
	if template := t.ChatTemplate(); template != "" {
		metadata = append(metadata, gguf.String("tokenizer.chat_template", template))
	}
	return slices.Concat(metadata, list, special), nil
}

// ggufSplit returns llama.cpp's name for all that comes before merging. It never normalizes, and
// NFC is let pass because it leaves nearly all text as it is.
func ggufSplit(v tokens.Vocabulary) (string, error) {
	for _, normalizer := range v.Normalizers {
		if normalizer != "NFC" {
			return "", fmt.Errorf("with a %s normalizer", normalizer)
		}
	}
	name, known := map[tokens.SplitRule]string{
		tokens.SplitGPT2: "gpt-2", tokens.SplitDigitsGPT2: "smollm", tokens.SplitQwen2: "qwen2", tokens.SplitLlama3: "dbrx",
	}[v.Split]
	switch {
	case v.PrefixSpace:
		return "", errors.New("that adds a prefix space (add_prefix_space)")
	case !known:
		return "", errors.New("whose split rule (pre_tokenizer) is not that of GPT-2, SmolLM2, Llama 3 or Qwen")
	case v.IgnoreMerges && v.Split == tokens.SplitLlama3:
		return "llama-bpe", nil
	case v.IgnoreMerges:
		return "", errors.New("with ignore_merges, unless its split rule is Llama 3's")
	}
	return name, nil
}

// ggufTokens lists a token for each of the model's ids, since llama.cpp takes its size from the list.
func ggufTokens(t *tokens.Tokenizer, v tokens.Vocabulary, size int) (gguf.Metadata, error) {
	types := map[tokens.Kind]int32{tokens.Normal: 1, tokens.Special: 3, tokens.Added: 4, tokens.Unused: 5}
	spellings, kinds, seen := make([]string, size), make([]int32, size), make(map[string]bool, size)
	for id := range size {
		token := tokens.Token{Spelling: fmt.Sprintf("[PAD%d]", id), Kind: tokens.Unused}
		if id < len(v.Tokens) && v.Tokens[id].Kind != tokens.Unused {
			token = v.Tokens[id]
		}
		switch {
		case token.Flagged:
			return nil, fmt.Errorf("whose token %.40q has lstrip, rstrip or single_word", token.Spelling)
		case strings.Contains(token.Spelling, "\x00"):
			return nil, fmt.Errorf("whose token %.40q has a NUL in it", token.Spelling)
		case seen[token.Spelling]:
			return nil, fmt.Errorf("in which two ids are spelled %.40q", token.Spelling)
		}
		spellings[id], kinds[id], seen[token.Spelling] = token.Spelling, types[token.Kind], true
	}
	for b := range byte(0xf5) { // No later byte is in UTF-8.
		if text := string([]byte{b}); !seen[hftokenizer.Spell(text)] && len(t.EncodeLiteral(text)) > 0 {
			return nil, fmt.Errorf("that has no token for the byte %d, and gives its unk_token", b)
		}
	}
	return gguf.Metadata{gguf.Strings("tokenizer.ggml.tokens", spellings), gguf.Int32s("tokenizer.ggml.token_type", kinds)}, nil
}

// ggufSpecialIDs always names a BOS and an EOS, or llama.cpp would take id 11 for each.
func ggufSpecialIDs(t *tokens.Tokenizer, v tokens.Vocabulary) (gguf.Metadata, error) {
	// The tokenizer's own EOS is first: in a chat model it ends a turn.
	var ends []int32
	for _, id := range append([]int32{v.EOS}, t.EndIDs()...) {
		if id >= 0 && int(id) < len(v.Tokens) && !slices.Contains(ends, id) {
			ends = append(ends, id)
		}
	}
	if len(ends) == 0 {
		return nil, errors.New("that has no eos_token")
	}
	var added []int32
	if v.AddBOS {
		added = append(added, v.BOS)
	} else if v.BOS == tokens.None {
		v.BOS = ends[0]
	}
	if v.AddEOS {
		added = append(added, ends[0])
	}
	if !slices.Equal(t.EncodePrompt(""), added) {
		return nil, errors.New("that adds to a prompt more than a BOS and its EOS (post_processor)")
	}
	metadata := gguf.Metadata{
		gguf.Bool("tokenizer.ggml.add_bos_token", v.AddBOS),
		gguf.Bool("tokenizer.ggml.add_eos_token", v.AddEOS),
		gguf.Int32s("tokenizer.ggml.eos_token_ids", ends), // for Ollama
	}
	name := func(role string, id int32) {
		if id != tokens.None {
			metadata = append(metadata, gguf.Uint32("tokenizer.ggml."+role+"_token_id", int(id)))
		}
	}
	name("bos", v.BOS)
	name("eos", ends[0])
	name("padding", v.Pad)
	name("unknown", v.Unknown)

	// llama.cpp stops at some tokens by their spelling, and has two keys for any others.
	stopsAt := []string{"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>"}
	others := slices.DeleteFunc(slices.Clone(ends[1:]), func(id int32) bool { return slices.Contains(stopsAt, v.Tokens[id].Spelling) })
	roles := []string{"eot", "eom"}
	if len(others) > len(roles) {
		return nil, fmt.Errorf("with %d tokens that end generation (eos_token_id)", len(ends))
	}
	for i, id := range others {
		name(roles[i], id)
	}
	return metadata, nil
}
