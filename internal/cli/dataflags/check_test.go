package dataflags

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

func TestCheckTokensKnowsOtherTokenizersFiles(t *testing.T) {
	parse := func(files hftokenizer.Files) *tokenizer.Tokenizer {
		parsed, err := tokens.Parse(files, tokens.ModelKeys{})
		if err != nil {
			t.Fatal(err)
		}
		return (*tokenizer.Tokenizer)(parsed)
	}
	files := tokens.GPT2().Files()
	files["added_tokens.json"] = []byte(`{"[PAD]":50257}`)
	padded, large := parse(files), parse(hftokenizer.Files{"vocab.json": []byte(`{"a":150000}`), "merges.txt": nil})
	for i, c := range []struct {
		model    *tokenizer.Tokenizer
		recorded string
		ids      []int32
		refusal  string
	}{
		{padded, "", []int32{50256, 1}, ""},
		{padded, "gpt2", []int32{50256, 1}, ""},
		{large, "gpt2", []int32{1}, "made with the gpt2 tokenizer"},
		{large, "", []int32{50256, 1}, "GPT-2's end-of-text"},
		{large, "", []int32{128000, 1}, "Llama 3's"},
		{large, "", slices.Repeat([]int32{50000}, 20000), "no id above 50000"},
		{large, "", slices.Repeat([]int32{90000}, 20000), ""},
		{large, large.Name(), slices.Repeat([]int32{5}, 20000), ""},
	} {
		file := tokenfile.Append(tokenfile.Header(int64(len(c.ids)), 4, c.recorded), c.ids, 4)
		corpus, err := data.Open(t.Context(), []string{"-"}, data.Options{Stdin: bytes.NewReader(file)})
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckTokens(corpus, c.model); (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}
