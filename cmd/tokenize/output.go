package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/atomicfile"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/filekind"
	"github.com/gradus-ml/gradus/internal/tokenfile"
)

// printIDs streams the ids as one line: separated by spaces, or as {"ids":[...]}.
func printIDs(ctx context.Context, env *cli.Env, corpus *data.Corpus) error {
	opening, separator, closing := "", byte(' '), "\n"
	if env.JSON {
		opening, separator, closing = `{"ids":[`, ',', "]}\n"
	}
	line, buffer := []byte(opening), make([]int32, 16<<10)
	for position := int64(0); position < corpus.Len() && ctx.Err() == nil; position += int64(len(buffer)) {
		ids := buffer[:min(int64(len(buffer)), corpus.Len()-position)]
		if err := corpus.Read(ids, position); err != nil {
			return err
		}
		for i, id := range ids {
			if position > 0 || i > 0 {
				line = append(line, separator)
			}
			line = strconv.AppendInt(line, int64(id), 10)
		}
		if _, err := env.Stdout.Write(line); err != nil {
			return err
		}
		line = line[:0]
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := env.Stdout.Write(append(line, closing...))
	return err
}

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
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := filekind.Sniff(file)
	if err == nil && kind != filekind.Tokens && kind != filekind.Empty {
		err = fmt.Errorf("%s exists and is %s; remove it, or give -o another name", path, kind)
	}
	return err
}

// write divides the tokens evenly, since llm.c refuses a last shard that is shorter than a batch.
func (s *settings) write(ctx context.Context, env *cli.Env, corpus *data.Corpus) error {
	paths, err := s.outputs(corpus)
	if err != nil {
		return err
	}
	each, extra := corpus.Len()/int64(len(paths)), corpus.Len()%int64(len(paths))
	start := func(i int) int64 { return int64(i)*each + min(int64(i), extra) }
	for i, path := range paths {
		part := corpus.Slice(start(i), start(i+1))
		if err := atomicfile.Write(path, func(w io.Writer) error { return part.WriteTokens(ctx, w) }); err != nil {
			return err
		}
		env.Printf("%s: %s tokens\n", cli.OneLine(path), humanize.Comma(part.Len()))
		if env.JSON {
			if err := env.Emit(map[string]any{"path": path, "tokens": part.Len()}); err != nil {
				return err
			}
		}
	}
	if stale := s.shardPath(len(paths)); s.shardTokens > 0 {
		if _, err := os.Stat(stale); err == nil {
			env.Warnf("%s and any later shards are from an earlier run; remove them before training on a glob", stale)
		}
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

	bySize := map[int64][]os.FileInfo{}
	for _, input := range corpus.Files() {
		if info, err := os.Stat(input); err == nil {
			bySize[info.Size()] = append(bySize[info.Size()], info)
		}
	}
	for _, path := range paths {
		if err := checkOutput(path); err != nil {
			return nil, err
		}
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		for _, input := range bySize[info.Size()] {
			if os.SameFile(info, input) {
				return nil, fmt.Errorf("%s is also among the inputs; remove it, or give -o a file elsewhere", path)
			}
		}
	}
	return paths, nil
}

func (s *settings) shardPath(i int) string {
	return fmt.Sprintf("%s_%06d.bin", strings.TrimSuffix(s.out, ".bin"), i)
}
