package hub

import (
	"context"
	"fmt"
	"os"
	"strings"
)

const defaultRevision = "main"

// SplitName splits NAME@REVISION. The revision is a branch, a tag or a commit, and "main" if none is named.
func SplitName(name string) (model, revision string) {
	model, revision, named := strings.Cut(name, "@")
	if !named {
		revision = defaultRevision
	}
	return model, revision
}

// isRevision accepts names such as v1.0 and refs/pr/3, which cannot lead out of the cache's refs folder.
func isRevision(revision string) bool {
	for part := range strings.SplitSeq(revision, "/") {
		if !IsFileName(part) {
			return false
		}
	}
	return len(revision) <= 200
}

// Commit is the commit that the files come from, or "" if that is not known yet.
func (r *Repo) Commit() string { return r.commit }

// cachedCommit returns the commit that the cache has for the revision, or "".
func (r *Repo) cachedCommit() string {
	if commitPattern.MatchString(r.revision) {
		return r.revision
	}
	ref, _ := os.ReadFile(r.path("refs", r.revision)) // no ref means nothing is cached
	commit := strings.TrimSpace(string(ref))
	if !commitPattern.MatchString(commit) {
		return ""
	}
	return commit
}

// MayBeStale reports whether [Repo.Update] would ask the hub.
func (r *Repo) MayBeStale() bool {
	return r.commit != "" && r.commit != r.revision && !r.client.Offline
}

// Update moves a cached model on to the commit that its revision is at now, by asking about one of
// its files. It asks once, and waits only for CheckTimeout. After an error the cached commit stays in use.
func (r *Repo) Update(ctx context.Context, file string) error {
	if !r.MayBeStale() {
		return nil
	}
	wait := min(r.client.CheckTimeout, r.client.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("no answer for %v", wait))
	defer cancel()
	newest := *r
	newest.commit = ""
	info, err := newest.head(ctx, file)
	if err != nil {
		return r.client.presentable(err)
	}
	r.commit = info.commit
	return nil
}

// Record points the cache's revision at the commit. After Update, call it once the model's files are
// all there, so that a failed update leaves the cached model in use.
func (r *Repo) Record() error {
	if r.commit == r.cachedCommit() {
		return nil
	}
	err := writeSmall(r.path("refs", r.revision), r.commit)
	if err != nil {
		return cacheError(err)
	}
	return nil
}
