package tokens

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

func TestBuiltinsAreRecognisedByTheirFiles(t *testing.T) {
	for _, want := range []*Tokenizer{GPT2(), Bytes()} {
		files := want.Files()
		// The sum of merges.txt in openai-community/gpt2.
		const published = "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"
		if sum := fmt.Sprintf("%x", sha256.Sum256(files[hftokenizer.MergesFile])); want == GPT2() && sum != published {
			t.Errorf("merges.txt differs from OpenAI's")
		}
		for _, name := range []string{hftokenizer.TokenizerFile, hftokenizer.ConfigFile, hftokenizer.VocabFile} {
			got, err := Parse(files, ModelKeys{})
			if err != nil {
				t.Fatal(err)
			}
			const text = "ÿ, it's\t 12 語<|endoftext|> "
			if got.Name() != want.Name() || got.EndOfText() != want.EndOfText() || !slices.Equal(got.Encode(text), want.Encode(text)) {
				t.Errorf("%s with its %s is %s, and gives %v", want.Name(), name, got.Name(), got.Encode(text))
			}
			delete(files, name)
		}
	}
}
