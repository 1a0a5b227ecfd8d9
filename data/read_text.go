package data

import (
	"io"
	"strings"

	"github.com/gradus-ml/gradus/internal/text/records"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

func (b *builder) readText(in *input) error {
	return b.decode(in, textio.EndsLinesWithCR, b.encoder.document)
}

func (b *builder) readJSON(in *input) error {
	return b.decode(in, textio.EndsLinesWithCR, func(text io.Reader) error { return b.readRecords(records.NewJSON(text)) })
}

func (b *builder) readCSV(in *input) error {
	return b.decode(in, records.EndsRowsWithCR, func(text io.Reader) error {
		columns := b.columns()
		r, err := records.NewCSV(text, columns[0], columns[1:]...)
		if err != nil {
			return err
		}
		return b.readRecords(r)
	})
}

// readParquet copies a pipe or a compressed file first, since Parquet is read from its end.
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
		copied, err := b.copyToScratch(in)
		if err != nil {
			return err
		}
		defer copied.Close()
		file, size = copied, copied.size
	}
	r, err := records.NewParquet(file, size)
	if err != nil {
		return err
	}
	return b.readRecords(r)
}

func (b *builder) copyToScratch(in *input) (*store, error) {
	copied := &store{dir: b.options.ScratchDir, warn: b.options.Warn}
	if _, err := io.Copy(copied, in.r); err != nil {
		copied.Close()
		return nil, err
	}
	return copied, nil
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
		if b.records != nil {
			if err := b.tapRecord(r); err != nil {
				return err
			}
			continue
		}
		if b.examples != nil {
			taken, err := b.examples.take(r)
			if err != nil {
				return err
			} else if taken {
				continue
			}
		}
		text, ok, err := r.Text(b.field)
		if err != nil {
			return err
		}
		if !ok {
			b.encoder.source.SkippedRecords++
		} else if err := b.encoder.document(&progressReader{ctx: b.ctx, r: strings.NewReader(text)}); err != nil {
			return err
		}
	}
	return b.ctx.Err()
}
