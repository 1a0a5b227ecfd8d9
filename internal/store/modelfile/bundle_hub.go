package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/store/hub"
)

// fetchBundle gets the bundle's files that the cache lacks. wasUsable says that the cache alone
// served before, as one that Python filled does, though it has no record of what the model lacks.
func (f *File) fetchBundle(ctx context.Context, d *download, wasUsable bool) error {
	// tokenizer_config.json comes last, so that a cache with it has all the rest.
	names := slices.DeleteFunc(hftokenizer.Names(), func(name string) bool { return name == hftokenizer.ConfigFile })
	names = append(names, hftokenizer.ConfigFile)
	complete := d.repo.Cached(hftokenizer.ConfigFile)
	optional := wasUsable && (complete || !d.reached)
	fetch := d.repo.Fetch
	if optional {
		fetch = d.repo.TryFetch
	}
	for _, name := range names {
		if d.repo.Known(name) {
			continue
		}
		err := d.unreached
		if err == nil {
			_, err = fetch(ctx, name, hftokenizer.MaxSize)
		}
		switch {
		case err == nil || d.unreached == nil && errors.Is(err, fs.ErrNotExist):
			continue
		case !optional || ctx.Err() != nil:
			return err
		}
		d.incomplete = fmt.Errorf("it is not in the cache, and the hub was not asked or did not answer (%s); try again online", err.Error())
		switch {
		case !hasCachedTokenizer(d.repo): // Text will be refused.
		case !d.repo.Known(hftokenizer.ConfigFile):
			f.warnf("the cache lacks its %s, so any template and special tokens there are left out: %v", hftokenizer.ConfigFile, err)
		case d.reached:
			f.warnf("using the cached tokenizer, without any %s that it may have: %v", name, err)
		}
		return nil
	}
	return nil
}

func hasCachedTokenizer(repo *hub.Repo) bool {
	return repo.Cached(hftokenizer.TokenizerFile) || repo.Cached(hftokenizer.VocabFile)
}

// readBundle makes no guess where the hub may have files that the cache lacks. d may be nil.
func (d *download) readBundle(dir, guess string) Bundle {
	if d == nil || d.incomplete == nil {
		return readBundle(dir, guess)
	}
	b := readBundle(dir, "")
	if !b.Files.HasTokenizer() {
		b.unusable = d.incomplete
	}
	return b
}
