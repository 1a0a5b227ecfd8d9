package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// maxWeightsSize limits a download, in bytes.
const maxWeightsSize = 1 << 40

// location is where a model's name leads.
type location struct {
	path     string
	isDir    bool
	kind     filekind.Kind // of a regular file
	download *download     // nil unless the name is one of the hub's
}

// find looks on disk, and then on the hub.
func (f *File) find(ctx context.Context) (location, error) {
	info, err := os.Stat(f.Name)
	switch {
	case err == nil && info.IsDir():
		return location{path: f.Name, isDir: true}, nil
	case err == nil:
		kind, _ := kindOf(f.Name) // Opening it reports what is wrong.
		return location{path: f.Name, kind: kind}, nil
	case !errors.Is(err, fs.ErrNotExist):
		return location{}, withPath(f.Name, err)
	case f.Name == "":
		return location{}, errors.New("the model's name is empty")
	case looksLikePath(f.Name):
		return location{}, withPath(f.Name, noSuchFile{})
	}
	return f.findOnHub(ctx)
}

// download is a commit of a model on the hub, whose files are in the cache.
type download struct {
	name     string
	repo     *hub.Repo
	replaces string // the commit that was cached before, if this is a newer one

	// The check of a cached model for a newer commit:
	reached   bool  // it was made, and answered
	unreached error // it failed, so the hub is asked no more for what the model can do without

	original   bool  // the tokenizer is the one that is compiled in, and was not fetched
	incomplete error // why the cache may lack files of the bundle
}

func (f *File) findOnHub(ctx context.Context) (location, error) {
	d, err := f.startDownload(ctx, huggingface.WeightsFile, huggingface.IndexFile)
	if err != nil {
		return location{}, err
	}
	if err := f.fetch(ctx, d); err != nil {
		return location{}, d.finish(withPath(f.Name, err))
	}
	f.Commit = d.repo.Commit()
	return location{path: d.repo.Dir(), isDir: true, download: d}, nil
}

// startDownload settles the commit. The model counts as cached if one of the files in anyOf is.
func (f *File) startDownload(ctx context.Context, anyOf ...string) (*download, error) {
	client := hub.FromEnv()
	client.Progress = f.options.Progress
	repo, err := client.Repo(f.Name, anyOf...)
	if err != nil {
		return nil, err
	}
	cached, asks, probe := repo.Commit(), repo.MayBeStale(), huggingface.ConfigFile
	if i := slices.IndexFunc(anyOf, repo.Cached); i >= 0 && !repo.Cached(probe) {
		probe = anyOf[i]
	}
	err = repo.Update(ctx, probe)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		f.warnf("using the cached commit %.7s, as the check for a newer one failed (HF_HUB_OFFLINE=1 skips it): %v", cached, err)
	}
	d := &download{name: f.Name, repo: repo, reached: asks && err == nil, unreached: err}
	if cached != repo.Commit() {
		d.replaces = cached
	}
	return d, nil
}

// fetch gets what the cache lacks. The weights come last: a bad config is refused before them, and a cache that has them has the rest.
func (f *File) fetch(ctx context.Context, d *download) error {
	config, err := fetchConfig(ctx, d.repo, f.table)
	if err != nil {
		return err
	}
	model, _ := hub.SplitName(f.Name)
	d.original = hub.IsOriginal(model) && guessTokenizer(config) != ""
	if !d.original {
		if err := f.fetchBundle(ctx, d, d.repo.Cached(huggingface.WeightsFile) || d.repo.Cached(huggingface.IndexFile)); err != nil {
			return err
		}
	}
	return fetchWeights(ctx, d.repo)
}

// finish takes the outcome of opening the model. Only a commit that opens becomes the cached one.
func (d *download) finish(err error) error {
	switch {
	case d == nil:
		return err
	case err == nil:
		return withPath(d.name, d.repo.Record())
	case d.replaces != "":
		model, _ := hub.SplitName(d.name)
		return fmt.Errorf("%w; that is the hub's newest commit, and the cached one is %s@%s", err, model, d.replaces)
	}
	return err
}

// looksLikePath keeps a mistyped path from being sent to the hub.
func looksLikePath(name string) bool {
	model, _ := hub.SplitName(name)
	dir, _, nested := strings.Cut(model, "/")
	extensions := []string{".bin", ".safetensors", ".json", ".pt", ".pth", ".gguf", ".txt"}
	return !hub.IsModelName(name) || slices.Contains(extensions, filepath.Ext(name)) ||
		slices.Contains(extensions, filepath.Ext(model)) || nested && disk.Taken(dir) && !hub.IsOriginal(model)
}

type noSuchFile struct{}

func (noSuchFile) Error() string        { return "no such file or folder" }
func (noSuchFile) Is(target error) bool { return target == fs.ErrNotExist }

func fetchConfig(ctx context.Context, repo *hub.Repo, table arch.Table) (arch.Config, error) {
	path, err := repo.Fetch(ctx, huggingface.ConfigFile, huggingface.MaxJSONSize)
	if err != nil {
		return nil, err
	}
	text, err := huggingface.ReadJSON(path)
	if err != nil {
		return nil, withPath(huggingface.ConfigFile, err)
	}
	config, err := table.FromConfigJSON(text)
	return config, withPath(huggingface.ConfigFile, err)
}

func fetchWeights(ctx context.Context, repo *hub.Repo) error {
	if repo.Cached(huggingface.WeightsFile) || !repo.Cached(huggingface.IndexFile) {
		if _, err := repo.Fetch(ctx, huggingface.WeightsFile, maxWeightsSize); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if _, err := repo.Fetch(ctx, huggingface.IndexFile, huggingface.MaxJSONSize); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the hub has no %s for it, and PyTorch pickles are not read; save it as safetensors with transformers", huggingface.WeightsFile)
	} else if err != nil {
		return err
	}
	shards, err := huggingface.Shards(repo.Dir())
	for _, shard := range shards {
		if _, err := repo.Fetch(ctx, shard, maxWeightsSize); err != nil {
			return err
		}
	}
	return err
}
