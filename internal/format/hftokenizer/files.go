// Package hftokenizer reads and writes the files beside a model's weights that say how it reads and
// writes text, as Hugging Face's tokenizers and transformers define them.
package hftokenizer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// The files that this package understands.
const (
	TokenizerFile  = "tokenizer.json"
	VocabFile      = "vocab.json"
	MergesFile     = "merges.txt"
	ConfigFile     = "tokenizer_config.json"
	GenerationFile = "generation_config.json"

	addedFile        = "added_tokens.json"
	specialFile      = "special_tokens_map.json"
	templateFile     = "chat_template.jinja"
	templateJSONFile = "chat_template.json"
)

// MaxSize limits each file. It is twice the largest tokenizer.json of a well-known model.
const MaxSize = 64 << 20

// otherKinds are the files of tokenizers that travel with a model, but can't be used.
var otherKinds = []struct{ name, kind string }{
	{"spiece.model", "SentencePiece"},
	{"sentencepiece.bpe.model", "SentencePiece"},
	{"tokenizer.model", "SentencePiece or tiktoken"},
	{"tekken.json", "Tekken"},
	{"vocab.txt", "WordPiece"},
}

// Files are the files verbatim, by their names in a Hugging Face folder. The tokenizer may be of any kind.
type Files map[string][]byte

// Names returns the names to look for.
func Names() []string {
	names := []string{TokenizerFile, VocabFile, MergesFile, addedFile, ConfigFile, specialFile, templateFile, templateJSONFile, GenerationFile}
	for _, other := range otherKinds {
		names = append(names, other.name)
	}
	return names
}

// Read returns those of [Names] that a folder has. Errors start with the file's name.
func Read(folder fs.FS) (Files, error) {
	files := Files{}
	for _, name := range Names() {
		data, err := ReadFile(folder, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, disk.Cause(err))
		}
		files[name] = data
	}
	return files, nil
}

// ReadFile reads one regular file of at most MaxSize bytes.
func ReadFile(folder fs.FS, name string) ([]byte, error) {
	info, err := fs.Stat(folder, name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return nil, errors.New("it is a folder, pipe or device, and a regular file is needed")
	case info.Size() > MaxSize:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; check that it is the right file", MaxSize>>20)
	}
	file, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

func (f Files) has(name string) bool {
	_, ok := f[name]
	return ok
}

// HasTokenizer reports whether one of the files is a tokenizer's, of any kind, and not only settings.
func (f Files) HasTokenizer() bool {
	return f.has(TokenizerFile) || f.has(VocabFile) || f.has(MergesFile) ||
		slices.ContainsFunc(otherKinds, func(other struct{ name, kind string }) bool { return f.has(other.name) })
}
