// Package hubtest is a stand-in for the Hugging Face hub, for tests.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Commit is where the main branch of every model starts.
const Commit = "0123456789abcdef0123456789abcdef01234567"

// Hub serves one model as the real hub does: small files through a redirect
// within the hub, and safetensors files from a second, storage host.
type Hub struct {
	URL      string
	Home     string       // the empty HF_HOME
	Requests atomic.Int64 // to either host

	// Intercept, if not nil, sees each request first, and reports whether it answered.
	Intercept func(w http.ResponseWriter, r *http.Request, storage bool) bool

	model      string
	commits    sync.Map // of each, the files
	refs       sync.Map // of each branch, the commit
	storageURL string
}

// Isolate keeps a test away from the network and from the user's cache and
// token. It returns the empty HF_HOME.
func Isolate(t *testing.T) string {
	for _, name := range []string{
		"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT",
		"TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT",
	} {
		t.Setenv(name, "")
	}
	home := t.TempDir()
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_HUB_OFFLINE", "1")
	return home
}

// Start serves a model's files until the test ends, and points the environment at them.
func Start(t *testing.T, model string, files map[string][]byte) *Hub {
	h := &Hub{Home: Isolate(t), model: model}
	h.Push("main", Commit, files)
	h.storageURL = h.listen(t, true, h.serveContents)
	h.URL = h.listen(t, false, h.resolve)
	t.Setenv("HF_ENDPOINT", h.URL)
	t.Setenv("HF_HUB_OFFLINE", "")
	return h
}

// Push moves a branch to a new commit.
func (h *Hub) Push(branch, commit string, files map[string][]byte) {
	h.commits.Store(commit, files)
	h.refs.Store(branch, commit)
}

func (h *Hub) listen(t *testing.T, storage bool, serve http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Requests.Add(1)
		if h.Intercept == nil || !h.Intercept(w, r, storage) {
			serve(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// lookUp finds the file of an address that ends in REVISION/FILE. commit is "" if there is no such revision.
func (h *Hub) lookUp(r *http.Request) (commit string, contents []byte, found bool) {
	dir, name := path.Split(r.URL.EscapedPath())
	commit, _ = url.PathUnescape(path.Base(dir))
	tip, isBranch := h.refs.Load(commit)
	if isBranch {
		commit = tip.(string)
	}
	files, known := h.commits.Load(commit)
	if !known {
		return "", nil, false
	}
	contents, found = files.(map[string][]byte)[name]
	return commit, contents, found
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	commit, contents, found := h.lookUp(r)
	file := commit + "/" + path.Base(r.URL.Path)
	header := w.Header()
	header.Set("X-Repo-Commit", commit)
	switch {
	case strings.HasPrefix(r.URL.Path, "/api/resolve-cache/"):
		header.Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents))))
		h.serveContents(w, r)
	case !strings.HasPrefix(r.URL.Path, "/"+h.model+"/resolve/"):
		header.Del("X-Repo-Commit")
		w.WriteHeader(http.StatusUnauthorized)
	case commit == "":
		header.Set("X-Error-Code", "RevisionNotFound")
		w.WriteHeader(http.StatusNotFound)
	case !found:
		header.Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case strings.HasSuffix(file, ".safetensors"):
		header.Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(contents)))
		header.Set("X-Linked-Size", strconv.Itoa(len(contents)))
		http.Redirect(w, r, h.storageURL+"/"+file+"?signature=signed", http.StatusFound)
	default:
		http.Redirect(w, r, "/api/resolve-cache/"+file, http.StatusTemporaryRedirect)
	}
}

func (h *Hub) serveContents(w http.ResponseWriter, r *http.Request) {
	_, contents, _ := h.lookUp(r)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contents))
}
