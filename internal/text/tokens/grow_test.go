package tokens

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
)

func TestAddedTokensComeLastAndChangeNothingElse(t *testing.T) {
	all := []*Tokenizer{Bytes()}
	for _, c := range fixtures().Cases {
		if c.Parts == nil {
			all = append(all, c.Tokenizer)
		}
	}
	proptest.Check(t, func(t *rapid.T) {
		old, special := rapid.SampledFrom(all).Draw(t, "tokenizer"), rapid.Bool().Draw(t, "special")
		added := rapid.SliceOfNDistinct(rapid.StringMatching(`☃[a-c"\\ 猫<]{0,4}☃`), 1, 4, rapid.ID).Draw(t, "tokens")
		size := old.VocabSize()
		grown := must(must(old.WithTokens(added[:1], special)).WithTokens(added, special))
		if grown.VocabSize() != size+len(added) || old.VocabSize() != size || old != Bytes() && !grown.Reads(old.Name()) {
			t.Fatalf("%s of %d became %s of %d", old.Name(), size, grown.Name(), grown.VocabSize())
		}
		for i, token := range added {
			id := []int32{int32(size + i)}
			if !slices.Equal(grown.Encode(token), id) || string(must(grown.Decode(id))) != token || slices.Equal(grown.EncodeLiteral(token), id) == special {
				t.Fatalf("%q is %v, or %v as text", token, grown.Encode(token), grown.EncodeLiteral(token))
			}
		}
		text := strings.ToValidUTF8(awkward().Draw(t, "text"), "")
		if !slices.Equal(grown.EncodePrompt(text), old.EncodePrompt(text)) || grown.EndOfText() != old.EndOfText() ||
			!slices.Equal(grown.EndIDs(), old.EndIDs()) || grown.ChatTemplate() != old.ChatTemplate() {
			t.Fatalf("the ids of %q, or the settings, have changed", text)
		}
	})
}

func TestAddingTokensThatCannotBeNew(t *testing.T) {
	old := must(Parse(folder("qwen"), ModelKeys{}))
	if same := must(old.WithTokens([]string{hftokenizer.EndOfText}, false)); same.Name() != old.Name() {
		t.Error("a token that it had changed it")
	}
	if known := must(old.WithTokens([]string{"a"}, false)); known.VocabSize() != old.VocabSize() || !slices.Equal(known.Encode("a"), old.Encode("a")) {
		t.Error("a token of the vocabulary got another id")
	}
	for token, cause := range map[string]string{"": "not empty", "\xff": "UTF-8", "é": `spells "\xe9" so`, strings.Repeat("a", 1025): "1024 bytes"} {
		if _, err := old.WithTokens([]string{token}, false); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.9q: got %v, want %q", token, err, cause)
		}
	}
}

func TestAddingTokensKeepsTheSettings(t *testing.T) {
	files := folder("smollm")
	files[hftokenizer.ConfigFile] = []byte("\ufeff" + `{"model_max_length": Infinity, "mine": [1], "added_tokens_decoder": {}}`)
	grown := must(must(Parse(files, ModelKeys{EOS: []int32{7}})).WithTokens([]string{"<new>"}, true))
	config := grown.Files()[hftokenizer.ConfigFile]
	if bytes.Contains(config, []byte("[]")) || !bytes.Contains(config, []byte(`"mine":[1]`)) || !bytes.Contains(config, []byte("<new>")) || grown.EndIDs()[0] != 7 {
		t.Errorf("the ends are %v, and the settings %s", grown.EndIDs(), config)
	}
}
