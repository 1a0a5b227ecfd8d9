// Command tokenize turns text into llm.c's token files, prints a text's ids, or learns a tokenizer.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/internal/cli/modelarg"
	"github.com/gradus-ml/gradus/internal/text/inputs"
)

func main() { cli.Main(command()) }

type settings struct {
	flags       *cli.Flags
	out         string
	shardTokens int
	print       string
	learn       int
	force       bool
	tokenizer   string
	data        dataflags.Settings
}

func command() cli.Command {
	return cli.Command{
		Name:    "tokenize",
		Summary: "Turn text into llm.c's token files, print a text's ids, or learn a tokenizer.",
		Usage:   "-o OUT.bin INPUT... | -print FILE | -learn N -o DIR INPUT...",
		Details: "An INPUT is text, records (JSON, CSV or Parquet) or a token file, with or without gzip or zstd; a folder or glob of them; " +
			"or - for standard input. Each text file or record is a document, and gets an end-of-text token before it. " +
			"Of a folder with splits, the train split is read.",
		Examples: []string{
			"tokenize -o books.bin books/",
			"tokenize -o web.bin -shard-tokens 100000000 -field content 'crawl/*.jsonl.gz'",
			"tokenize -tokenizer HuggingFaceTB/SmolLM2-135M -o books.bin books/",
			"echo 'Hello, world' | tokenize -print -",
			"tokenize -learn 4096 -o my-tokenizer books/",
		},
		MaxArgs: cli.Any,
		Setup: func(f *cli.Flags) cli.Action {
			s := settings{flags: f}
			f.Group("Output")
			f.StringVar(&s.out, "out", "", "write the tokens to `FILE`; with -learn, the tokenizer to that folder")
			f.Alias("o", "out")
			f.CountVar(&s.shardTokens, "shard-tokens", 0, 2, "write OUT_000000.bin, OUT_000001.bin... of at most `N` tokens each")
			f.StringVar(&s.print, "print", "", "print the ids of `FILE`, separated by spaces, adding none")
			f.CountVar(&s.learn, "learn", 0, 0, "learn a byte-level BPE tokenizer of `N` tokens, end-of-text among them")
			f.BoolVar(&s.force, "force", false, "with -learn, replace a tokenizer that is already in the folder")
			f.Group("Input")
			f.StringVar(&s.tokenizer, "tokenizer", "gpt2", "the tokenizer's `NAME`: "+modelarg.TokenizerHelp)
			s.data.Declare(f)
			return s.run
		},
	}
}

func (s *settings) run(ctx context.Context, env *cli.Env, names []string) error {
	switch {
	case s.flags.Given("learn"):
		return s.runLearn(ctx, env, names)
	case s.force:
		return cli.Usagef("-force is for -learn; token files are replaced without it")
	case s.print != "" && (s.out != "" || s.shardTokens != 0 || len(names) > 0):
		return cli.Usagef("-print takes one file, and no -o, -shard-tokens or other input")
	case s.print != "":
		names = []string{s.print}
	case s.out == "":
		return cli.Usagef("give -o OUT.bin and the inputs, or -print FILE")
	case s.out == "-":
		return cli.Usagef("-o takes the name of a file; -print writes to standard output")
	case len(names) == 0:
		return cli.Usagef("name an input after -o %s, or - for standard input", cli.Quote(s.out))
	default:
		if err := checkOutput(s.out); err != nil {
			return err
		}
	}
	t, err := modelarg.Tokenizer(ctx, env, s.tokenizer)
	if err != nil {
		return err
	}
	options := s.data.Options(env, t)
	if !s.flags.Given("tokenizer") {
		options.Tokenizer = nil // token files alone may then be of any
	}
	options.NoSeparators = s.print != ""
	corpus, err := s.open(ctx, env, names, options)
	if err != nil {
		return err
	}
	defer corpus.Close()
	if err := dataflags.CheckField(s.flags, corpus); err != nil {
		return err
	}
	if dataflags.HasText(corpus) && !s.flags.Given("tokenizer") { // one file must not hold two tokenizers' ids
		if err := dataflags.CheckTokens(corpus, t); err != nil {
			return err
		}
	}
	dataflags.NoteSkips(env, corpus)
	if s.print != "" {
		return printIDs(ctx, env, corpus)
	}
	if corpus.Len() == 0 {
		return fmt.Errorf("there is no text in %s, so nothing was written", strings.Join(names, ", "))
	}
	return s.write(ctx, env, corpus)
}

// open leaves out an earlier output that lies among the texts and no longer matches them.
func (s *settings) open(ctx context.Context, env *cli.Env, names []string, options data.Options) (*data.Corpus, error) {
	corpus, openErr := dataflags.Open(ctx, env, names, options)
	mixed, ok := errors.AsType[*inputs.MixedError](openErr)
	if !ok || s.out == "" || slices.Contains(names, "-") {
		return corpus, openErr
	}
	options.Exclude = s.earlierOutputs()
	earlier := newFileSet(options.Exclude)
	if !earlier.has(mixed.Tokens) {
		return nil, openErr
	}
	corpus, err := dataflags.Open(ctx, env, names, options)
	if err == nil && slices.ContainsFunc(corpus.Skipped(), func(skip data.Skip) bool {
		return skip.Reason == data.SkipExcluded && !earlier.has(skip.Path) // a copy of an earlier output is a real input
	}) {
		return nil, errors.Join(openErr, corpus.Close())
	}
	return corpus, err
}
