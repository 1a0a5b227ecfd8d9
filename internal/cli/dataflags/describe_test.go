package dataflags

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/tokenizer"
)

func open(t *testing.T, files map[string]string) *data.Corpus {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	corpus, err := data.Open(t.Context(), []string{"."}, data.Options{Tokenizer: tokenizer.Bytes()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { corpus.Close() })
	return corpus
}

func TestDescribe(t *testing.T) {
	read, skipped := Describe(open(t, map[string]string{
		"train-1.csv": "id,text\n1,a\n2,\n", "train-2.csv": "text\nb\n", "test-1.csv": "text\nc", "test-2.csv": "text\nc", "test-3.csv": "text\nc", "README.md": "r",
	}))
	if read != "2 CSV files of the train split, 2 records" ||
		skipped != "1 record with no text, README.md (a card or licence), test-1.csv (the test split), test-2.csv (the test split) and 1 more" {
		t.Errorf("read %q, skipped %q", read, skipped)
	}
}

func TestCheckTokens(t *testing.T) {
	for _, c := range []struct {
		count, vocab int
		refused      bool
	}{{100, 65, true}, {5000, 256, true}, {40_000, 32_000, true}, {10, 65, false}, {5000, 1000, false}, {60_000, 50_257, false}} {
		var raw []byte
		for i := range c.count {
			raw = binary.LittleEndian.AppendUint16(raw, uint16(i*7%c.vocab))
		}
		corpus := open(t, map[string]string{"ids.bin": string(raw)})
		if err := CheckTokens(corpus, tokenizer.GPT2()); (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "-tokenizer gpt2") {
			t.Errorf("%+v: %v", c, err)
		}
		if err := CheckTokens(corpus, tokenizer.Bytes()); err != nil {
			t.Errorf("%+v, for bytes: %v", c, err)
		}
	}
}
