package data

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/tap"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/tokenizer"
)

// Options says how to read data. The zero value suits UTF-8 text and GPT-2.
type Options struct {
	// Tokenizer reads text, and a token file that records another is refused with a [*TokenizerError].
	// nil means GPT-2's for text; token files alone may then be of any one tokenizer.
	Tokenizer *tokenizer.Tokenizer
	Format    Format
	// Field is the field or column of records that holds the text; "" means "text". If it is given,
	// a file or pipe that starts with a header that has it is read as [CSV], whatever its name.
	Field string

	// Split is the part to read of a folder or glob that has splits; "" means [Train]. Where there
	// is no validation split, [Validation] gives the test split, or else all there is.
	Split Split
	// Exclude lists files to leave out, with their copies, unless nothing else would be left.
	Exclude []string

	// Encoding, such as "windows-1252", is for files that are not valid UTF-8 and have no
	// byte-order mark. Without it they are refused with an [*EncodingError].
	Encoding string
	// LiteralEndOfText reads "<|endoftext|>" and other special tokens in a text as ordinary characters, not as their ids.
	LiteralEndOfText bool
	// NoSeparators leaves out the end-of-text id, and any BOS, before each document.
	NoSeparators bool

	Stdin      io.Reader // what the input "-" reads; nil means os.Stdin
	ScratchDir string    // where tokenized text is kept; "" means the user's cache folder
	Threads    int       // 0 means all CPUs

	// Warn, if set, receives warnings, such as for files and records that are skipped.
	Warn func(message string)
	// Progress, if not nil, is told how many bytes of the inputs have been read. total is -1 if one is a pipe.
	Progress func(done, total int64)
}

// Open reads the inputs, in order, into one corpus, which the caller must close. Each input is a
// file, a folder (read to any depth, in order of name, without hidden files), a glob (where **
// is any number of folders), or "-" for standard input. No file is read twice. Of a folder or glob
// only the data is read, and only one split; [Corpus.Skipped] lists the rest.
//
// Text is tokenized in parallel into a scratch file of two or four bytes a token, which vanishes with
// the process. A byte-order mark, UTF-16 and CRLF give the same tokens as plain UTF-8 with LF. Token
// files are read through once, for the fingerprint, and then in place.
func Open(ctx context.Context, names []string, options Options) (*Corpus, error) {
	return build(ctx, options, func(b *builder) error {
		b.attach(tap.From(ctx))
		return b.readNamed(names)
	})
}

// FromText returns the corpus that [Open] would make of a text file.
func FromText(ctx context.Context, text string, options Options) (*Corpus, error) {
	options.Stdin, options.Format = strings.NewReader(text), Text
	return build(ctx, options, func(b *builder) error {
		b.total = int64(len(text))
		return b.describe("the text", b.read(source{path: stdin, format: Text}))
	})
}

func build(ctx context.Context, options Options, read func(*builder) error) (*Corpus, error) {
	b, err := newBuilder(ctx, options)
	if err != nil {
		return nil, err
	}
	err = read(b)
	if err == nil {
		err = b.endText()
	}
	for _, s := range b.sources {
		b.corpus.sources = append(b.corpus.sources, *s)
	}
	if err := cmp.Or(ctx.Err(), err, b.settleTokenizer()); err != nil {
		b.corpus.Close()
		return nil, err
	}
	b.warnOfSkips()
	if e := b.encoder; e.documents > 1 && len(e.separator)+len(e.start) == 0 && !options.NoSeparators {
		b.options.Warn("the tokenizer has no end-of-text token, so nothing separates the documents; name one as eos_token in tokenizer_config.json")
	}
	b.corpus.fingerprint = b.sum.fingerprint(b.corpus.shards)
	return b.corpus, nil
}

func newBuilder(ctx context.Context, options Options) (*builder, error) {
	if options.Format != Auto && readerOf(options.Format) == nil {
		return nil, fmt.Errorf("unknown data format %q: choose %s, %s, %s, %s, %s or %s", options.Format, Text, JSONLines, JSON, CSV, Parquet, Tokens)
	}
	if !slices.Contains([]Split{"", Train, Validation, Test}, options.Split) {
		return nil, fmt.Errorf("unknown split %q: choose %s, %s or %s", options.Split, Train, Validation, Test)
	}
	encoding, err := textio.Lookup(cmp.Or(options.Encoding, "utf-8"))
	if err != nil {
		return nil, err
	}
	given := options.Tokenizer != nil
	options.Tokenizer = cmp.Or(options.Tokenizer, tokenizer.GPT2())
	if options.Threads <= 0 {
		options.Threads = runtime.GOMAXPROCS(0)
	}
	if options.Stdin == nil {
		options.Stdin = os.Stdin
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	b := &builder{ctx: ctx, options: options, field: cmp.Or(options.Field, "text"), encoding: encoding, tokenizerGiven: given}
	b.store = &store{dir: options.ScratchDir, warn: options.Warn}
	b.corpus = &Corpus{closers: []io.Closer{b.store}}
	b.encoder = newEncoder(&b.options, b.emitText)
	return b, nil
}
