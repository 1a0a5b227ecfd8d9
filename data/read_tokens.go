package data

import (
	"io"
	"os"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/tokenfile"
)

func (b *builder) readTokens(in *input) error {
	if kind := filekind.Of(in.head); kind == filekind.Parquet || kind == filekind.LFSPointer {
		return kind.Mismatch("a token file")
	}
	if b.scanning() {
		return errNoText
	}
	layout, err := tokenfile.Parse(in.head)
	if err != nil {
		return err
	}
	if b.encoder.source.Tokenizer = layout.Tokenizer; b.tokenizerGiven {
		if err := b.checkRecorded(in.name, layout.Tokenizer); err != nil {
			return err
		}
	}
	if err := b.endText(); err != nil {
		return err
	}
	s := shard{source: b.store, offset: b.store.size, width: layout.Width, path: in.name}
	if in.file != nil && !in.compressed {
		if err := checkSize(in.file, layout); err != nil {
			return err
		}
		if layout.Stored == nil {
			s.source, s.offset = in.file, layout.Start
			b.corpus.closers, in.close = append(b.corpus.closers, in.file), func() {}
		}
	}
	if _, err := in.r.Discard(int(layout.Start)); err != nil {
		return err
	}
	var size int64
	body := layout.Reader(&progressReader{b.ctx, in.r, func(n int) { size += int64(n) }})
	for buffer := make([]byte, 4*scanTokens); ; {
		n, err := io.ReadFull(body, buffer)
		// A damaged compressed stream wraps these errors, so compare them exactly.
		if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF { //nolint:errorlint
			return err
		}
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
