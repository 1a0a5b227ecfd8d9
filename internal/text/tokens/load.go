package tokens

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Load reads the tokenizer in a folder, or a tokenizer.json of any name. Under its usual name, the files beside it count too.
func Load(path string) (*Tokenizer, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, disk.Cause(err))
	}
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch {
	case info.IsDir():
		return loadFolder(path)
	case name == hftokenizer.TokenizerFile:
		return loadFolder(dir)
	case name == hftokenizer.VocabFile, name == hftokenizer.MergesFile, name == hftokenizer.ConfigFile:
		return nil, fmt.Errorf("%s is only part of a tokenizer; name its folder", path)
	}
	data, err := hftokenizer.ReadFile(os.DirFS(dir), name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, disk.Cause(err))
	}
	t, err := Parse(hftokenizer.Files{hftokenizer.TokenizerFile: data}, ModelKeys{})
	if err != nil {
		return nil, fmt.Errorf("%s, read as %w", path, err)
	}
	return t, nil
}

func loadFolder(dir string) (*Tokenizer, error) {
	t, err := parseFolder(os.DirFS(dir))
	if errors.Is(err, ErrNone) {
		return nil, fmt.Errorf("%s: %w", dir, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s%c%w", filepath.Clean(dir), filepath.Separator, err)
	}
	return t, nil
}

func parseFolder(folder fs.FS) (*Tokenizer, error) {
	files, err := hftokenizer.Read(folder)
	if err != nil {
		return nil, err
	}
	if !files.HasTokenizer() {
		return nil, ErrNone
	}
	model, err := hftokenizer.ReadModelKeys(folder)
	if err != nil {
		return nil, err
	}
	return Parse(files, model)
}
