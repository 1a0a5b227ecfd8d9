package data

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/textio"
)

func (b *builder) readText(in *input) error {
	return b.decode(in, textio.EndsLinesWithCR, b.encoder.document)
}

func (b *builder) readJSON(in *input) error {
	return b.decode(in, textio.EndsLinesWithCR, func(text io.Reader) error { return b.readRecords(records.NewJSON(text)) })
}

func (b *builder) readCSV(in *input) error {
	return b.decode(in, records.EndsRowsWithCR, func(text io.Reader) error {
		r, err := records.NewCSV(text, b.field)
		if err != nil {
			return err
		}
		return b.readRecords(r)
	})
}

// readParquet copies a pipe or a compressed file to scratch space, since Parquet is read from its end.
func (b *builder) readParquet(in *input) error {
	var (
		file io.ReaderAt
		size int64
	)
	if in.file != nil && !in.compressed {
		info, err := in.file.Stat()
		if err != nil {
			return err
		}
		counted := &countedReaderAt{r: in.file, left: info.Size() - int64(len(in.head)), progress: b.progress}
		defer func() { b.progress(int(counted.left)) }()
		file, size = counted, info.Size()
	} else {
		copied := &store{dir: b.options.ScratchDir, warn: b.options.Warn}
		defer copied.Close()
		if _, err := io.Copy(copied, in.r); err != nil {
			return err
		}
		file, size = copied, copied.size
	}
	r, err := records.NewParquet(file, size)
	if err != nil {
		return err
	}
	return b.readRecords(r)
}

// A countedReaderAt reports progress, but for no more bytes than are left.
type countedReaderAt struct {
	r        io.ReaderAt
	left     int64
	progress func(n int)
}

func (c *countedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.r.ReadAt(p, offset)
	counted := min(int64(n), c.left)
	c.left -= counted
	c.progress(int(counted))
	return n, err
}

func (b *builder) readRecords(r records.Reader) error {
	for b.ctx.Err() == nil {
		err := r.Next()
		if err == io.EOF { //nolint:errorlint // a damaged file's error may wrap it
			return nil
		} else if err != nil {
			return err
		}
		text, ok, err := r.Text(b.field)
		if err != nil {
			return err
		}
		if !ok {
			b.encoder.source.SkippedRecords++
		} else if err := b.encoder.document(&watchedReader{ctx: b.ctx, r: strings.NewReader(text)}); err != nil {
			return err
		}
	}
	return b.ctx.Err()
}

// decode calls read with the input as clean UTF-8. loneCR tells from its start whether a CR ends a line.
func (b *builder) decode(in *input, loneCR func(preview []byte) bool, read func(text io.Reader) error) error {
	encoding, marked := b.encoding.OrMarked(in.head)
	if !marked && b.isUTF8(in) {
		encoding = textio.UTF8
	}
	err := read(textio.NewReader(in.r, encoding, loneCR(textio.Preview(in.head, encoding))))
	if invalid, ok := errors.AsType[*textio.InvalidError](err); ok {
		return &EncodingError{Path: in.name, Offset: invalid.Offset, Encoding: invalid.Encoding, Declared: marked}
	}
	return err
}

// isUTF8 reports whether a whole file is valid UTF-8 although another encoding was named, as in a
// folder that has both.
func (b *builder) isUTF8(in *input) bool {
	if in.file == nil || b.encoding.Name == textio.UTF8.Name || !fitsUTF8(in.head, b.encoding) {
		return false
	}
	again, err := openFile(b.ctx, in.name, nil)
	if err != nil {
		return false
	}
	defer again.close()
	_, err = io.Copy(io.Discard, textio.NewReader(again.r, textio.UTF8, false))
	return err == nil
}

// fitsUTF8 reports whether a file that starts with head may be UTF-8, and not in the named
// encoding. Text in some encodings is valid UTF-8 with another meaning.
func fitsUTF8(head []byte, named textio.Encoding) bool {
	if named.Name == "iso-2022-jp" {
		return false
	}
	if strings.HasPrefix(named.Name, "utf-16") && (textio.IsBinary(head) || !bytes.ContainsAny(head, " \n")) {
		return false
	}
	const lastCharacter = 3 // bytes of one that the head cuts in two
	return len(head)-len(bytes.ToValidUTF8(head, nil)) <= lastCharacter*(len(head)/textio.HeadSize)
}
