package data

import (
	"bytes"
	"context"
	"fmt"
	"os"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/tap"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// A builder reads inputs, one after another, into a corpus.
type builder struct {
	ctx      context.Context
	options  Options
	field    string
	encoding textio.Encoding // of text that does not show its own

	tokenizerGiven bool // the options' is not merely the default

	corpus  *Corpus
	sources []*Source // the encoder counts into them as its jobs end
	store   *store
	sum     digest
	sumOnly bool // the tokens are not kept
	encoder *encoder
	text    shard // the tokens of the texts since the last token file

	examples *exampleBuilder // nil unless records may be conversations
	records  *tap.Records    // if set, it takes them all

	singleSource bool  // there is one source
	done, total  int64 // bytes of input
}

func (b *builder) progress(n int) {
	b.done += int64(n)
	if b.options.Progress != nil && n > 0 {
		b.options.Progress(b.done, b.total)
	}
}

func (b *builder) readNamed(names []string) error {
	sources, err := b.list(names)
	if err != nil {
		return err
	}
	b.total = totalSize(sources)
	return b.readAll(sources)
}

func (b *builder) readAll(sources []source) error {
	b.singleSource = len(sources) == 1
	for _, s := range sources {
		if err := b.read(s); err != nil {
			return b.describe(s.name(), err)
		}
	}
	return nil
}

func (b *builder) read(s source) (err error) {
	var in *input
	if s.path == stdin {
		in, err = openStream(b.ctx, s.name(), b.options.Stdin, b.progress)
	} else {
		in, err = openFile(b.ctx, s.path, b.progress)
	}
	if err != nil {
		return err
	}
	defer func() { in.close() }()
	if s.format == Auto {
		s.format, err = b.detect(in)
		if err != nil {
			return formatError(in.name, err)
		}
	}
	b.encoder.source = &Source{Path: s.path, Format: s.format, Split: s.split}
	b.encoder.singleText = b.singleSource && s.format == Text
	b.sources = append(b.sources, b.encoder.source)
	if b.records != nil && (s.format == Text || s.format == Tokens) && len(bytes.TrimSpace(in.head)) > 0 {
		return &FormatError{in.name, fmt.Errorf("it is read as %s, which has no records", s.format)}
	}
	if b.examples != nil {
		return b.examples.read(in, s.format)
	}
	return readerOf(s.format).read(b, in)
}

func (b *builder) emitText(raw []byte) error {
	if b.text.count == 0 {
		b.text = shard{source: b.store, offset: b.store.size, width: b.encoder.width}
	}
	return b.extend(&b.text, raw)
}

// endText closes the shard of the texts read so far.
func (b *builder) endText() error {
	err := b.encoder.flush()
	b.corpus.add(b.text)
	b.text = shard{}
	return err
}

// extend adds whole tokens to a shard.
func (b *builder) extend(s *shard, raw []byte) error {
	s.count += int64(len(raw) / s.width)
	s.largest = max(s.largest, tokenfile.Largest(raw, s.width))
	_, _ = b.sum.Write(raw)
	if s.source != b.store || b.sumOnly {
		return nil
	}
	_, err := b.store.Write(raw)
	return err
}

// describe makes an error name its input.
func (b *builder) describe(name string, err error) error {
	switch e := err.(type) { //nolint:errorlint // these are never wrapped
	case nil, storeError, *FormatError, *TokenizerError:
		return err
	case *EncodingError:
		e.Path = name
		return e
	case *records.FieldError:
		return &FieldError{Path: name, Line: e.Place.Number, Field: e.Field, Fields: e.Fields, unit: e.Place.Unit}
	case *records.SyntaxError:
		return &FormatError{name, e}
	case *os.PathError:
		err = disk.Cause(e)
	}
	return fmt.Errorf("%s: %w", name, err)
}
