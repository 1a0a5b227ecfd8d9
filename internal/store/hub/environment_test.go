package hub

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gradus-ml/gradus/internal/store/hub/hubtest"
)

func TestTokenIsFoundAsPythonFindsIt(t *testing.T) {
	if err := os.WriteFile(filepath.Join(hubtest.Isolate(t), "token"), []byte("saved\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// Each setting outranks those before it.
	for _, c := range []struct{ name, value, want string }{
		{"HF_TOKEN", " ", "saved"},
		{"HF_TOKEN", "", "saved"},
		{"HUGGING_FACE_HUB_TOKEN", "old", "old"},
		{"HF_TOKEN", "new", "new"},
		{"HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", ""},
	} {
		t.Setenv(c.name, c.value)
		if got := FromEnv().Token; got != c.want {
			t.Errorf("after %s the token is %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPathsExpandTheVariablesThatAreSet(t *testing.T) {
	hubtest.Isolate(t)
	t.Setenv("GRADUS_TEST_DISK", "disk")
	t.Setenv("HF_HUB_CACHE", "/$GRADUS_TEST_DISK/${GRADUS_TEST_DISK}2/$GRADUS_TEST_UNSET/a$")
	if got := FromEnv().CacheDir; got != "/disk/disk2/$GRADUS_TEST_UNSET/a$" {
		t.Errorf("the cache is %s", got)
	}
}

func TestRequestedWait(t *testing.T) {
	for rateLimit, want := range map[string]time.Duration{`"resolvers";r=0;t=55`: 55, `"api";r=10;t=55`: 7, "": 7} {
		if got := requestedWait(http.Header{"Ratelimit": {rateLimit}, "Retry-After": {"7"}}); got != want*time.Second {
			t.Errorf("%s: waiting %v", rateLimit, got)
		}
	}
}

func TestOnlyTheHubsOwnOriginIsTrusted(t *testing.T) {
	hub := &url.URL{Scheme: "https", Host: "hub.test"}
	for address, want := range map[string]bool{
		"https://HUB.test/a": true, "http://hub.test": false, "https://hub.test:8443": false,
		"https://cdn.hub.test": false, "https://hub.test.other.test": false, "https://hub.test@other.test": false,
	} {
		if parsed, err := url.Parse(address); err != nil || sameOrigin(parsed, hub) != want {
			t.Errorf("%s: want %v (%v)", address, want, err)
		}
	}
}
