package data

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gradus-ml/gradus/internal/filekind"
	"github.com/gradus-ml/gradus/internal/textio"
	"github.com/gradus-ml/gradus/internal/tokenfile"
)

// headSize is how much of an input is looked at to tell its format.
const headSize = 8 << 10

// An input is an open file or stream.
type input struct {
	name    string
	file    *os.File      // set if it is a regular file
	gzipped bool          // r decompresses it
	r       *bufio.Reader // at its start
	head    []byte        // its first bytes
	close   func()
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
	} else if in, err = newInput(path, &watchedReader{ctx, file, progress}); err == nil {
		in.file = file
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
	in, err := newInput(name, &watchedReader{ctx, reader, progress})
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
	if filekind.Of(in.head) != filekind.Gzip {
		return in, nil
	}
	unzipped, err := gzip.NewReader(in.r)
	if in.gzipped = true; err != nil {
		return nil, gzipError(err)
	}
	return in, in.peek(gzipReader{unzipped})
}

func (in *input) peek(r io.Reader) error {
	in.r = bufio.NewReaderSize(&stickyReader{r: r}, headSize)
	head, err := in.r.Peek(headSize)
	if in.head = slices.Clone(head); errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// extension returns the end of the name, in lower case and without .gz.
func (in *input) extension() string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(in.name), ".gz"))
}

// guessFormat returns the format that the name and first bytes show, or an error that says what
// else the input is. named is false for a file that was found in a folder or by a glob.
func (in *input) guessFormat(fallback textio.Encoding, field string, named bool) (Format, error) {
	const want = "text or tokens"
	kind, extension := filekind.Of(in.head), in.extension()
	switch {
	case tokenfile.HasHeader(in.head):
		return Tokens, nil
	case kind == filekind.Empty:
		return Text, nil
	case kind == filekind.LFSPointer:
		return Auto, kind.Mismatch(want)
	case extension == ".bin":
		// A few tokens may look like text by chance, but not many.
		if kind == filekind.Unknown || ((kind == filekind.Text || kind == filekind.JSON) && len(in.head) < 32) {
			return Tokens, nil
		}
		return Auto, kind.Mismatch("a token file")
	}

	preview := in.preview(fallback)
	if textio.IsBinary(preview) {
		if slices.Contains([]string{".zst", ".xz", ".bz2", ".tar", ".tgz", ".7z"}, extension) {
			return Auto, errors.New("it is an archive, and only plain gzip is read; unpack it first")
		}
		if slices.Contains([]filekind.Kind{filekind.Text, filekind.JSON, filekind.HTML}, kind) {
			kind = filekind.Unknown
		}
		return Auto, kind.Mismatch(want)
	}
	isObject, hasField := textio.FirstJSONLine(preview, len(in.head) == headSize, field)
	switch {
	case extension == ".jsonl", extension == ".ndjson", extension == ".json" && named,
		hasField, isObject && named && extension == "":
		return JSONLines, nil
	}
	return Text, nil
}

func (in *input) preview(fallback textio.Encoding) []byte {
	encoding, declared := textio.Detect(in.head)
	if !declared {
		encoding = fallback
	}
	return textio.Preview(in.head, encoding)
}

// firstRecord finds an object that is in an array, or under a title of a line or two, as far as the next brace.
var firstRecord = regexp.MustCompile(`\A(?:.*\n){0,2}?\s*\[?\s*\{[^{}]*`)

// resemblesRecords reports whether an input that is not JSON Lines may have been meant as such.
func (in *input) resemblesRecords(fallback textio.Encoding, field string) bool {
	return bytes.Contains(firstRecord.Find(in.preview(fallback)), []byte(strconv.Quote(field)+":"))
}

// A watchedReader stops when its context is cancelled, and reports progress.
type watchedReader struct {
	ctx      context.Context
	r        io.Reader
	progress func(n int)
}

func (w *watchedReader) Read(p []byte) (int, error) {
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

type gzipReader struct{ r *gzip.Reader }

func (g gzipReader) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	return fmt.Errorf("can't decompress it (%w); copy or download it again", err)
}
