package data

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// maxWindow limits the memory that a zstd file may ask for. The zstd command has the same limit.
const maxWindow = 128 << 20

// An input is an open file or stream.
type input struct {
	name       string
	file       *os.File      // set if it is a regular file
	compressed bool          // r decompresses it
	r          *bufio.Reader // at its start
	head       []byte        // its first bytes
	close      func()
}

// openFile opens path. progress, if not nil, is told of every read.
func openFile(ctx context.Context, path string, progress func(n int)) (*input, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var in *input
	if info, statErr := file.Stat(); statErr != nil || !info.Mode().IsRegular() {
		in, err = openStream(ctx, path, file, progress)
	} else {
		in, err = newInput(path, &progressReader{ctx, file, progress})
		if err == nil {
			in.file = file
		}
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	stop := in.close
	in.close = func() { stop(); file.Close() }
	return in, nil
}

// openStream reads through a pipe, so that cancelling ends a read that is waiting for a writer.
func openStream(ctx context.Context, name string, r io.Reader, progress func(n int)) (*input, error) {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(writer, r)
		writer.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	release := func() { stop(); reader.Close() }
	in, err := newInput(name, &progressReader{ctx, reader, progress})
	if err != nil {
		release()
		return nil, err
	}
	in.close = release
	return in, nil
}

func newInput(name string, r io.Reader) (*input, error) {
	in := &input{name: name, close: func() {}}
	if err := in.peek(r); err != nil {
		return nil, err
	}
	var err error
	switch filekind.Of(in.head) {
	case filekind.Gzip:
		r, err = gzip.NewReader(in.r)
	case filekind.Zstd: // with one thread it starts no goroutine, and needs no closing
		r, err = zstd.NewReader(in.r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
	default:
		return in, nil
	}
	if err != nil {
		return nil, decompressError(err)
	}
	in.compressed = true
	return in, in.peek(decompressor{r})
}

func (in *input) peek(r io.Reader) error {
	in.r = bufio.NewReaderSize(&stickyReader{r: r}, textio.HeadSize)
	head, err := in.r.Peek(textio.HeadSize)
	in.head = slices.Clone(head)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// A progressReader stops when its context is cancelled, and reports progress.
type progressReader struct {
	ctx      context.Context
	r        io.Reader
	progress func(n int)
}

func (w *progressReader) Read(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.r.Read(p)
	if w.progress != nil {
		w.progress(n)
	}
	return n, err
}

// A stickyReader repeats its first error, which bufio gives only once.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

type decompressor struct{ r io.Reader }

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = decompressError(err)
	}
	return n, err
}

func decompressError(err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("its zstd window is larger than the limit of %d MiB; pipe it through zstd -dc --long=31", maxWindow>>20)
	}
	return fmt.Errorf("can't decompress it (%w); copy or download it again", err)
}
