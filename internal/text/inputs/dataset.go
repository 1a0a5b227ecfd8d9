package inputs

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// A Role is what a file's name says that it is.
type Role string

// The roles. All but Data are phrases for people.
const (
	Data        Role = ""
	Card        Role = "a card or licence"     // text, unless it is part of a data set
	Description Role = "a data set's metadata" // only data sets have one
	Settings    Role = "settings or metadata"  // may be all the data there is
	Stray       Role = "a log or a system file"
	Script      Role = "a data set's own script" // text, unless it is part of a data set
)

type rule struct {
	role Role
	name *regexp.Regexp
}

// rules are compiled on first use, since a small run would notice their memory.
var rules = sync.OnceValue(func() []rule {
	return []rule{
		{Card, regexp.MustCompile(`^(?:(?:read_?me|licen[cs]es?|copying|copyright|notice|citation|changelog|authors|contributing|code_of_conduct|terms_of_use|data(?:set)?[-_]?(?:card|sheet))` +
			`(?:\.txt|(?:[-_.][\w.-]+)?\.(?:md|rst|html|cff|bib))?|(?:licen[cs]e|readme)[-_][\w-]+(?:[\d.]*\.txt)?)$`)},
		{Description, regexp.MustCompile(`^(?:(?:dataset[-_](?:infos?|dict|metadata)|datapackage|[\w-]*croissant)\.json(?:ld)?|meta\.pkl)$`)},
		{Settings, regexp.MustCompile(`^(?:(?:(?:[\w.-]+[-_.])?metadata|meta|state|stats|statistics|info|index|schema|manifest|config|package|` +
			`vocab|tokenizer|tokenizer_config|special_tokens_map)\.json|(?:metadata|stats|statistics)\.(?:jsonl|csv|tsv|ya?ml|xml|txt)|` +
			`merges\.txt|(?:md5|sha\d+|check)sums?(?:\.txt)?|.+\.(?:md5|sha\d+|crc))$`)},
		{Stray, regexp.MustCompile(`^(?:nohup\.out|slurm-[\d_]+\.(?:out|err)|desktop\.ini|thumbs\.db)$`)},
		{Script, regexp.MustCompile(`\.(?:py|sh|ipynb|ya?ml|toml)$`)},
	}
})

// RoleOf returns the role that a file's name shows.
func RoleOf(path string) Role {
	name := strings.ToLower(filepath.Base(path))
	for _, r := range rules() {
		if r.name.MatchString(name) {
			return r.role
		}
	}
	return Data
}

var hubCard = regexp.MustCompile(`\A(?:\x{feff})?---\r?\n(?:.*\n)*?(?:dataset_info|configs|task_categories|size_categories|pretty_name|license):`)

// IsHubCard reports whether a file starts with the front matter of a data set on Hugging Face's hub.
func IsHubCard(path string) bool { return hubCard.Match(head(path)) }

var trainLog = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A(?:(?:train: |nohup: |skipped ).*\n)*(?:\w+ kernels on \d+ thread.*\nmodel: |\{"event":"start","kernel":)`)
})

// TrainOutput returns "a trace" or "a log of train" for the start of such a file, and otherwise "".
func TrainOutput(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("{")) && bytes.Contains(start[:min(len(start), 64)], []byte(`"traceEvents":`)):
		return Trace
	case bytes.Contains(start, []byte("kernel")) && trainLog().Match(start):
		return "a log of train"
	}
	return ""
}

// Trace is what TrainOutput calls a trace in Chrome's format.
const Trace = "a trace"

// IsTrace reports whether a file is one.
func IsTrace(path string) bool { return TrainOutput(head(path)) == Trace }

// ModelFolder returns "a run" or "a model" if a folder is one, and otherwise "".
func ModelFolder(folder string) string {
	entries, _ := os.ReadDir(folder)
	var config, weights bool
	for _, entry := range entries {
		name := entry.Name()
		if name == "run.json" && entry.Type().IsRegular() && bytes.Contains(head(filepath.Join(folder, name)), []byte(`"gradus-run"`)) {
			return "a run"
		}
		config = config || slices.Contains([]string{"config.json", "adapter_config.json", "manifest.json"}, name)
		weights = weights || strings.HasSuffix(name, ".safetensors") || strings.HasPrefix(name, "pytorch_model") || name == "adapter_model.bin"
	}
	if config && weights {
		return "a model"
	}
	return ""
}

// head returns nothing for a file that can't be read. Whoever then reads it reports that.
func head(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 4<<10))
	return start
}

// MixedError reports a folder or glob with both texts and token files that were not made from just those.
type MixedError struct{ Input, Text, Tokens string }

func (e *MixedError) Error() string {
	return fmt.Sprintf("%s has both text, such as %s, and other tokens than that text's, in %s; choose one kind with a glob, or give a glob for each",
		e.Input, e.Text, e.Tokens)
}

var splitNames = map[string]string{
	"train": "train", "training": "train",
	"validation": "validation", "valid": "validation", "val": "validation", "dev": "validation", "eval": "validation",
	"test": "test", "testing": "test",
}

// Split returns "train", "validation", "test" or "" for a file under root. A folder with just a
// split's name decides. Failing that, the last word of the path that is one does.
func Split(root, path string) string {
	relative, err := filepath.Rel(root, path)
	if err != nil {
		return ""
	}
	relative = strings.ToLower(filepath.ToSlash(relative))
	for part := range strings.SplitSeq(relative, "/") {
		if split := splitNames[part]; split != "" {
			return split
		}
	}
	for _, word := range slices.Backward(strings.FieldsFunc(relative, func(r rune) bool { return !unicode.IsLetter(r) })) {
		if split := splitNames[strings.TrimSuffix(word, "set")]; split != "" {
			return split
		}
	}
	return ""
}
