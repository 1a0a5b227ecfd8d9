package data

import (
	"cmp"
	"crypto/sha256"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/inputs"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/tokenizer"
)

// deduplicate leaves out what would be read twice, and what the options exclude.
func (b *builder) deduplicate(sources []source) ([]source, error) {
	sources = b.dropRepeats(sources)
	b.markExcluded(sources)
	sources = b.dropCopies(sources)
	isLeft := func(s source) bool { return !s.excluded && !s.empty }
	if !slices.ContainsFunc(sources, isLeft) {
		for i := range sources {
			sources[i].excluded = false
		}
	}
	sources, err := b.dropTokensOfTexts(sources)
	if err != nil || !slices.ContainsFunc(sources, isLeft) {
		return sources, err
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if s.excluded {
			return SkipExcluded, "excluded"
		}
		return "", ""
	}), nil
}

// dropRepeats leaves out a file that was already reached by another name or link.
func (b *builder) dropRepeats(sources []source) []source {
	seen := map[[2]int64][]source{}
	return b.drop(sources, func(s source) (SkipReason, string) {
		var key [2]int64
		if s.isFile() {
			key = [2]int64{s.info.Size(), s.info.ModTime().UnixNano()}
		}
		for _, first := range seen[key] {
			if first.path == s.path {
				return SkipDuplicate, "named twice"
			} else if os.SameFile(first.info, s.info) {
				return SkipDuplicate, "the same file as " + first.path
			}
		}
		seen[key] = append(seen[key], s)
		return "", ""
	})
}

// markExcluded marks the files that have the bytes of one in Options.Exclude, compressed or not.
func (b *builder) markExcluded(sources []source) {
	byHead := map[string][]string{}
	for _, path := range b.options.Exclude {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			head := b.checksum(path, textio.HeadSize)
			byHead[head] = append(byHead[head], path)
		}
	}
	if len(byHead) == 0 {
		return
	}
	sums := map[string]string{}
	whole := func(path string) string {
		if sums[path] == "" {
			sums[path] = b.checksum(path, math.MaxInt64)
		}
		return sums[path]
	}
	for i, s := range sources {
		if s.isFile() && !s.empty {
			sources[i].excluded = slices.ContainsFunc(byHead[b.checksum(s.path, textio.HeadSize)], func(path string) bool {
				info, _ := os.Stat(path)
				return os.SameFile(info, s.info) || whole(path) == whole(s.path)
			})
		}
	}
}

// checksum sums a file's first bytes after decompression. One that can't be read equals no other.
func (b *builder) checksum(path string, size int64) string {
	in, err := openFile(b.ctx, path, nil)
	if err != nil {
		return path
	}
	defer in.close()
	sum := sha256.New()
	if _, err := io.Copy(sum, io.LimitReader(in.r, size)); err != nil {
		return path
	}
	return string(sum.Sum(nil))
}

var shardNumber = regexp.MustCompile(`_\d{6}\.bin$`)

// groupShards groups the shards that tokenize wrote together, and gives any other file a group of its own.
func groupShards(sources []source) (groups [][]source) {
	index := map[string]int{}
	for _, s := range sources {
		name := shardNumber.ReplaceAllString(s.path, "_")
		i, ok := index[name]
		if !ok {
			i, index[name], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], s)
	}
	return groups
}

// stem returns an absolute path without its shard number and its backup, compression and format suffixes.
func stem(path string) string {
	for _, backup := range []string{"~", ".bak", ".orig"} {
		path = strings.TrimSuffix(path, backup)
	}
	path = uncompressed(shardNumber.ReplaceAllString(path, ".bin"))
	if readerByExtension(path) != nil {
		path = strings.TrimSuffix(path, filepath.Ext(path))
	}
	absolute, _ := filepath.Abs(path)
	return cmp.Or(absolute, path)
}

// dropCopies leaves out x.txt.gz beside x.txt, x.parquet beside x.csv and the like, if they give the same tokens.
func (b *builder) dropCopies(sources []source) []source {
	type groupKey struct {
		stem   string
		tokens bool
	}
	byStem := map[groupKey][][]source{}
	for _, group := range groupShards(slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return !s.isFile() || s.empty })) {
		key := groupKey{stem(group[0].path), group[0].format == Tokens}
		byStem[key] = append(byStem[key], group)
	}
	originals, excluded := map[string]string{}, map[string]bool{}
	for _, all := range byStem {
		if len(all) == 1 {
			continue
		}
		firsts := map[digest]string{}
		for _, group := range all {
			sum, _, err := b.sumTokens(group, tokenizer.Bytes())
			if err != nil {
				continue // reading it will report that
			}
			firsts[sum] = cmp.Or(firsts[sum], group[0].path)
			if firsts[sum] != group[0].path {
				for _, s := range group {
					originals[s.path] = firsts[sum]
				}
				excluded[firsts[sum]] = excluded[firsts[sum]] || group[0].excluded && len(group) == 1
			}
		}
	}
	for i, s := range sources {
		sources[i].excluded = s.excluded || excluded[s.path]
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if original := originals[s.path]; original != "" {
			return SkipDuplicate, "a copy of " + original
		}
		return "", ""
	})
}

// dropTokensOfTexts leaves out token files that were made from the texts beside them. In a folder
// or glob, others are refused: they may be of an earlier or a larger version of those texts.
func (b *builder) dropTokensOfTexts(sources []source) ([]source, error) {
	if b.scanning() {
		return b.dropTokens(sources), nil
	}
	place := func(s source) string { return cmp.Or(s.found, filepath.Dir(s.path)) }
	var places []string
	texts, tokens := map[string][]source{}, map[string][]source{}
	for _, s := range sources {
		switch {
		case !s.isFile() || s.empty:
		case s.format != Tokens:
			texts[place(s)] = append(texts[place(s)], s)
		case !s.excluded:
			places, tokens[place(s)] = append(places, place(s)), append(tokens[place(s)], s)
		}
	}
	copies := map[string]bool{}
	for _, at := range slices.Compact(places) {
		if !slices.ContainsFunc(texts[at], func(s source) bool { return !s.excluded }) {
			continue
		}
		others, err := b.markTokensOf(texts[at], tokens[at], copies)
		if err != nil {
			return nil, err
		}
		if len(others) > 0 && others[0].found != "" {
			return nil, &inputs.MixedError{Input: at, Text: texts[at][0].path, Tokens: others[0].path}
		}
	}
	return b.drop(sources, func(s source) (SkipReason, string) {
		if copies[s.path] {
			return SkipDuplicate, "the tokens of the text beside it"
		}
		return "", ""
	}), nil
}

// markTokensOf marks the token files that hold just the texts, or just the one of their own name, and returns the others.
func (b *builder) markTokensOf(texts, tokens []source, copies map[string]bool) (others []source, err error) {
	type key struct {
		stem      string
		tokenizer string
	}
	sums := map[key]digest{}
	for _, group := range groupShards(tokens) {
		want, made, err := b.sumTokens(group, b.options.Tokenizer)
		if err != nil {
			return nil, err
		}
		t, name := b.likelyTokenizer(made), stem(group[0].path)
		candidates := map[string][]source{name: slices.DeleteFunc(slices.Clone(texts), func(s source) bool { return stem(s.path) != name }), "": texts}
		same := false
		for _, of := range []string{name, ""} {
			k := key{of, t.Name()}
			if _, known := sums[k]; !known && !same {
				sums[k], _, err = b.sumTokens(candidates[of], t)
			}
			if err != nil {
				return nil, err
			}
			same = same || sums[k] == want
		}
		for _, s := range group {
			copies[s.path] = same
		}
		if !same {
			others = append(others, group...)
		}
	}
	return others, nil
}

// likelyTokenizer returns the one to tokenize texts with, to see whether they give these token files.
func (b *builder) likelyTokenizer(files []Source) *tokenizer.Tokenizer {
	if t, err := tokenizer.ByName(files[0].Tokenizer); err == nil {
		return t
	}
	switch {
	case files[0].Tokenizer != "":
		return b.options.Tokenizer
	case slices.ContainsFunc(files, func(s Source) bool { return s.LargestID >= int64(tokenizer.Bytes().VocabSize()) }):
		return tokenizer.GPT2()
	}
	return tokenizer.Bytes()
}

// sumTokens reads sources only for the checksum of their tokens, and what is learned of each.
func (b *builder) sumTokens(sources []source, t *tokenizer.Tokenizer) (sum digest, read []Source, err error) {
	options := b.options
	options.Tokenizer, options.NoSeparators, options.Warn, options.Progress = t, false, nil, nil
	corpus, err := build(b.ctx, options, func(inner *builder) error {
		inner.sumOnly = true
		if b.examples != nil {
			inner.examples = &exampleBuilder{b: inner, options: b.examples.options}
		}
		inner.records = b.records
		err := cmp.Or(inner.readAll(sources), inner.endText())
		sum = inner.sum
		return err
	})
	if err != nil {
		return sum, nil, err
	}
	return sum, corpus.sources, corpus.Close()
}
