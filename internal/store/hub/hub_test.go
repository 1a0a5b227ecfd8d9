package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
)

const (
	model       = "openai-community/gpt2"
	weightsFile = "model.safetensors"
	limit       = 1 << 20
)

var weights = bytes.Repeat([]byte("0123456789"), 1000)

func start(t *testing.T) (*hubtest.Hub, *Client) {
	server := hubtest.Start(t, model, map[string][]byte{"config.json": []byte("{}\n"), weightsFile: weights})
	client := FromEnv()
	client.Backoff, client.Timeout = time.Millisecond, time.Hour
	return server, client
}

func fetch(ctx context.Context, c *Client, name, file string) ([]byte, error) {
	repo, err := c.Repo(name, weightsFile)
	if err != nil {
		return nil, err
	}
	path, err := repo.Fetch(ctx, file, limit)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func expectWeights(t *testing.T, c *Client, name string) {
	t.Helper()
	if got, err := fetch(t.Context(), c, name, weightsFile); err != nil || !bytes.Equal(got, weights) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func expectFailure(t *testing.T, c *Client, name, want string) {
	t.Helper()
	if _, err := fetch(t.Context(), c, name, weightsFile); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	if found, _ := filepath.Glob(filepath.Join(c.CacheDir, "*", "snapshots", "*", "*")); len(found) > 0 {
		t.Errorf("a failure left %v", found)
	}
}

func TestCacheHasPythonsLayoutAndNeedsNoNetwork(t *testing.T) {
	server, client := start(t)
	var reported int64
	client.Progress = func(_ string, done, total int64) { reported = done + total }
	expectWeights(t, client, model)
	if reported != 2*int64(len(weights)) {
		t.Errorf("progress ended at %d", reported)
	}
	for range 2 {
		if _, err := fetch(t.Context(), client, model, "config.json"); err != nil {
			t.Fatal(err)
		}
		if _, err := fetch(t.Context(), client, model, "absent.json"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("a missing file gave %v", err)
		}
		expectWeights(t, client, "gpt2")
		if n := server.Requests.Swap(0); client.Progress == nil && n > 0 {
			t.Errorf("%d requests were made for cached files", n)
		}
		client.Progress = nil
	}
	root := filepath.Join(server.Home, "hub", "models--openai-community--gpt2")
	for name, want := range map[string]string{
		"refs/main": hubtest.Commit,
		"snapshots/" + hubtest.Commit + "/config.json": "{}\n",
		".no_exist/" + hubtest.Commit + "/absent.json": "",
	} {
		if got, err := os.ReadFile(filepath.Join(root, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	target, err := os.Readlink(filepath.Join(root, "snapshots", hubtest.Commit, weightsFile))
	if want := fmt.Sprintf("../../blobs/%x", sha256.Sum256(weights)); err == nil && filepath.ToSlash(target) != want {
		t.Errorf("the link leads to %s, want %s", target, want)
	}
}

func TestOfflineMakesNoRequest(t *testing.T) {
	server, _ := start(t)
	t.Setenv("HF_HUB_OFFLINE", "yes")
	expectFailure(t, FromEnv(), model, "HF_HUB_OFFLINE")
	if server.Requests.Load() > 0 {
		t.Error("a request was made")
	}
}

func TestDownloadCarriesOnAfterFailures(t *testing.T) {
	for _, honoursRange := range []bool{true, false} {
		server, client := start(t)
		var attempt atomic.Int32
		server.Intercept = func(w http.ResponseWriter, r *http.Request, storage bool) bool {
			if !storage {
				return false
			}
			switch attempt.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
				_, _ = w.Write(weights[:4003])
			default:
				if got := r.Header.Get("Range"); got != "bytes=4003-" {
					t.Errorf("asked for %q", got)
				}
				if !honoursRange {
					r.Header.Del("Range")
				}
				return false
			}
			return true
		}
		expectWeights(t, client, model)
		if attempt.Load() != 3 {
			t.Errorf("it took %d attempts", attempt.Load())
		}
	}
}

func TestBadAnswers(t *testing.T) {
	for _, c := range []struct {
		want    string
		storage bool
		status  int
		header  map[string]string
		body    []byte
	}{
		{want: "checksum", storage: true, status: 200, body: make([]byte, len(weights))},
		{want: "checksum", storage: true, status: 200, body: make([]byte, 2*len(weights))},
		{want: "try again later", status: 500},
		{want: "check the name", status: 401},
		{want: "gated", status: 403, header: map[string]string{"X-Error-Code": "GatedRepo"}},
		{want: "expired", status: 401, header: map[string]string{"X-Error-Message": "Invalid credentials in Authorization header"}},
		{want: "disabled", status: 403, header: map[string]string{"X-Error-Message": "Access to this resource is disabled."}},
		{want: "no main branch", status: 404, header: map[string]string{"X-Error-Code": "RevisionNotFound"}},
		{want: "403 Forbidden for model.safetensors; try again", storage: true, status: 403},
		{want: "404 Not Found for model.safetensors; try again", storage: true, status: 404},
		{want: "too many redirects", status: 302, header: map[string]string{"Location": "/again"}},
		{want: "HF_ENDPOINT", status: 200, body: []byte("<html>Sign in to this network")},
		{want: "no valid commit", status: 200, header: map[string]string{"X-Repo-Commit": "../../x", "ETag": "a"}},
		{want: "no valid commit", status: 200, header: map[string]string{"X-Repo-Commit": hubtest.Commit, "ETag": "../x"}},
		{want: "larger than the limit", status: 200, header: map[string]string{
			"X-Repo-Commit": hubtest.Commit, "ETag": "a", "X-Linked-Size": "99999999999",
		}},
	} {
		server, client := start(t)
		server.Intercept = func(w http.ResponseWriter, _ *http.Request, storage bool) bool {
			if storage != c.storage {
				return false
			}
			for key, value := range c.header {
				w.Header().Set(key, value)
			}
			w.WriteHeader(c.status)
			_, _ = w.Write(c.body)
			return true
		}
		expectFailure(t, client, model, c.want)
	}
}

func TestSilenceAndCancellingEndTheWait(t *testing.T) {
	server, client := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	server.Intercept = func(_ http.ResponseWriter, r *http.Request, _ bool) bool {
		cancel()
		<-r.Context().Done()
		return true
	}
	if _, err := fetch(ctx, client, model, weightsFile); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	client.Timeout = 5 * time.Millisecond
	expectFailure(t, client, model, "no answer for 5ms")
}

func TestTokenGoesOnlyToTheHub(t *testing.T) {
	server, _ := start(t)
	t.Setenv("HF_TOKEN", "made-up-token\n")
	var echo atomic.Bool
	server.Intercept = func(w http.ResponseWriter, r *http.Request, storage bool) bool {
		got := r.Header.Get("Authorization")
		if storage && got != "" || !storage && got != "Bearer made-up-token" {
			t.Errorf("storage %v got the authorization %q", storage, got)
		}
		if !echo.Load() {
			return false
		}
		w.Header().Set("Location", "/%zz"+got) // net/http quotes a bad address in its error
		w.WriteHeader(http.StatusFound)
		return true
	}
	client := FromEnv()
	client.Backoff = time.Millisecond
	expectWeights(t, client, model)
	echo.Store(true)
	if _, err := fetch(t.Context(), client, model, "config.json"); err == nil || strings.Contains(err.Error(), "made-up-token") {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	server, client := start(t)
	var downloads atomic.Int32
	server.Intercept = func(_ http.ResponseWriter, _ *http.Request, storage bool) bool {
		if storage {
			downloads.Add(1)
		}
		return false
	}
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { expectWeights(t, client, model) })
	}
	group.Wait()
	if downloads.Load() != 1 {
		t.Errorf("there were %d downloads", downloads.Load())
	}
}

func blobs(c *Client) []string {
	found, _ := filepath.Glob(filepath.Join(c.CacheDir, "*", "blobs", "*"))
	return found
}

func TestALaterCommandCarriesOn(t *testing.T) {
	server, client := start(t)
	var served, quota atomic.Int64
	server.Intercept = func(w http.ResponseWriter, r *http.Request, storage bool) bool {
		if !storage {
			return false
		}
		if quota.Add(-1) < 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return true
		}
		at := served.Add(1000) - 1000
		if got := r.Header.Get("Range"); at > 0 && got != fmt.Sprintf("bytes=%d-", at) {
			t.Errorf("asked for %q with %d bytes at hand", got, at)
		}
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write(weights[at:][:1000])
		return true
	}
	for range 2 {
		quota.Store(2)
		expectFailure(t, client, model, "try again")
		if len(blobs(client)) != 1 {
			t.Errorf("a failure left %v", blobs(client))
		}
	}
	quota.Store(6) // more attempts than are allowed without progress
	expectWeights(t, client, model)
	if len(blobs(client)) != 1 {
		t.Errorf("the download left %v", blobs(client))
	}
}

func TestOnlyNewBytesRenewTheRetries(t *testing.T) {
	for _, resumes := range []bool{true, false} {
		server, client := start(t)
		var requests, served atomic.Int64
		server.Intercept = func(w http.ResponseWriter, _ *http.Request, storage bool) bool {
			switch {
			case !storage:
				return false
			case requests.Add(1)%maxAttempts != 0:
				w.WriteHeader(http.StatusBadGateway)
			case resumes:
				w.WriteHeader(http.StatusPartialContent)
				_, _ = w.Write(weights[served.Add(1000)-1000:][:1000])
			default:
				_, _ = w.Write(weights[:1000])
			}
			return true
		}
		if resumes {
			expectWeights(t, client, model)
		} else {
			expectFailure(t, client, model, "only 1000 of")
		}
	}
}

// Without locks, a second process must not write to the file that the first goes on to name.
func TestWithoutLocksADownloadSpoilsNoOther(t *testing.T) {
	for _, late := range [][]byte{weights, make([]byte, len(weights))} {
		server, client := start(t)
		lock := filepath.Join(client.CacheDir, ".locks", "models--openai-community--gpt2", fmt.Sprintf("%x.lock", sha256.Sum256(weights)))
		if err := os.MkdirAll(lock, 0o777); err != nil {
			t.Fatal(err)
		}
		var downloads atomic.Int32
		server.Intercept = func(w http.ResponseWriter, _ *http.Request, storage bool) bool {
			if !storage || downloads.Add(1) == 2 {
				return false
			}
			expectWeights(t, client, model) // overtakes the download that is waiting for this answer
			_, _ = w.Write(late)
			return true
		}
		expectWeights(t, client, model)
		if len(blobs(client)) != 1 {
			t.Errorf("the downloads left %v", blobs(client))
		}
	}
}

func TestADownloadSurvivesTheRemovalOfItsPartialFile(t *testing.T) {
	server, client := start(t)
	var downloads atomic.Int32
	server.Intercept = func(_ http.ResponseWriter, _ *http.Request, storage bool) bool {
		if storage && downloads.Add(1) == 1 {
			for _, path := range blobs(client) {
				_ = os.Remove(path) // Windows refuses, and so has no such trouble
			}
		}
		return false
	}
	expectWeights(t, client, model)
}

func TestAMirrorThatRedirectsToTheHub(t *testing.T) {
	server, client := start(t)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, server.URL+r.URL.Path, http.StatusPermanentRedirect)
	}))
	defer mirror.Close()
	server.Intercept = func(_ http.ResponseWriter, r *http.Request, _ bool) bool {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the token followed a redirect to %s", r.URL)
		}
		return false
	}
	client.Endpoint, client.Token = mirror.URL, "made-up-token"
	expectFailure(t, client, "owner/private", "set HF_ENDPOINT to the hub itself")
	if got, err := fetch(t.Context(), client, model, "config.json"); err != nil || string(got) != "{}\n" {
		t.Errorf("got %q, %v", got, err)
	}
	expectWeights(t, client, model)
}

func TestSameOrigin(t *testing.T) {
	hub, _ := url.Parse("https://hub.example")
	for address, want := range map[string]bool{
		"https://HUB.example:443/a": true, "http://hub.example": false, "http://hub.example:443": false,
		"https://hub.example:8443": false, "https://cdn.hub.example": false,
	} {
		if other, _ := url.Parse(address); sameOrigin(other, hub) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}

func TestAGarbledTokenIsMendedOrNamed(t *testing.T) {
	server, _ := start(t)
	t.Setenv("HF_TOKEN", "\ufeffmade-up\r\n-token ")
	if FromEnv().Token != "made-up-token" {
		t.Errorf("got %q", FromEnv().Token)
	}
	t.Setenv("HF_TOKEN", "made-up\x1b[200~")
	expectFailure(t, FromEnv(), model, "set HF_TOKEN again")
	if server.Requests.Load() > 0 {
		t.Error("a request was made")
	}
}

// The replies have no Location, so every request stays with the stand-in.
func FuzzReplies(f *testing.F) {
	f.Add(uint16(200), uint16(200), hubtest.Commit, `W/"a"`, "2", "", []byte("ab"))
	f.Add(uint16(302), uint16(206), hubtest.Commit, "da23614e02469a0d7c7bd1bdab5c9c474b1904dc", "-1", "", []byte("ab"))
	f.Add(uint16(200), uint16(200), hubtest.Commit, strings.Repeat("\x01", 1000), "", "", []byte{})
	f.Add(uint16(404), uint16(500), "../a", "..", "99999999999", "EntryNotFound", []byte{})
	f.Fuzz(func(t *testing.T, head, get uint16, commit, etag, size, code string, body []byte) {
		server, client := start(t)
		client.Backoff = 0
		server.Intercept = func(w http.ResponseWriter, r *http.Request, _ bool) bool {
			maps.Copy(w.Header(), http.Header{"X-Repo-Commit": {commit}, "Etag": {etag}, "X-Linked-Size": {size}, "X-Error-Code": {code}})
			w.WriteHeader(min(max(int(map[string]uint16{http.MethodHead: head, http.MethodGet: get}[r.Method]), 200), 599))
			_, _ = w.Write(body)
			return true
		}
		got, err := fetch(t.Context(), client, model, weightsFile)
		if err == nil && len(got) > 0 && !bytes.HasPrefix(bytes.Repeat(body, len(got)/max(len(body), 1)+1), got) {
			t.Errorf("%q was sent, and %q kept", body, got)
		}
		if err != nil && (len(err.Error()) > 500 || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
			t.Errorf("the error is %q", err)
		}
		if entries, _ := os.ReadDir(server.Home); slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() != "hub" }) {
			t.Errorf("%v were written beside the cache", entries)
		}
	})
}

func FuzzNamesStayInTheirFolder(f *testing.F) {
	for _, name := range []string{"a/b", "../a", "a/..", "/a", `a\..\..\b`, "a/b/c", "C:a", ".", "", "a\n", "a@../../b", "a@refs/pr/1", "a@/b", "a@"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if IsFileName(name) && (filepath.Base(name) != name || strings.ContainsAny(name, "/\\:\n") || name[0] == '.') {
			t.Errorf("%q passed as a file name", name)
		}
		if repo, err := (&Client{CacheDir: "cache"}).Repo(name); err == nil &&
			(filepath.Dir(repo.path()) != "cache" || !filepath.IsLocal(repo.revision)) {
			t.Errorf("%q leads to %s", name, repo.path())
		}
	})
}
