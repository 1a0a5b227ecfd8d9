package hub

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/sys/filelock"
)

// download brings a file into the snapshot.
func (r *Repo) download(ctx context.Context, info remoteFile, limit int64, attempts int) error {
	if info.size > limit {
		return tooLarge(info, limit)
	}
	blob := r.path("blobs", info.etag)
	locks := filepath.Join(r.client.CacheDir, ".locks", r.folder())
	for _, dir := range []string{filepath.Dir(blob), locks} {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return cacheError(err)
		}
	}
	// The lock only avoids a double download, so carry on without it if it can't be made.
	lock, err := filelock.Wait(ctx, filepath.Join(locks, info.etag+".lock"))
	if err == nil {
		defer lock.Close()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if r.Cached(info.name) {
		return nil
	}
	if !disk.Exists(blob) {
		if err := r.fetchBlob(ctx, info, limit, attempts); err != nil {
			return err
		}
	}
	if err := r.link(info); err != nil {
		return cacheError(err)
	}
	return nil
}

// fetchBlob writes to a partial file that no other process writes to, and renames it once it is whole and checked.
// It starts from a copy of the longest partial file there is, whose writer may still be alive.
func (r *Repo) fetchBlob(ctx context.Context, info remoteFile, limit int64, attempts int) error {
	blob := r.path("blobs", info.etag)
	partial := blob + "." + rand.Text()[:8] + partialSuffix
	obsolete := r.partialFiles(info.etag)
	if len(obsolete) > 0 && copyFile(partial, obsolete[0]) != nil {
		obsolete = []string{partial} // fetch what was not copied, but keep the original if that fails too
	}
	// Only bytes past the furthest yet are progress, or a server that always starts over would be asked for ever.
	furthest := fileSize(partial)
	err := r.client.retry(ctx, attempts, func() (bool, error) {
		err := r.complete(ctx, partial, info, limit)
		if err == nil {
			err = os.Rename(partial, blob)
			switch {
			case errors.Is(err, os.ErrNotExist): // another process took the file for abandoned
				err = transient{error: cacheError(err)}
			case err != nil:
				err = cacheError(err)
			}
		}
		if disk.Exists(blob) || r.Cached(info.name) { // perhaps by another process, which has then removed our file
			return true, nil
		}
		before := furthest
		furthest = max(furthest, fileSize(partial))
		return furthest > before, err
	})
	if err == nil {
		obsolete = r.partialFiles(info.etag)
	}
	for _, path := range obsolete {
		_ = os.Remove(path)
	}
	return err
}

// fileSize is 0 for a missing file.
func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

const partialSuffix = ".incomplete"

// partialFiles lists a blob's unfinished downloads, Python's too, with the longest first.
func (r *Repo) partialFiles(etag string) []string {
	entries, _ := os.ReadDir(r.path("blobs"))
	sizes := map[string]int64{}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, etag+".") && strings.HasSuffix(name, partialSuffix) {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				sizes[r.path("blobs", name)] = info.Size()
			}
		}
	}
	return slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func tooLarge(info remoteFile, limit int64) error {
	return fmt.Errorf("the hub's %s is larger than the limit of %d bytes", info.name, limit)
}

// complete appends what the partial file lacks, and checks the whole.
func (r *Repo) complete(ctx context.Context, partial string, info remoteFile, limit int64) error {
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return cacheError(err)
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return cacheError(err)
	}
	if size != info.size {
		if size > info.size {
			size = 0
		}
		size, err = r.receive(ctx, f, size, info, limit)
		if err != nil {
			return err
		}
	}
	if size < info.size {
		return transient{error: fmt.Errorf("only %d of the %d bytes of %s arrived; try again", size, info.size, info.name)}
	}
	if info.size >= 0 && size > info.size || !matchesETag(f, size, info.etag) {
		_ = f.Truncate(0) // if this fails, the next attempt finds the same mismatch
		return transient{error: fmt.Errorf("%s arrived damaged: it does not match the hub's checksum; try again", info.name)}
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return cacheError(err)
	}
	return nil
}

// receive writes the file from offset on into f, and returns f's new size.
func (r *Repo) receive(ctx context.Context, f *os.File, offset int64, info remoteFile, limit int64) (int64, error) {
	response, err := r.send(ctx, http.MethodGet, info.name, offset)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusPartialContent:
	case http.StatusOK: // the server ignored the range
		offset = 0
	default:
		return 0, r.statusError(response, info.name)
	}
	if err := f.Truncate(offset); err != nil {
		return 0, cacheError(err)
	}
	buffer := make([]byte, 256<<10)
	for {
		n, readErr := response.Body.Read(buffer)
		if _, err := f.WriteAt(buffer[:n], offset); err != nil {
			return 0, cacheError(err)
		}
		offset += int64(n)
		if offset > limit {
			return 0, tooLarge(info, limit)
		}
		if r.client.Progress != nil && n > 0 {
			r.client.Progress(info.name, offset, info.size)
		}
		if readErr == io.EOF || info.size >= 0 && offset > info.size {
			return offset, nil
		}
		if readErr != nil {
			return 0, networkError(response.Request.Context(), response.Request.URL.Host, readErr)
		}
	}
}

// matchesETag checks a file against its ETag. The hub's is the SHA-256 of a
// large file and git's id of a small one; a mirror's may be a plain SHA-1, or
// something that cannot be checked.
func matchesETag(f io.ReaderAt, size int64, etag string) bool {
	sumIs := func(h hash.Hash, prefix string) bool {
		_, err := io.Copy(h, io.MultiReader(strings.NewReader(prefix), io.NewSectionReader(f, 0, size)))
		return err == nil && hex.EncodeToString(h.Sum(nil)) == etag
	}
	switch {
	case strings.Trim(etag, "0123456789abcdef") != "":
		return true
	case len(etag) == 2*sha256.Size:
		return sumIs(sha256.New(), "")
	case len(etag) == 2*sha1.Size:
		return sumIs(sha1.New(), fmt.Sprintf("blob %d\x00", size)) || sumIs(sha1.New(), "")
	}
	return true
}
