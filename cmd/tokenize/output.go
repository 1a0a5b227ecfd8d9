package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// checkOutput refuses to replace anything but a token file: `tokenize -o *.txt` must not lose a text.
func checkOutput(path string) error {
	info, err := os.Stat(path)
	switch {
	case os.IsPathSeparator(path[len(path)-1]), err == nil && info.IsDir():
		return fmt.Errorf("%s is a folder; give -o the name of a file, such as %s", path, filepath.Join(path, "tokens.bin"))
	case err != nil:
		if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
			return fmt.Errorf("can't write %s: there is no folder %s; make it first", path, filepath.Dir(path))
		}
		return nil
	case !info.Mode().IsRegular():
		return nil
	}
	kind, err := kindOf(path)
	if err == nil && kind != filekind.Tokens && kind != filekind.Empty {
		err = fmt.Errorf("%s exists and is %s; remove it, or give -o another name", path, kind)
	}
	return err
}

func kindOf(path string) (filekind.Kind, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return filekind.Unknown, err
	}
	file, err := os.Open(path)
	if err != nil {
		return filekind.Unknown, err
	}
	defer file.Close()
	return filekind.Sniff(file)
}

// write divides the tokens evenly, since llm.c refuses a last shard that is shorter than a batch.
func (s *settings) write(ctx context.Context, env *cli.Env, corpus *data.Corpus) error {
	paths, err := s.outputs(corpus)
	if err != nil {
		return err
	}
	each, extra := corpus.Len()/int64(len(paths)), corpus.Len()%int64(len(paths))
	start := func(i int) int64 { return int64(i)*each + min(int64(i), extra) }

	// Shards wait under hidden names until all are whole, so that a failure never mixes them with earlier ones.
	staged := slices.Clone(paths)
	for i, path := range paths {
		if len(paths) > 1 {
			staged[i] = filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
			defer os.Remove(staged[i])
		}
		part := corpus.Slice(start(i), start(i+1))
		if err := disk.Write(staged[i], func(w io.Writer) error { return part.WriteTokens(ctx, w) }); err != nil {
			return err
		}
	}
	for i, path := range paths {
		if staged[i] != path {
			if err := os.Rename(staged[i], path); err != nil {
				return err
			}
		}
	}
	if err := s.removeStale(env, slices.Concat(paths, corpus.Files())); err != nil {
		return err
	}
	for i, path := range paths {
		tokens := start(i+1) - start(i)
		env.Printf("%s: %s tokens\n", cli.OneLine(path), humanize.Comma(tokens))
		if env.JSON {
			if err := env.Emit(map[string]any{"path": path, "tokens": tokens}); err != nil {
				return err
			}
		}
	}
	return nil
}

// earlierOutputs returns the token files that this -o has written before, whole or as shards.
func (s *settings) earlierOutputs() (paths []string) {
	folder, name := filepath.Split(s.out)
	shard := regexp.MustCompile(`^_\d{6}\.bin$`)
	entries, _ := os.ReadDir(filepath.Clean(folder))
	for _, entry := range entries {
		rest, ok := strings.CutPrefix(entry.Name(), strings.TrimSuffix(name, ".bin"))
		if entry.Name() != name && (!ok || !shard.MatchString(rest)) {
			continue
		}
		if kind, _ := kindOf(folder + entry.Name()); kind == filekind.Tokens {
			paths = append(paths, folder+entry.Name())
		}
	}
	return paths
}

// removeStale removes earlier outputs, which a glob or a folder would give beside the new ones.
func (s *settings) removeStale(env *cli.Env, keep []string) error {
	kept := newFileSet(keep)
	stale := slices.DeleteFunc(s.earlierOutputs(), kept.has)
	for _, path := range stale {
		if err := os.Remove(path); err != nil {
			return fmt.Errorf("%w; remove it, since the new files have its tokens too", err)
		}
	}
	if len(stale) > 0 {
		env.Notef("removed earlier token files of this -o (%d), such as %s", len(stale), stale[0])
	}
	return nil
}

// outputs returns the files to write, having checked that each may be replaced.
func (s *settings) outputs(corpus *data.Corpus) ([]string, error) {
	const maxShards = 1_000_000 // as many as the names can number
	paths := []string{s.out}
	if size := int64(min(s.shardTokens, tokenfile.MaxCount)); size > 0 {
		count := (corpus.Len()-1)/size + 1
		if count > maxShards {
			return nil, fmt.Errorf("%d tokens would make %d shards; raise -shard-tokens", corpus.Len(), count)
		}
		paths = make([]string, count)
		for i := range paths {
			paths[i] = s.shardPath(i)
		}
	} else if corpus.Len() > tokenfile.MaxCount {
		return nil, fmt.Errorf("%d tokens are too many for one file; give -shard-tokens 100000000", corpus.Len())
	}

	inputs := newFileSet(corpus.Files())
	for _, path := range paths {
		if err := checkOutput(path); err != nil {
			return nil, err
		}
		if inputs.has(path) {
			return nil, fmt.Errorf("%s is also among the inputs; remove it, or give -o a file elsewhere", path)
		}
	}
	return paths, nil
}

func (s *settings) shardPath(i int) string {
	return fmt.Sprintf("%s_%06d.bin", strings.TrimSuffix(s.out, ".bin"), i)
}

// A fileSet matches files by identity, so under any name or link.
type fileSet map[int64][]os.FileInfo

func newFileSet(paths []string) fileSet {
	bySize := fileSet{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			bySize[info.Size()] = append(bySize[info.Size()], info)
		}
	}
	return bySize
}

func (set fileSet) has(path string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(set[info.Size()], func(other os.FileInfo) bool { return os.SameFile(info, other) })
}
