package modelfile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// OpenBundle finds a tokenizer that can be used, with what comes with it. name is gpt2 or bytes, a
// tokenizer.json, a folder with a tokenizer, or a model, whose weights are not downloaded.
func OpenBundle(ctx context.Context, table arch.Table, name string, options Options) (Bundle, error) {
	if t, err := tokenizer.ByName(name); err == nil {
		return BundleOf(t), nil
	}
	f := &File{Name: name, table: table, options: options}
	b, err := f.findBundle(ctx)
	if err != nil {
		return Bundle{}, err
	}
	_, err = b.Tokenizer()
	return b, withPath(name, err)
}

func (f *File) findBundle(ctx context.Context) (Bundle, error) {
	info, err := os.Stat(f.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && f.Name != "" && !looksLikePath(f.Name):
		return f.bundleOnHub(ctx)
	case err != nil: // Opening it says what is wrong.
	case info.IsDir():
		if runstore.IsRun(f.Name) {
			break
		}
		if b := readBundle(f.Name, ""); b.Files.HasTokenizer() || b.unusable != nil {
			return b, nil
		}
		if !disk.Exists(filepath.Join(f.Name, huggingface.ConfigFile)) {
			return Bundle{}, withPath(f.Name, tokens.ErrNone)
		}
	case filepath.Base(f.Name) == hftokenizer.TokenizerFile:
		if dir := filepath.Dir(f.Name); !runstore.IsRun(dir) {
			return readBundle(dir, ""), nil
		}
		f.Name = filepath.Dir(f.Name)
	default:
		if kind, _ := kindOf(f.Name); kind != filekind.Checkpoint && kind != filekind.Safetensors {
			t, err := tokenizer.Load(f.Name)
			if err != nil {
				return Bundle{}, err
			}
			return Bundle{Files: (*tokens.Tokenizer)(t).Files(), tokenizer: t}, nil
		}
	}
	model, err := Open(ctx, f.table, f.Name, f.options)
	if err != nil {
		return Bundle{}, err
	}
	defer model.Close()
	return model.Bundle, nil
}

func (f *File) bundleOnHub(ctx context.Context) (Bundle, error) {
	if model, _ := hub.SplitName(f.Name); hub.IsOriginal(model) {
		return BundleOf(tokenizer.GPT2()), nil
	}
	d, err := f.startDownload(ctx, hftokenizer.TokenizerFile, hftokenizer.VocabFile)
	if err != nil {
		return Bundle{}, err
	}
	wasUsable := hasCachedTokenizer(d.repo)
	if !wasUsable || d.reached {
		_, err = d.repo.Fetch(ctx, huggingface.ConfigFile, huggingface.MaxJSONSize)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = f.fetchBundle(ctx, d, wasUsable)
	}
	if err != nil {
		return Bundle{}, withPath(f.Name, err)
	}
	if d.repo.Commit() == "" { // Not one file is there.
		return Bundle{}, nil
	}
	// A newer commit is not recorded, since the cached one may have weights that this one lacks.
	return d.readBundle(d.repo.Dir(), ""), nil
}
