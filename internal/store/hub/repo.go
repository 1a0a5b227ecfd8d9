package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Repo is one model. All its files come from one commit. It is not safe for
// concurrent use, but any number of Repos and processes may share a cache.
type Repo struct {
	client   *Client
	name     string
	revision string
	cachedAs string // name, or its alias
	commit   string // "" until the cache or the hub has told us
}

// Repo returns the model called NAME or NAME@REVISION. If the cache holds one of the files in anyOf,
// it is at the cached commit until [Repo.Update].
func (c *Client) Repo(name string, anyOf ...string) (*Repo, error) {
	if !IsModelName(name) {
		return nil, fmt.Errorf("%.100q is not a Hugging Face name, which looks like owner/model or owner/model@revision", name)
	}
	name, revision := SplitName(name)
	for _, cachedAs := range []string{name, cmp.Or(alias(name), name)} {
		r := &Repo{client: c, name: name, revision: revision, cachedAs: cachedAs}
		r.commit = r.cachedCommit()
		if slices.ContainsFunc(anyOf, r.Cached) {
			return r, nil
		}
	}
	return &Repo{client: c, name: name, revision: revision, cachedAs: name}, nil
}

// Dir is the folder of the files fetched so far. It is known once one has been.
func (r *Repo) Dir() string { return r.path("snapshots", r.commit) }

// Cached reports whether Fetch would find the file without the network.
func (r *Repo) Cached(file string) bool {
	return r.commit != "" && IsFileName(file) && disk.Exists(filepath.Join(r.Dir(), file))
}

// Known reports whether the cache has the file, or knows that the model lacks it.
func (r *Repo) Known(file string) bool {
	return r.Cached(file) || r.commit != "" && IsFileName(file) && disk.Exists(r.path(".no_exist", r.commit, file))
}

// Fetch returns the path of one of the model's files, after downloading it if
// it is not in the cache. It refuses a file of more than limit bytes. If the
// model has no such file, the error is [fs.ErrNotExist].
func (r *Repo) Fetch(ctx context.Context, file string, limit int64) (string, error) {
	return r.fetch(ctx, file, limit, maxAttempts)
}

// TryFetch is Fetch without retries, for a file that the caller can do without.
func (r *Repo) TryFetch(ctx context.Context, file string, limit int64) (string, error) {
	return r.fetch(ctx, file, limit, 1)
}

func (r *Repo) fetch(ctx context.Context, file string, limit int64, attempts int) (string, error) {
	switch {
	case !IsFileName(file):
		return "", fmt.Errorf("%.100q is not a plain file name", file)
	case r.Cached(file):
		return filepath.Join(r.Dir(), file), nil
	case r.Known(file):
		return "", missingFile(file)
	case r.client.Offline:
		return "", fmt.Errorf("it is not in the cache %s, and HF_HUB_OFFLINE forbids fetching %s", r.client.CacheDir, file)
	}
	var info remoteFile
	err := r.client.retry(ctx, attempts, func() (_ bool, err error) {
		info, err = r.head(ctx, file)
		return false, err
	})
	if err == nil && r.commit == "" {
		r.commit = info.commit
		err = r.Record()
	}
	if err == nil {
		err = r.download(ctx, info, limit, attempts)
	}
	if err != nil {
		return "", r.client.presentable(err)
	}
	return filepath.Join(r.Dir(), file), nil
}

func (r *Repo) folder() string { return "models--" + strings.ReplaceAll(r.cachedAs, "/", "--") }

func (r *Repo) path(parts ...string) string {
	return filepath.Join(r.client.CacheDir, r.folder(), filepath.Join(parts...))
}

// link puts a finished blob into the snapshot.
func (r *Repo) link(info remoteFile) error {
	if err := os.MkdirAll(r.Dir(), 0o777); err != nil {
		return err
	}
	pointer := filepath.Join(r.Dir(), info.name)
	target := filepath.Join("..", "..", "blobs", info.etag)
	if old, err := os.Readlink(pointer); err == nil && old != target && !disk.Exists(pointer) {
		_ = os.Remove(pointer) // a link whose blob was deleted
	}
	if os.Symlink(target, pointer) == nil || disk.Exists(pointer) { // another process may have been first
		return nil
	}
	// Windows and some file systems have no links; Python then moves the blob too.
	return os.Rename(r.path("blobs", info.etag), pointer)
}

// CheckCached compares a file of the cache with the checksum that names its blob. Any other file passes.
func CheckCached(path string) error {
	blob, _ := filepath.EvalSymlinks(path)
	if filepath.Base(filepath.Dir(blob)) != "blobs" {
		return nil
	}
	f, err := os.Open(blob)
	if err != nil {
		return err
	}
	defer f.Close()
	if !matchesETag(f, fileSize(blob), filepath.Base(blob)) {
		return fmt.Errorf("%s is damaged: it does not match the hub's checksum; remove %s, and it is downloaded again", path, blob)
	}
	return nil
}

func writeSmall(path, contents string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return disk.WriteBytes(path, []byte(contents))
}

// cacheError does not wrap err, which must not be taken for a file that the model lacks.
func cacheError(err error) error {
	return errors.New("cannot write to the Hugging Face cache, which HF_HOME can move: " + err.Error())
}

type missingFile string

func (f missingFile) Error() string        { return "the hub has no " + string(f) + " for it" }
func (f missingFile) Is(target error) bool { return target == fs.ErrNotExist }
