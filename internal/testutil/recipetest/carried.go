package recipetest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Carried is a small model with a tokenizer of its own, and what transformers makes of a prompt and a text with it.
type Carried struct {
	Dir          string // a copy that the test may change
	Prompt, Text string

	PromptIDs    []int32 `json:"prompt_ids"`
	Greedy, Ends []int32
	Loss         float64 // of Text
	Tokens       int64
}

// CopyCarried returns "chat" or "added", which modelfile/testdata/make_carried.py describes.
func CopyCarried(t testing.TB, name string) Carried {
	t.Helper()
	root, err := os.Getwd()
	check(t, err)
	for !disk.Exists(filepath.Join(root, "go.mod")) && root != filepath.Dir(root) {
		root = filepath.Dir(root)
	}
	testdata := filepath.Join(root, "internal/store/modelfile/testdata")
	text, err := os.ReadFile(filepath.Join(testdata, "carried.json"))
	check(t, err)
	c := Carried{Dir: filepath.Join(t.TempDir(), name)}
	var models map[string]json.RawMessage
	check(t, json.Unmarshal(text, &c))
	check(t, json.Unmarshal(text, &models))
	check(t, json.Unmarshal(models[name], &c))
	check(t, os.CopyFS(c.Dir, os.DirFS(filepath.Join(testdata, name))))
	return c
}

// Write replaces one of the model's files.
func (c Carried) Write(t testing.TB, name, contents string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(c.Dir, name), []byte(contents), 0o666))
}

// MakeForeign gives the model a SentencePiece tokenizer in place of its own.
func (c Carried) MakeForeign(t testing.TB) {
	t.Helper()
	for _, name := range []string{"tokenizer.json", "vocab.json", "merges.txt"} {
		check(t, os.RemoveAll(filepath.Join(c.Dir, name)))
	}
	c.Write(t, "spiece.model", "\x0a\x05<unk>")
}

// ExpectIn fails unless dir has each of the model's files unchanged, but for config.json and the weights.
func (c Carried) ExpectIn(t testing.TB, dir string) {
	t.Helper()
	entries, err := os.ReadDir(c.Dir)
	check(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "config.json" && name != "model.safetensors" {
			want, err := os.ReadFile(filepath.Join(c.Dir, name))
			check(t, err)
			if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != string(want) {
				t.Errorf("%s in %s is not the model's: %v", name, dir, err)
			}
		}
	}
}
