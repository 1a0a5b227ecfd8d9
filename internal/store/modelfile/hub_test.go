package modelfile

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
)

func TestHubModelsOpenAgainWithoutTheNetwork(t *testing.T) {
	for name, files := range map[string]folder{"single": byteModel(t), "sharded": readFolder(t, "testdata/sharded-bf16")} {
		server := hubtest.Start(t, "owner/"+name, files)
		local := open(t, files.write(t))
		for _, offline := range []string{"", "", "1"} {
			t.Setenv("HF_HUB_OFFLINE", offline)
			cached := server.Requests.Load()
			if f := open(t, "owner/"+name); f.Recipe != local.Recipe || offline != "" && server.Requests.Load() != cached {
				t.Errorf("%s: got %+v after %d more requests", name, f.Recipe, server.Requests.Load()-cached)
			}
		}
		if !reflect.DeepEqual(logitsOf(t, load(t, "owner/"+name)), logitsOf(t, load(t, local.Name))) {
			t.Errorf("%s: the logits differ", name)
		}
	}
}

func TestHubRefusals(t *testing.T) {
	plain := readFolder(t, "testdata/plain")
	for want, files := range map[string]folder{
		"only gpt2":                   plain.withSetting(t, "model_type", "bert"),
		"no model.safetensors":        plain.with(huggingface.WeightsFile, nil),
		"no config.json":              {},
		"not a plain file in its own": plain.with(huggingface.WeightsFile, nil).with(huggingface.IndexFile, []byte(`{"weight_map":{"a":"../../a"}}`)),
	} {
		hubtest.Start(t, "owner/model", files).Intercept = func(_ http.ResponseWriter, r *http.Request, storage bool) bool {
			if storage {
				t.Errorf("%s was downloaded", r.URL.Path)
			}
			return false
		}
		_, err := Open(t.Context(), builtin.Table(), "owner/model", Options{})
		expectError(t, err, "owner/model: ", want)
	}
}

func TestMistypedPathsStayOffTheNetwork(t *testing.T) {
	server := hubtest.Start(t, "owner/model", nil)
	for _, name := range []string{"testdata/absent", "absent.bin", "./absent", "absent.bin@main", "a@b.bin", "a@../b", "testdata/absent@v1", "a/b/c", filepath.Join(os.TempDir(), "absent", "model")} {
		if _, err := Open(t.Context(), builtin.Table(), name, Options{}); !errors.Is(err, fs.ErrNotExist) || server.Requests.Load() > 0 {
			t.Errorf("%s: got %v after %d requests", name, err, server.Requests.Load())
		}
	}
}

const newerCommit = "abcdefabcdefabcdefabcdefabcdefabcdefabcd"

func TestRevisions(t *testing.T) {
	server := hubtest.Start(t, "owner/model", readFolder(t, "testdata/plain"))
	for _, ref := range []string{"v1.0", "refs/pr/3"} {
		server.Push(ref, newerCommit, readFolder(t, "testdata/unusual"))
	}
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		for revision, want := range map[string]string{
			"": "plain", "@main": "plain", "@" + hubtest.Commit: "plain", "@v1.0": "unusual", "@refs/pr/3": "unusual", "@" + newerCommit: "unusual",
		} {
			expectLogits(t, "owner/model"+revision, transformersLogits(t, want))
		}
	}
	if ref := contents(t, server.Home, "hub/models--owner--model/refs/refs/pr/3"); string(ref) != newerCommit {
		t.Errorf("the ref holds %q", ref)
	}
	t.Setenv("HF_HUB_OFFLINE", "")
	server.Requests.Store(0)
	open(t, "owner/model@"+newerCommit)
	if server.Requests.Load() > 0 {
		t.Error("the hub was asked about a cached commit")
	}
	_, err := Open(t.Context(), builtin.Table(), "owner/model@v9", Options{})
	expectError(t, err, "no v9 branch")
}

func TestACachedModelFollowsTheHubAndOutlivesIt(t *testing.T) {
	server := hubtest.Start(t, "owner/model", readFolder(t, "testdata/plain"))
	var fault atomic.Value
	fault.Store("")
	server.Intercept = func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		switch fault := fault.Load(); {
		case fault == "silent":
			<-r.Context().Done()
		case fault == "down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case fault == path.Base(r.URL.Path):
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	}
	open(t, "owner/model")
	server.Push("main", newerCommit, readFolder(t, "testdata/unusual"))

	for _, refused := range []string{"tokenizer.json", huggingface.WeightsFile} {
		fault.Store(refused)
		_, err := Open(t.Context(), builtin.Table(), "owner/model", Options{})
		expectError(t, err, "owner/model@"+hubtest.Commit)
	}

	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1")
	for _, name := range []string{"down", "silent"} {
		fault.Store(name)
		server.Requests.Store(0)
		warning := ""
		f, err := Open(t.Context(), builtin.Table(), "owner/model", Options{Warn: func(message string) { warning += message }})
		check(t, err)
		f.Close()
		if f.Commit != hubtest.Commit || server.Requests.Load() > 1 || !strings.Contains(warning, "cached commit 0123456") {
			t.Errorf("%s: got %s after %d requests, and %q", name, f.Commit, server.Requests.Load(), warning)
		}
	}

	fault.Store("")
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "60")
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		expectLogits(t, "owner/model", transformersLogits(t, "unusual"))
	}
}

func TestCheckFindsADamagedDownload(t *testing.T) {
	hubtest.Start(t, "owner/model", readFolder(t, "testdata/plain"))
	f := open(t, "owner/model")
	check(t, f.Check(t.Context()))
	blob, err := filepath.EvalSymlinks(filepath.Join(f.Path, huggingface.WeightsFile))
	check(t, err)
	if filepath.Base(blob) == huggingface.WeightsFile {
		t.Skip("without links, the cache keeps no checksum")
	}
	weights := contents(t, blob)
	weights[len(weights)-4] ^= 1
	check(t, os.WriteFile(blob, weights, 0o666))
	expectError(t, f.Check(t.Context()), "damaged", blob)
	check(t, os.Remove(blob))
	check(t, open(t, "owner/model").Check(t.Context()))
}
