package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/learn"
	"github.com/gradus-ml/gradus/tokenizer"
)

func (s *settings) checkLearn(names []string) error {
	for _, name := range []string{"print", "shard-tokens", "tokenizer"} {
		if s.flags.Given(name) {
			return cli.Usagef("-%s has no effect with -learn, which makes a new tokenizer; leave one out", name)
		}
	}
	switch {
	case s.learn < learn.MinSize || s.learn > learn.MaxSize:
		return cli.Usagef("-learn takes from %d tokens (each byte, and end-of-text) to %d; try -learn 4096", learn.MinSize, learn.MaxSize)
	case s.out == "" || s.out == "-":
		return cli.Usagef("-learn writes a folder; name it with -o DIR")
	case len(names) == 0:
		return cli.Usagef("name an input after -o %s, or - for standard input", cli.Quote(s.out))
	}
	s.out = filepath.Clean(s.out)
	return checkFolder(s.out, s.force)
}

// checkFolder finds out before the work whether dir may be written. It never lets a model lose its tokenizer.
func checkFolder(dir string, force bool) error {
	parent := filepath.Dir(dir)
	if disk.Taken(dir) {
		if err := checkReplaceable(dir, force); err != nil {
			return err
		}
		parent = dir
	} else if !disk.Exists(parent) {
		return fmt.Errorf("can't write %s: there is no folder %s; make it first", dir, parent)
	}
	probe, err := os.MkdirTemp(parent, ".tokenize")
	if err != nil {
		return fmt.Errorf("can't write in %s: %w; give -o another folder", parent, disk.Cause(err))
	}
	return os.Remove(probe)
}

func checkReplaceable(dir string, force bool) error {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s exists and is not a folder; give -o a new or empty folder", dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name()[0] == '.' })
	for _, entry := range entries {
		if name := entry.Name(); name != hftokenizer.TokenizerFile && name != hftokenizer.ConfigFile {
			return fmt.Errorf("%s already holds other files, such as %s; give -o a new or empty folder", dir, name)
		}
	}
	if len(entries) > 0 && !force {
		return fmt.Errorf("a tokenizer already exists in %s; give -force to replace it, or -o another folder", dir)
	}
	return nil
}

func (s *settings) runLearn(ctx context.Context, env *cli.Env, names []string) error {
	if err := s.checkLearn(names); err != nil {
		return err
	}
	words, err := s.countWords(ctx, env, names)
	if err != nil {
		return err
	}
	files, err := learn.Files(ctx, words, s.learn)
	if little, ok := errors.AsType[*learn.TooLittleError](err); ok {
		return fmt.Errorf("%w, so nothing was written; give more text, or -learn %d or less", err, little.Most)
	} else if err != nil {
		return err
	}
	err = disk.WriteInto(s.out, func(dir string) (err error) {
		for name, contents := range files {
			err = cmp.Or(err, disk.WriteBytes(filepath.Join(dir, name), contents))
		}
		return err
	})
	if err != nil {
		return err
	}
	env.Printf("%s: a tokenizer of %s tokens\n", cli.OneLine(s.out), humanize.Comma(int64(s.learn)))
	if env.JSON {
		return env.Emit(map[string]any{"path": s.out, "vocab_size": s.learn, "sampled": words.Sampled()})
	}
	return nil
}

func (s *settings) countWords(ctx context.Context, env *cli.Env, names []string) (*learn.Words, error) {
	options := s.data.Options(env, (*tokenizer.Tokenizer)(learn.Blank()))
	counter := learn.NewCounter(s.learn, cmp.Or(env.Threads, runtime.GOMAXPROCS(0)), options.LiteralEndOfText)
	read, err := dataflags.Scan(ctx, env, names, options, counter.Add)
	if err != nil {
		return nil, err
	}
	defer read.Close()
	if err := dataflags.CheckField(s.flags, read); err != nil {
		return nil, err
	}
	dataflags.NoteSkips(env, read)
	words := counter.Words()
	if words.Empty() {
		return nil, fmt.Errorf("there is no text in %s, so nothing was written; name an input that has some", strings.Join(names, ", "))
	}
	return words, nil
}
