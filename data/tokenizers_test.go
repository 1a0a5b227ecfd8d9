package data

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/tokenizer"
)

const fixtures = "../internal/text/tokens/testdata/"

func load(t *testing.T, path string) *tokenizer.Tokenizer {
	t.Helper()
	tok, err := tokenizer.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

// wideTokenizer gives "a" the id 70000.
func wideTokenizer(t *testing.T) *tokenizer.Tokenizer {
	path := filepath.Join(t.TempDir(), "wide.json")
	err := os.WriteFile(path, []byte(`{"added_tokens":[{"content":"</s>","special":true}],"pre_tokenizer":{"type":"ByteLevel"},
		"model":{"vocab":{"</s>":0,"b":1,"a":70000},"merges":[]}}`), 0o644)
	if err != nil {
		t.Fatal(err)
	}
	return load(t, path)
}

func tokenFile(t *testing.T, c *Corpus) string {
	t.Helper()
	var file bytes.Buffer
	if err := c.WriteTokens(t.Context(), &file); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestDocumentsOpenAsTheirModelExpects(t *testing.T) {
	llama, qwen := load(t, fixtures+"llama3"), load(t, fixtures+"qwen")
	inFolder(t, files{"plain.csv": "text\na\n7\n", "marked.csv": "text\n<s>a</s>\n</s><s>b</s>\n</s>c\n", "qwen.csv": "text\na<|endoftext|>\nb<|im_end|>\n"})
	for _, c := range []struct {
		options    Options
		name, want string
	}{
		{Options{Tokenizer: llama}, "plain.csv", "<s>a</s><s>7"},
		{Options{Tokenizer: llama}, "marked.csv", "<s>a</s><s>b</s><s>c"},
		{Options{Tokenizer: llama, NoSeparators: true}, "plain.csv", "a7"},
		{Options{Tokenizer: qwen}, "qwen.csv", "<|endoftext|>a<|endoftext|>b<|im_end|>"},
	} {
		if got := all(t, open(t, c.options, c.name)); !slices.Equal(got, c.options.Tokenizer.Encode(c.want)) {
			text, _ := c.options.Tokenizer.Decode(got)
			t.Errorf("%s: got %q, want %q", c.name, text, c.want)
		}
	}
}

func TestTokenFilesRecordTheirTokenizer(t *testing.T) {
	wide := wideTokenizer(t)
	inFolder(t, files{"text/a.txt": "ab"})
	write := func(name string, options Options, inputs ...string) string {
		file := tokenFile(t, open(t, options, inputs...))
		if err := os.WriteFile(name, []byte(file), 0o644); err != nil {
			t.Fatal(err)
		}
		return file
	}
	recording := func(name string, words ...int32) string {
		start := littleEndian(words) + "grad\x01\x00\x00\x00" + name
		return start + strings.Repeat("\x00", 1024-len(start))
	}
	if got := write("wide.bin", Options{Tokenizer: wide}, "text"); got != recording(wide.Name(), 20240801, 7, 3)+littleEndian([]int32{0, 70000, 1}) {
		t.Errorf("got %q", got)
	}
	if got := write("bytes.bin", Options{Tokenizer: tokenizer.Bytes()}, "text"); got != recording("bytes", 20240520, 1, 3)+"\xff\x00a\x00b\x00" {
		t.Errorf("got %q", got)
	}
	if write("copy.bin", Options{}, "wide.bin") != write("text/a.bin", Options{Tokenizer: wide}, "wide.bin") {
		t.Error("a copy lost its tokenizer")
	}
	if c := open(t, Options{Tokenizer: wide, Warn: func(string) {}}, "text"); c.Len() != 3 || len(c.Skipped()) != 1 {
		t.Errorf("a text beside its tokens gave %d, and skipped %v", c.Len(), c.Skipped())
	}

	for _, c := range []struct {
		tokenizer *tokenizer.Tokenizer
		inputs    []string
		want      TokenizerError
	}{
		{wide, []string{"bytes.bin"}, TokenizerError{"bytes.bin", "bytes", wide.Name()}},
		{nil, []string{"bytes.bin", "wide.bin"}, TokenizerError{"wide.bin", wide.Name(), "bytes"}},
		{nil, []string{"bytes.bin", "text/a.txt"}, TokenizerError{"bytes.bin", "bytes", "gpt2"}},
	} {
		_, err := Open(t.Context(), c.inputs, Options{Tokenizer: c.tokenizer})
		if got, ok := errors.AsType[*TokenizerError](err); !ok || *got != c.want {
			t.Errorf("%v: got %v", c.inputs, err)
		}
	}

	unrecorded := header(20240520, 1, 1) + "a\x00"
	inFolder(t, files{"old.bin": unrecorded, "later.bin": strings.Replace(recording("x", 20240520, 1, 0), "grad\x01", "grad\x02", 1)})
	if got := tokenFile(t, open(t, Options{Tokenizer: wide}, "old.bin")); got != unrecorded {
		t.Errorf("a tokenizer was guessed: %q", got)
	}
	if _, err := Open(t.Context(), []string{"later.bin"}, Options{}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later version: %v", err)
	}
}
