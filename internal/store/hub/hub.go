// Package hub fetches a model's files from the Hugging Face hub into the cache
// that Python's huggingface_hub keeps, so that each finds what the other fetched.
//
// For the model owner/name, the cache holds
//
//	models--owner--name/refs/REVISION          the commit of a branch or tag
//	models--owner--name/snapshots/COMMIT/FILE  a link to the blob
//	models--owner--name/blobs/ETAG             the contents
//	models--owner--name/blobs/*.incomplete     one process's unfinished download
//	models--owner--name/.no_exist/COMMIT/FILE  the hub has no such file
//	.locks/models--owner--name/ETAG.lock       held while the blob is written
package hub

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Client holds the settings for one hub and one cache.
type Client struct {
	Endpoint string // such as https://huggingface.co
	CacheDir string
	Token    string // sent to Endpoint's own scheme, host and port alone
	Offline  bool   // use only the cache

	Timeout      time.Duration // how long the server may stay silent
	CheckTimeout time.Duration // how long to wait when checking a cached model for a newer commit
	Backoff      time.Duration // the wait before the first retry, which then doubles

	// Progress, if not nil, is called as a file arrives. total is -1 if unknown.
	Progress func(file string, done, total int64)
}

// FromEnv returns a client set up from the variables that huggingface_hub reads.
func FromEnv() *Client {
	home := envPath("HF_HOME")
	if home == "" {
		home = filepath.Join(cmp.Or(envPath("XDG_CACHE_HOME"), expandHome("~/.cache")), "huggingface")
	}
	return &Client{
		Endpoint:     strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		CacheDir:     cmp.Or(envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")),
		Token:        findToken(home),
		Offline:      isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		Timeout:      envSeconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
		CheckTimeout: envSeconds("HF_HUB_ETAG_TIMEOUT", 3),
		Backoff:      time.Second / 2,
	}
}

func envSeconds(name string, usual int64) time.Duration {
	seconds, err := strconv.ParseInt(os.Getenv(name), 10, 32)
	if err != nil || seconds <= 0 {
		seconds = usual
	}
	return time.Duration(seconds) * time.Second
}

func findToken(home string) string {
	if isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		return ""
	}
	if token := cleanToken(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	saved, _ := os.ReadFile(cmp.Or(envPath("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // most users have none
	return cleanToken(string(saved))
}

// cleanToken drops the line breaks of a pasted token, as Python does, and an editor's byte-order mark.
func cleanToken(token string) string {
	return strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "", "\ufeff", "").Replace(token))
}

// envPath expands ~ and the variables that are set, as Python does.
func envPath(name string) string {
	return variablePattern.ReplaceAllStringFunc(expandHome(os.Getenv(name)), func(variable string) string {
		if value, set := os.LookupEnv(strings.Trim(variable, "${}")); set {
			return value
		}
		return variable
	})
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	return path
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

var (
	modelPattern  = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)
	filePattern   = regexp.MustCompile(`^\w[\w.+-]{0,199}$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)

	variablePattern  = regexp.MustCompile(`\$(\w+|\{\w+\})`)
	rateLimitPattern = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`) // none remain for t seconds
)

// IsModelName reports whether the hub could have a model of this name, which may end in @REVISION.
func IsModelName(name string) bool {
	name, revision := SplitName(name)
	return modelPattern.MatchString(name) && !strings.Contains(name, "..") && !strings.Contains(name, "--") &&
		!strings.HasSuffix(name, ".git") && isRevision(revision)
}

// IsFileName reports whether name is a plain file name, which cannot lead out of its folder.
func IsFileName(name string) bool {
	return filePattern.MatchString(name) && filepath.IsLocal(name)
}

// IsOriginal reports whether name is one of OpenAI's four GPT-2 models, or DistilGPT2.
func IsOriginal(name string) bool { return alias(name) != "" }

// alias maps between the two names, with and without an owner, of an early model. For others it returns "".
func alias(name string) string {
	for _, full := range []string{
		"openai-community/gpt2", "openai-community/gpt2-medium", "openai-community/gpt2-large",
		"openai-community/gpt2-xl", "distilbert/distilgpt2",
	} {
		_, short, _ := strings.Cut(full, "/")
		switch name {
		case short:
			return full
		case full:
			return short
		}
	}
	return ""
}
