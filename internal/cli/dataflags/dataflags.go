// Package dataflags has the flags that say how to read data, which train, evaluate and tokenize
// share, and adds to each of package data's errors the flag that fixes it.
package dataflags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/text/tap"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Settings are the flags' values. A run keeps them, as JSON, beside the names of its inputs.
type Settings struct {
	Format     string `json:"format,omitempty"`
	Field      string `json:"field,omitempty"`
	Encoding   string `json:"encoding,omitempty"`
	LiteralEOT bool   `json:"literal_eot,omitempty"`
	Scratch    string `json:"scratch,omitempty"`

	PromptField  string `json:"prompt_field,omitempty"`
	AnswerField  string `json:"answer_field,omitempty"`
	TrainOn      string `json:"train_on,omitempty"`
	TemplateFile string `json:"-"`
}

const auto = "auto"

var formatChoices = []string{"text", "jsonl", "json", "csv", "tsv", "parquet", "tokens"}

// singleValue is a flag that applies to all the data, and so refuses a second, different value.
type singleValue struct {
	target  *string
	choices []string
	given   bool
}

func (o *singleValue) String() string { return *o.target }

func (o *singleValue) Set(text string) error {
	switch {
	case o.choices != nil && !slices.Contains(o.choices, text):
		return errors.New("want one of " + strings.Join(o.choices, ", "))
	case o.given && text != *o.target:
		return fmt.Errorf("it was already given as %q, and one value holds for all the data", *o.target)
	}
	*o.target, o.given = text, true
	return nil
}

// Declare adds the flags to f's present group, with the values in s as defaults.
func (s *Settings) Declare(f *cli.Flags) {
	formats := append([]string{auto}, formatChoices...)
	s.Format = cmp.Or(s.Format, auto)
	f.Var(&singleValue{target: &s.Format, choices: formats}, "data-format", "read the data as this `FORMAT`: "+strings.Join(formats, ", "))
	f.Var(&singleValue{target: &s.Field}, "field", "the field or column `NAME` that holds the text of a record (default: text)")
	f.Var(&singleValue{target: &s.Encoding}, "encoding", "the encoding `NAME` of text that is not UTF-8, such as windows-1252")
	f.BoolVar(&s.LiteralEOT, "literal-eot", s.LiteralEOT, "read <|endoftext|> and other special tokens in a text as characters")
	f.StringVar(&s.Scratch, "scratch", s.Scratch, "keep tokenized text in `DIR` while running (default: the user's cache folder)")
}

// Resume fills the settings that the command line did not give from those of a saved run.
func (s *Settings) Resume(f *cli.Flags, saved Settings) {
	for name, restore := range map[string]func(){
		"data-format": func() { s.Format = saved.Format },
		"field":       func() { s.Field = saved.Field },
		"encoding":    func() { s.Encoding = saved.Encoding },
		"literal-eot": func() { s.LiteralEOT = saved.LiteralEOT },
		"scratch":     func() { s.Scratch = saved.Scratch },
	} {
		if !f.Given(name) {
			restore()
		}
	}
	s.resumeChat(f, saved)
}

// Options returns the library's options for these settings.
func (s Settings) Options(env *cli.Env, t *tokenizer.Tokenizer) data.Options {
	options := data.Options{
		Tokenizer: t, Field: s.Field, Encoding: s.Encoding, LiteralEndOfText: s.LiteralEOT,
		Stdin: env.Stdin, ScratchDir: s.Scratch, Threads: env.Threads, Warn: env.Warn,
	}
	switch s.Format {
	case auto:
	case "tsv":
		options.Format = data.CSV
	default:
		options.Format = data.Format(s.Format)
	}
	return options
}

// Open is [data.Open] with a progress bar, and with errors that name flags.
func Open(ctx context.Context, env *cli.Env, inputs []string, options data.Options) (corpus *data.Corpus, err error) {
	err = withProgress(env, options, func(options data.Options) error {
		corpus, err = data.Open(ctx, inputs, options)
		return err
	})
	return corpus, err
}

// Scan is [Open] that passes the text to visit, as [tap.Tap] says, and keeps none.
func Scan(ctx context.Context, env *cli.Env, inputs []string, options data.Options, visit func(string)) (*data.Corpus, error) {
	options.NoSeparators = true
	options.Warn = func(message string) { env.Warn(strings.TrimSuffix(message, trainOnHint)) } // only train has that flag
	return Open(tap.With(ctx, tap.Tap{Text: visit}), env, inputs, options)
}

const trainOnHint = "; -train-on answers reads the conversations"

func withProgress(env *cli.Env, options data.Options, open func(data.Options) error) error {
	if _, err := textio.Lookup(cmp.Or(options.Encoding, "utf-8")); err != nil {
		return cli.Usagef("-encoding: %v", err)
	}
	const quick = 8 << 20 // bytes that need no bar
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	if warn := options.Warn; warn != nil {
		options.Warn = func(message string) {
			if strings.Contains(message, " has both conversations and ") {
				message += trainOnHint
			}
			if !strings.HasPrefix(message, "skipped ") { // the caller prints what Describe says of those
				bar.Above(func() { warn(message) })
			}
		}
	}
	options.Progress = func(done, total int64) {
		if max(done, total) > quick {
			bar.Bytes("data", done, total)
		}
	}
	return Explain(open(options))
}

// Explain adds the remedy, in terms of flags, to an error of package data. It returns others, and
// nil, as they are.
func Explain(err error) error {
	remedy := ""
	if e, ok := errors.AsType[*data.EncodingError](err); ok {
		switch {
		case e.Declared:
			remedy = "the file starts in that encoding and is damaged there, so mend it"
		case e.Likely != "":
			remedy = "give -encoding " + e.Likely
		case e.Encoding == textio.UTF8.Name:
			remedy = "name its encoding with -encoding, such as -encoding windows-1252"
		default:
			remedy = "try another -encoding"
		}
	}
	if _, ok := errors.AsType[*data.FieldError](err); ok {
		remedy = "name the one that holds the text with -field, or read whole files with -data-format text"
	}
	if _, ok := errors.AsType[*data.FormatError](err); ok {
		remedy = "to read it anyway, give -data-format text, csv or tokens"
	}
	if _, ok := errors.AsType[*data.VocabError](err); ok {
		remedy = "the data and the model need the same tokenizer: change -tokenizer, -ckpt or -data"
	}
	if e, ok := errors.AsType[*data.TokenizerError](err); ok {
		remedy = "give the text itself, or tokenize it again with the model's -tokenizer; a new model can read these ids with -tokenizer "
		if _, err := tokenizer.ByName(e.Recorded); err == nil {
			remedy += e.Recorded
		} else {
			remedy += "and the one that made them"
		}
	}
	if _, ok := errors.AsType[*data.TooSmallError](err); ok {
		remedy = "give more data, or lower -batch or -seq"
	}
	if remedy == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, remedy)
}
