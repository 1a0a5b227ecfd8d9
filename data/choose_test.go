package data

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func record(text string) string { return fmt.Sprintf("{\"id\":1,\"text\":%q}\n", text) }

func TestWhatAFolderGives(t *testing.T) {
	const png, run = "\x89PNG\r\n\x1a\n\x00\x00", `{"format":"gradus-run","version":1}`
	splits := files{"train.jsonl": record("a"), "valid.jsonl": record("b"), "test.jsonl": record("c")}
	for name, c := range map[string]struct {
		files   files
		options Options
		inputs  string // "." if empty
		want    string
		skipped []SkipReason
	}{
		"texts and records": {files: files{"b.txt": "b", "a/z.jsonl": record("y") + record("z"), "empty": "", ".DS_Store": "\x00"}, want: "|y|z|b"},
		"binary files":      {files: files{"a.txt": "a", "b.png": png, "c.bin": "\x01\x02", "d.pdf": "%PDF-1.7\n%\xe2\xe3\n"}, want: "|a", skipped: []SkipReason{SkipNotData, SkipNotData, SkipNotData}},
		"nanoGPT":           {files: files{"train.bin": "\x01\x00", "val.bin": "\x02\x00", "readme.md": "r", "prepare.py": "p"}, want: "\x01", skipped: []SkipReason{SkipMetadata, SkipMetadata, SkipOtherSplit}},
		"forced tokens":     {files: files{"a.dat": "\x01\x00", "b.txt": strings.Repeat("words ", 9)}, options: Options{Format: Tokens}, want: "\x01", skipped: []SkipReason{SkipNotData}},

		"train":                {files: splits, want: "|a", skipped: []SkipReason{SkipOtherSplit, SkipOtherSplit}},
		"validation":           {files: splits, options: Options{Split: Validation}, inputs: "*.jsonl", want: "|b", skipped: []SkipReason{SkipOtherSplit, SkipOtherSplit}},
		"test in its place":    {files: files{"wiki.train.raw": "a", "wiki.test.raw": "c"}, options: Options{Split: Validation}, want: "|c", skipped: []SkipReason{SkipOtherSplit}},
		"no test":              {files: files{"train.txt": "a"}, options: Options{Split: Test}, want: "error: no test split"},
		"an empty train":       {files: files{"train.txt": "", "test.txt": "c"}, want: "error: only empty files"},
		"named splits":         {files: splits, inputs: "train.jsonl test.jsonl", want: "|a|c"},
		"split folders":        {files: files{"Train/my test.txt": "a", "dev/1.txt": "b", "LICENSE": "l"}, want: "|a", skipped: []SkipReason{SkipMetadata, SkipOtherSplit}},
		"numbered splits":      {files: files{"data/train-00000-of-00002.csv": "text\na", "data/train-00001-of-00002.csv": "text\nb", "data/test-00000.csv": "other\nc"}, want: "|a|b", skipped: []SkipReason{SkipOtherSplit}},
		"notes, not splits":    {files: files{"dev-log.txt": "a", "ideas.txt": "b", "train-times.txt": "c"}, want: "|a|b|c"},
		"a note beside splits": {files: files{"train.csv": "text\na", "test.csv": "text\nc", "labels.txt": "l"}, want: "|a", skipped: []SkipReason{SkipMetadata, SkipOtherSplit}},
		"a note beside train":  {files: files{"train.csv": "text\na", "more.txt": "m"}, want: "|m|a"},
		"system files":         {files: files{"train/1.txt": "a", "test/1.txt": "c", "Desktop.ini": "d", "slurm-12.out": "s"}, want: "|a", skipped: []SkipReason{SkipMetadata, SkipMetadata, SkipOtherSplit}},
		"logs": {
			files: files{"a.txt": "on kernels", "b.log": "train: warning: w\navx2 kernels on 2 threads\nmodel:    GPT-2", "c.jsonl": `{"event":"start","kernel":"neon"}`},
			want:  "|on kernels", skipped: []SkipReason{SkipModel, SkipModel},
		},
		"no train split":     {files: files{"test.txt": "a", "val.txt": "b"}, want: "|a|b"},
		"words within words": {files: files{"constraint.txt": "a", "contest.txt": "b"}, want: "|a|b"},

		"a card":            {files: files{"README.md": "r", "LICENSE.txt": "l", "dataset_infos.json": `{"a":1}`, "part-0.parquet": fixture(t, "groups.parquet")}, want: "|Café|She said \"no,\nnever\"; twice.|語\t😀|Café| padded ", skipped: []SkipReason{SkipMetadata, SkipMetadata, SkipMetadata}},
		"a card over text":  {files: files{"README.md": "---\nlicense: mit\n---\n", "poems.txt": "a"}, want: "|a", skipped: []SkipReason{SkipMetadata}},
		"notes and code":    {files: files{"README.md": "r", "a.txt": "a", "b.py": "b", "config.json": `{"a":1}`}, want: "|r|a|b", skipped: []SkipReason{SkipMetadata}},
		"only a card left":  {files: files{"README.md": "r", "data.arrow": "\xff\xff\xff\xff\x00"}, want: "error: save it as CSV or Parquet"},
		"not yet fetched":   {files: files{"README.md": "r", "a.parquet": "version https://git-lfs.github.com/spec/v1\n"}, want: "error: git lfs pull"},
		"another field":     {files: files{"a.txt": "a", "b.txt": `{"content":"b"}`}, want: `error: b.txt: line 1 has no field "text"`},
		"runs, models":      {files: files{"a.txt": "a", "runs/a/run.json": run, "runs/a/x/metrics.jsonl": `{"step":1}`, "m/config.json": "{}", "m/model.safetensors": "", "m/merges.txt": "m", "t.json": `{"displayTimeUnit":"ms","traceEvents":[]}`}, want: "|a", skipped: []SkipReason{SkipModel, SkipModel, SkipModel}},
		"a glob into a run": {files: files{"a.jsonl": record("a"), "r/run.json": run, "r/metrics.jsonl": `{"step":1}`}, inputs: "**/*.jsonl r", want: "|a", skipped: []SkipReason{SkipModel, SkipModel}},
		"a run itself":      {files: files{"run.json": run, "notes.txt": "a"}, want: "error: belong to a run or a model"},

		"overlapping inputs": {files: files{"d/a.txt": "a", "d/b.txt": "b"}, inputs: "d/b.txt d ./d/a.txt", want: "|b|a", skipped: []SkipReason{SkipDuplicate, SkipDuplicate}},
		"other editions":     {files: files{"a.txt": "a", "a.txt.gz": gzipped("a"), "a.txt~": "a", "b.csv": "text\nb", "b.jsonl": record("b")}, want: "|a|b", skipped: []SkipReason{SkipDuplicate, SkipDuplicate, SkipDuplicate}},
		"different works":    {files: files{"a.txt": "a", "a.txt.gz": gzipped("b"), "copy.txt": "a"}, want: "|a|b|a"},
		"shards of the text": {files: files{"a.txt": "a", "b.txt": "b", "t_000000.bin": llmcFile(50256, 64), "t_000001.bin": llmcFile(50256, 65), "b.bin": llmcFile(255, 'b')}, want: "|a|b", skipped: []SkipReason{SkipDuplicate, SkipDuplicate, SkipDuplicate}},
		"shards of a file":   {files: files{"t.bin": llmcFile(1, 2), "t_000000.bin": llmcFile(1), "t_000001.bin": llmcFile(2)}, want: "\x01\x02", skipped: []SkipReason{SkipDuplicate, SkipDuplicate}},
		"tokens of a split":  {files: files{"train.txt": "a", "val.txt": "b", "t.bin": llmcFile(50256, 64)}, want: "|a", skipped: []SkipReason{SkipOtherSplit, SkipDuplicate}},
		"other tokens":       {files: files{"a.txt": "a", "t.bin": llmcFile(9)}, want: "error: give a glob for each"},
		"a glob for each":    {files: files{"a.txt": "a", "t.bin": llmcFile(9)}, inputs: "*.txt *.bin", want: "|a\x09"},

		"excluded":       {files: files{"d/a.txt": "a", "d/b.txt": "b", "d/c.gz": gzipped("v"), "v.txt": "v"}, options: Options{Exclude: []string{"./d/b.txt", "v.txt", "-"}}, inputs: "d", want: "|a", skipped: []SkipReason{SkipExcluded, SkipExcluded}},
		"with its twin":  {files: files{"a.txt": "a", "v.csv": "text\nv", "v.jsonl": record("v")}, options: Options{Exclude: []string{"v.jsonl"}}, want: "|a", skipped: []SkipReason{SkipDuplicate, SkipExcluded}},
		"the same start": {files: files{"a": strings.Repeat("x", 9000) + "a", "v": strings.Repeat("x", 9000) + "v"}, options: Options{Exclude: []string{"v"}}, want: "|" + strings.Repeat("x", 9000) + "a", skipped: []SkipReason{SkipExcluded}},
		"nothing left":   {files: files{"a.txt": "a", "empty": ""}, options: Options{Exclude: []string{"a.txt"}}, want: "|a"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, c.files)
			warnings := 0
			c.options.Warn = func(message string) {
				if !strings.Contains(message, "no text in field") {
					warnings++
				}
			}
			if c.inputs == "" {
				c.inputs = "."
			}
			got, corpus := read(t, c.options, strings.Fields(c.inputs)...)
			same := slices.EqualFunc(corpus.Skipped(), c.skipped, func(s Skip, want SkipReason) bool { return s.Reason == want })
			if !matches(got, c.want) || !same || warnings != len(c.skipped) {
				t.Errorf("got %.200q and %d warnings, and skipped %v", got, warnings, corpus.Skipped())
			}
		})
	}
}

func TestLinksGiveAFileOnce(t *testing.T) {
	inFolder(t, files{"d/a.txt": "a"})
	if err := errors.Join(os.Symlink("a.txt", filepath.Join("d", "soft.txt")), os.Link("d/a.txt", "d/hard.txt")); err != nil {
		t.Skip("no links here:", err)
	}
	if got, _ := read(t, Options{}, "d"); got != "|a" {
		t.Errorf("got %q", got)
	}
}
