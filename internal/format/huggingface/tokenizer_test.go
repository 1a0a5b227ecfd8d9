package huggingface

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradus-ml/gradus/tokenizer"
)

func folderOf(t *tokenizer.Tokenizer) fstest.MapFS {
	folder := fstest.MapFS{}
	for _, file := range TokenizerFiles(t, 64) {
		folder[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	return folder
}

func TestOurFilesAreRecognised(t *testing.T) {
	for _, want := range []*tokenizer.Tokenizer{tokenizer.GPT2(), tokenizer.Bytes()} {
		folder := folderOf(want)
		// The sum of merges.txt in openai-community/gpt2.
		const published = "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"
		if sum := fmt.Sprintf("%x", sha256.Sum256(folder[MergesFile].Data)); want.Name() == "gpt2" && sum != published {
			t.Errorf("merges.txt differs from OpenAI's")
		}
		for _, name := range []string{TokenizerFile, VocabFile} {
			if got, err := RecogniseTokenizer(folder); err != nil || got.Name() != want.Name() {
				t.Errorf("%s by its %s: %v, %v", want.Name(), name, got, err)
			}
			delete(folder, name)
		}
		if got, err := RecogniseTokenizer(folder); got != nil || err != nil {
			t.Errorf("no tokenizer: %v, %v", got, err)
		}
	}
}

func TestOthersAreRefused(t *testing.T) {
	for _, c := range []struct {
		old, new, phrase string
		foreign          bool
	}{
		{`"a":97,"b":98`, `"a":98,"b":97`, "id 97", true},
		{`"a":97,`, ``, "255 tokens", true},
		{`"merges":[]`, `"merges":[["a","b"]]`, "1 merges", true},
		{`"normalizer":null`, `"normalizer":{"type":"NFC"}`, "splits", true},
		{`"add_prefix_space":false`, `"add_prefix_space":true`, "splits", true},
		{`"content":"<|endoftext|>"`, `"content":"[PAD]"`, "[PAD]", true},
		{`"a":97`, `"a":` + strings.Repeat("9", 5000), "not a table of ids", false},
		{`{"added_tokens"`, `<html>`, "not a tokenizer", false},
	} {
		folder := folderOf(tokenizer.Bytes())
		folder[TokenizerFile].Data = bytes.ReplaceAll(folder[TokenizerFile].Data, []byte(c.old), []byte(c.new))
		_, err := RecogniseTokenizer(folder)
		if err == nil || errors.Is(err, ErrForeignTokenizer) != c.foreign || !strings.Contains(err.Error(), c.phrase) || len(err.Error()) > 400 {
			t.Errorf("%s for %s: %v", c.new, c.old, err)
		}
	}
}

func FuzzRecognise(f *testing.F) {
	sound := folderOf(tokenizer.Bytes())
	f.Add(sound[TokenizerFile].Data)
	f.Add(sound[VocabFile].Data)
	f.Add([]byte(`{"pre_tokenizer":{"type":"ByteLevel"},"added_tokens":[],"model":{"vocab":{"a":0},"merges":[null,[],["a"],"a b"]}}`))
	f.Add([]byte("#version: 0.2\r\na b\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, folder := range []fstest.MapFS{
			{TokenizerFile: {Data: text}}, {VocabFile: {Data: text}, MergesFile: {}}, {VocabFile: sound[VocabFile], MergesFile: {Data: text}},
		} {
			got, err := RecogniseTokenizer(folder)
			if message := fmt.Sprint(err); (got == nil) == (err == nil) || len(message) > 1000 || strings.Contains(message, "\n") {
				t.Errorf("got %v, %q", got, message)
			}
		}
	})
}
