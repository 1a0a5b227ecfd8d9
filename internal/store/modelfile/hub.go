package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Limits on downloads, in bytes.
const (
	maxWeightsSize   = 1 << 40
	maxTokenizerSize = 64 << 20
)

func (f *File) openHub(ctx context.Context) error {
	if f.Name == "" {
		return errors.New("the model's name is empty")
	}
	if looksLikePath(f.Name) {
		return blame(f.Name, noSuchFile{})
	}
	client := hub.FromEnv()
	client.Progress = f.options.Progress
	repo, err := client.Repo(f.Name, weightsFile, indexFile)
	if err != nil {
		return err
	}
	cached := repo.Commit()
	err = repo.Update(ctx, configFile)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		f.warnf("using the cached commit %.7s, as the check for a newer one failed (HF_HUB_OFFLINE=1 skips it): %v", cached, err)
	}
	updating := cached != "" && cached != repo.Commit()
	err = f.openCommit(ctx, repo, updating)
	if err != nil && updating {
		model, _ := hub.SplitName(f.Name)
		return fmt.Errorf("%w; that is the hub's newest commit, and the cached one is %s@%s", err, model, cached)
	}
	if err != nil {
		return err
	}
	return blame(f.Name, repo.Record())
}

// openCommit fetches what the cache lacks. An update must be whole, since it takes a whole model's place.
func (f *File) openCommit(ctx context.Context, repo *hub.Repo, updating bool) error {
	if err := fetchModel(ctx, repo); err != nil {
		return blame(f.Name, err)
	}
	f.Path, f.Commit = repo.Dir(), repo.Commit()
	if err := f.openFolderWeights(f.Path); err != nil {
		return err
	}
	model, _ := hub.SplitName(f.Name)
	if hub.IsOriginal(model) && f.Recipe.Tokenizer != "" {
		return nil // their tokenizer is the one that is compiled in
	}
	if err := fetchTokenizer(ctx, repo); err != nil {
		if updating || ctx.Err() != nil {
			return blame(f.Name, err)
		}
		f.warnf("its tokenizer is guessed from the size of its vocabulary: %v", err)
		return nil
	}
	f.readTokenizer(f.Path)
	return nil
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

func fetchModel(ctx context.Context, repo *hub.Repo) error {
	path, err := repo.Fetch(ctx, configFile, maxJSONSize)
	if err != nil {
		return err
	}
	// A model that we would refuse is refused before its weights are fetched.
	text, err := readJSONFile(path)
	if err == nil {
		_, err = parseConfig(text)
	}
	if err != nil {
		return blame(configFile, err)
	}
	if repo.Cached(weightsFile) || !repo.Cached(indexFile) {
		if _, err := repo.Fetch(ctx, weightsFile, maxWeightsSize); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if _, err := repo.Fetch(ctx, indexFile, maxJSONSize); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the hub has no %s for it, and PyTorch pickles are not read; save it as safetensors with transformers", weightsFile)
	} else if err != nil {
		return err
	}
	shards, err := listShards(repo.Dir())
	for _, shard := range shards {
		if _, err := repo.Fetch(ctx, shard, maxWeightsSize); err != nil {
			return err
		}
	}
	return err
}

// fetchTokenizer fetches either form of tokenizer. A model may have neither.
func fetchTokenizer(ctx context.Context, repo *hub.Repo) error {
	if repo.Cached(hftokenizer.VocabFile) && repo.Cached(hftokenizer.MergesFile) {
		return nil
	}
	if _, err := repo.TryFetch(ctx, hftokenizer.TokenizerFile, maxTokenizerSize); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range []string{hftokenizer.VocabFile, hftokenizer.MergesFile} {
		if _, err := repo.TryFetch(ctx, file, maxTokenizerSize); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
