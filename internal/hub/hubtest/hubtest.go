// Package hubtest is a stand-in for the Hugging Face hub, for tests.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Commit is where the main branch of every model is.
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
	files      map[string][]byte
	storageURL string
}

// Isolate keeps a test away from the network and from the user's cache and
// token. It returns the empty HF_HOME.
func Isolate(t *testing.T) string {
	for _, name := range []string{
		"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT",
		"TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DOWNLOAD_TIMEOUT",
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
	h := &Hub{Home: Isolate(t), model: model, files: files}
	h.storageURL = h.listen(t, true, h.serveContents)
	h.URL = h.listen(t, false, h.resolve)
	t.Setenv("HF_ENDPOINT", h.URL)
	t.Setenv("HF_HUB_OFFLINE", "")
	return h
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

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	dir, name := path.Split(r.URL.Path)
	contents, found := h.files[name]
	header := w.Header()
	header.Set("X-Repo-Commit", Commit)
	switch {
	case dir == "/api/resolve-cache/":
		header.Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents))))
		h.serveContents(w, r)
	case dir != "/"+h.model+"/resolve/main/" && dir != "/"+h.model+"/resolve/"+Commit+"/":
		header.Del("X-Repo-Commit")
		w.WriteHeader(http.StatusUnauthorized)
	case !found:
		header.Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	case strings.HasSuffix(name, ".safetensors"):
		header.Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(contents)))
		header.Set("X-Linked-Size", strconv.Itoa(len(contents)))
		http.Redirect(w, r, h.storageURL+"/"+name+"?signature=signed", http.StatusFound)
	default:
		http.Redirect(w, r, "/api/resolve-cache/"+name, http.StatusTemporaryRedirect)
	}
}

func (h *Hub) serveContents(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.files[path.Base(r.URL.Path)]))
}
