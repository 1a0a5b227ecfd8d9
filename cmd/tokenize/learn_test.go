package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/internal/cli/clitest"
	"github.com/gradus-ml/gradus/internal/text/stories"
)

func put(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

// learnFrom returns the tokenizer.json.
func learnFrom(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	clitest.RunWithInput(t, command(), stdin, append([]string{"-learn", "600", "-o", dir}, args...)...).OK(t)
	content, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestLearn(t *testing.T) {
	inFolder(t)
	put(t, "d/text.txt", "ab ab ab cd<|endoftext|>")
	expect(t, "d/own: a tokenizer of 259 tokens\n", "-learn", "259", "-o", "d/own/", "d")
	expect(t, "256 257 257 220 66 67 258\n", "-tokenizer", "d/own", "-print", "d/text.txt")
	// Neither the earlier tokenizer nor its tokens are text to learn from.
	expect(t, "d/text.bin: 8 tokens\n", "-tokenizer", "d/own", "-o", "d/text.bin", "d/text.txt")
	clitest.Run(t, command(), "-learn", "262", "-force", "-o", "d/own", "d").Fails(t, 1, "enough for only 261 tokens", "-learn 261")
	expect(t, `{"path":"d/own","sampled":false,"vocab_size":261}`+"\n", "-json", "-learn", "261", "-force", "-o", "d/own", "d")
	expect(t, "256 257 257 259 260\n", "-tokenizer", "d/own", "-print", "d/text.txt")
	expect(t, "literal: a tokenizer of 262 tokens\n", "-learn", "262", "-literal-eot", "-o", "literal", "d")
}

func TestLearnFromAnyInput(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second := stories.Generate(1, 150_000), stories.Generate(2, 5000) // the first is read in pieces
	quoted := func(text string) string {
		out, _ := json.Marshal(text)
		return string(out)
	}
	joined := first + "<|endoftext|>" + second
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(joined)); errors.Join(err, w.Close()) != nil {
		t.Fatal("gzip failed")
	}
	want := learnFrom(t, "", put(t, "d/1.txt", first), put(t, "d/2.txt", second))
	for _, args := range [][]string{
		{"d", "-threads", "1"},
		{"d/*.txt", "-threads", "7"},
		{"-"},
		{put(t, "a.txt.gz", zipped.String())},
		{put(t, "windows.txt", "\ufeff"+strings.ReplaceAll(joined, "\n", "\r\n"))},
		{put(t, "a.jsonl", `{"body":`+quoted(first)+"}\n"+`{"body":`+quoted(second)+"}"), "-field", "body"},
		{put(t, "a.csv", "id,text\n1,\""+strings.ReplaceAll(joined, `"`, `""`)+"\"\n")},
		{put(t, "chat.jsonl", `{"messages":[{"role":"user","content":`+quoted(first)+`},{"role":"assistant","content":`+quoted(second)+"}]}")},
		{"d/1.txt", put(t, "pair.jsonl", `{"prompt":`+quoted(second[:99])+`,"completion":`+quoted(second[99:])+"}")},
	} {
		if learnFrom(t, joined, args...) != want {
			t.Errorf("%v gives another tokenizer", args)
		}
	}
}

func TestLearnRefusals(t *testing.T) {
	inFolder(t)
	put(t, "model/config.json", "{}")
	put(t, "old/tokenizer.json", "mine")
	expect(t, "a.bin: 5 tokens\n", "-o", "a.bin", "a.txt")
	for _, c := range []struct {
		status       int
		phrase, args string
	}{
		{2, "from 257 tokens", "-learn 256 -o new a.txt"},
		{2, "from 257 tokens", "-learn 0 -o new a.txt"},
		{2, "to 524288", "-learn 524289 -o new a.txt"},
		{2, "-o DIR", "-learn 260 a.txt"},
		{2, "name an input", "-learn 260 -o new"},
		{2, "-tokenizer has no effect", "-learn 260 -tokenizer gpt2 -o new a.txt"},
		{2, "-shard-tokens has no effect", "-learn 260 -shard-tokens 9 -o new a.txt"},
		{2, "-print has no effect", "-learn 260 -print a.txt"},
		{2, "-field is for records", "-learn 260 -field body -o new a.txt"},
		{2, "-force is for -learn", "-force -o new a.txt"},
		{1, "enough for only 266 tokens", "-learn 4096 -o new a.txt"},
		{1, "no text in empty.txt", "-learn 257 -o new empty.txt"},
		{1, "a.bin: it is a token file", "-learn 260 -o new a.bin"},
		{1, "-encoding", "-learn 260 -o new latin.txt"},
		{1, "-field", "-learn 260 -o new b.jsonl"},
		{1, "there is no folder", "-learn 260 -o absent/new a.txt"},
		{1, "is not a folder", "-learn 260 -force -o a.txt a.txt"},
		{1, "such as config.json", "-learn 260 -force -o model a.txt"},
		{1, "-force", "-learn 260 -o old a.txt"},
	} {
		clitest.Run(t, command(), strings.Fields(c.args)...).Fails(t, c.status, c.phrase)
	}
	left, _ := os.ReadDir(".")
	if old, _ := os.ReadFile("old/tokenizer.json"); len(left) != 8 || string(old) != "mine" {
		t.Errorf("a refusal left %v, and %q", left, old)
	}
}
