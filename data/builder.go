package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gradus-ml/gradus/internal/ospath"
	"github.com/gradus-ml/gradus/internal/textio"
	"github.com/gradus-ml/gradus/internal/tokenfile"
)

// A builder reads inputs, one after another, into a corpus.
type builder struct {
	ctx      context.Context
	options  Options
	encoding textio.Encoding // of text that does not show its own

	corpus  *Corpus
	sources []*Source // the encoder counts into them as its jobs end
	store   *store
	sum     digest
	encoder *encoder
	text    shard // the tokens of the texts since the last token file

	done, total int64 // bytes of input
}

func (b *builder) progress(n int) {
	if b.done += int64(n); b.options.Progress != nil && n > 0 {
		b.options.Progress(b.done, b.total)
	}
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
		if s.format, err = in.guessFormat(b.encoding, b.options.Field, true); err != nil {
			return &FormatError{in.name, err}
		}
		if s.format == Text && in.resemblesRecords(b.encoding, b.options.Field) {
			b.options.Warn(fmt.Sprintf("%s has JSON with a field %q, but its first line is not a whole record, so it is read as plain text; "+
				"to read only that field, make each line one object (jq -c '.[]' does so for an array)", in.name, b.options.Field))
		}
	}
	b.encoder.source = &Source{Path: s.path, Format: s.format}
	b.sources = append(b.sources, b.encoder.source)
	if s.format == Tokens {
		return b.readTokens(in)
	}
	return b.readText(in, s.format)
}

func (b *builder) readText(in *input, format Format) (err error) {
	encoding, declared := textio.Detect(in.head)
	if !declared && !b.isUTF8(in) {
		encoding = b.encoding
	}
	text := textio.NewReader(in.r, encoding)
	text.LoneCR = textio.EndsLinesWithCR(textio.Preview(in.head, encoding))
	if format == Text {
		err = b.encoder.document(text)
	} else {
		var nulls int64
		nulls, err = textio.EachJSONLine(text, b.options.Field, func(document string) error {
			return b.encoder.document(&watchedReader{ctx: b.ctx, r: strings.NewReader(document)})
		})
		b.encoder.source.SkippedRecords = nulls
		if err == nil && nulls > 0 {
			b.options.Warn(fmt.Sprintf("%s: skipped lines (%d) whose field %q is null", in.name, nulls, b.options.Field))
		}
	}
	if invalid, ok := errors.AsType[*textio.InvalidError](err); ok {
		return &EncodingError{Path: in.name, Offset: invalid.Offset, Encoding: invalid.Encoding, Declared: declared}
	}
	if missing, ok := errors.AsType[*textio.FieldError](err); ok {
		return &FieldError{Path: in.name, Line: missing.Line, Field: missing.Field, Fields: missing.Fields}
	}
	if errors.Is(err, textio.ErrNotJSONLines) {
		return &FormatError{in.name, err}
	}
	return err
}

// isUTF8 reports whether a whole file is valid UTF-8 although another encoding was named, as in a
// folder that has both.
func (b *builder) isUTF8(in *input) bool {
	if in.file == nil || b.encoding.Alias || b.encoding.Name == textio.UTF8().Name {
		return false
	}
	again, err := openFile(b.ctx, in.name, nil)
	if err != nil {
		return false
	}
	defer again.close()
	_, err = io.Copy(io.Discard, textio.NewReader(again.r, textio.UTF8()))
	return err == nil
}

func (b *builder) emitText(raw []byte) error {
	if b.text.count == 0 {
		b.text = shard{source: b.store, offset: b.store.size, width: 2}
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
	if s.source != b.store {
		return nil
	}
	if err := b.store.append(raw); err != nil {
		return storeError{err}
	}
	return nil
}

func (b *builder) readTokens(in *input) error {
	layout, err := tokenfile.Parse(in.head)
	if err != nil {
		return err
	}
	if err := b.endText(); err != nil {
		return err
	}
	s := shard{source: b.store, offset: b.store.size, width: layout.Width, path: in.name}
	if in.file != nil && !in.gzipped {
		if err := checkSize(in.file, layout); err != nil {
			return err
		}
		s.source, s.offset = in.file, layout.Start
		b.corpus.closers, in.close = append(b.corpus.closers, in.file), func() {}
	}
	if _, err := in.r.Discard(int(layout.Start)); err != nil {
		return err
	}
	var size int64
	for buffer := make([]byte, 4*scanTokens); ; {
		n, err := io.ReadFull(in.r, buffer)
		// A damaged gzip stream wraps these errors, so compare them exactly.
		if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF { //nolint:errorlint
			return err
		}
		size += int64(n)
		if err := b.extend(&s, buffer[:n-n%s.width]); err != nil {
			return err
		}
		if n < len(buffer) || (layout.Count >= 0 && s.count > layout.Count) {
			break
		}
	}
	if err := layout.CheckSize(size); err != nil {
		return err
	}
	b.encoder.source.Tokens, b.encoder.source.LargestID = s.count, int64(s.largest)
	b.corpus.add(s)
	return nil
}

// checkSize refuses a damaged file before it is read through.
func checkSize(file *os.File, layout tokenfile.Layout) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return layout.CheckSize(info.Size() - layout.Start)
}

// describe makes an error name its input.
func (b *builder) describe(name string, err error) error {
	switch e := err.(type) { //nolint:errorlint // these are made here, and never wrapped
	case nil, storeError, *FormatError, *FieldError:
		return err
	case *EncodingError:
		e.Path = name
		return e
	case *os.PathError:
		err = ospath.Cause(e)
	}
	return fmt.Errorf("%s: %w", name, err)
}
