// Command tokenize turns text into llm.c's token files, or prints a text's ids.
package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/dataflags"
	"github.com/gradus-ml/gradus/tokenizer"
)

func main() { cli.Main(command()) }

type settings struct {
	out         string
	shardTokens int
	print       string
	tokenizer   string
	data        dataflags.Settings
}

func command() cli.Command {
	return cli.Command{
		Name:    "tokenize",
		Summary: "Turn text into llm.c's token files, or print a text's ids.",
		Usage:   "-o OUT.bin INPUT... | -print FILE",
		Details: "An INPUT is text, JSON Lines or a token file, with or without gzip; a folder or glob of them; or - for standard input. " +
			"Each text file or JSON line is a document, and gets an end-of-text token before it.",
		Examples: []string{
			"tokenize -o books.bin books/",
			"tokenize -o web.bin -shard-tokens 100000000 -field content 'crawl/*.jsonl.gz'",
			"echo 'Hello, world' | tokenize -print -",
		},
		MaxArgs: cli.Any,
		Setup: func(f *cli.Flags) cli.Action {
			var s settings
			f.Group("Output")
			f.StringVar(&s.out, "out", "", "write the tokens to `FILE`")
			f.Alias("o", "out")
			f.CountVar(&s.shardTokens, "shard-tokens", 0, 2, "write OUT_000000.bin, OUT_000001.bin... of at most `N` tokens each")
			f.StringVar(&s.print, "print", "", "print the ids of `FILE`, separated by spaces, adding none")
			f.Group("Input")
			f.ChoiceVar(&s.tokenizer, "tokenizer", "gpt2", []string{"gpt2", "bytes"}, "the tokenizer's `NAME`")
			s.data.Declare(f)
			return s.run
		},
	}
}

func (s *settings) run(ctx context.Context, env *cli.Env, inputs []string) error {
	switch {
	case s.print != "" && (s.out != "" || s.shardTokens != 0 || len(inputs) > 0):
		return cli.Usagef("-print takes one file, and no -o, -shard-tokens or other input")
	case s.print != "":
		inputs = []string{s.print}
	case s.out == "":
		return cli.Usagef("give -o OUT.bin and the inputs, or -print FILE")
	case s.out == "-":
		return cli.Usagef("-o takes the name of a file; -print writes to standard output")
	case len(inputs) == 0:
		return cli.Usagef("name an input after -o %s, or - for standard input", cli.Quote(s.out))
	default:
		if err := checkOutput(s.out); err != nil {
			return err
		}
	}
	t, err := tokenizer.ByName(s.tokenizer)
	if err != nil {
		return err
	}
	options := s.data.Options(env, t)
	options.NoSeparators = s.print != ""
	corpus, err := dataflags.Open(ctx, env, inputs, options)
	if err != nil {
		return err
	}
	if s.print != "" {
		err = printIDs(ctx, env, corpus)
	} else if corpus.Len() == 0 {
		err = fmt.Errorf("there is no text in %s, so nothing was written", strings.Join(inputs, ", "))
	} else {
		err = s.write(ctx, env, corpus)
	}
	return errors.Join(err, corpus.Close())
}
