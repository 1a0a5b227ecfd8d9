package data

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// scanTokens is how many tokens a pass over a corpus reads at a time.
const scanTokens = 64 << 10

// maxNarrowID is the largest id that two bytes hold.
const maxNarrowID = math.MaxUint16

// A Corpus is a sequence of token ids with random access. It is safe for concurrent use.
type Corpus struct {
	shards      []shard
	length      int64
	fingerprint string
	sources     []Source
	skipped     []Skip
	closers     []io.Closer
	tokenizer   string // the name of the one that made every token, if that is known
	wide        bool   // its token files need four bytes an id
}

// A shard is all or part of one token file, or of the tokens of consecutive texts.
type shard struct {
	source  io.ReaderAt
	offset  int64 // of the first token, in bytes
	width   int
	count   int64
	start   int64  // the first token's position in the corpus
	path    string // of the token file
	skipped int64  // tokens of that file before this shard
	largest uint32 // no id is larger
}

// FromTokens returns a corpus that holds a copy of ids, which may come from any tokenizer.
func FromTokens(ids []int32) *Corpus {
	raw := tokenfile.Append(nil, ids, 4)
	var sum digest
	_, _ = sum.Write(raw)
	c := &Corpus{wide: tokenfile.Largest(raw, 4) > maxNarrowID}
	c.add(shard{source: bytes.NewReader(raw), width: 4, count: int64(len(ids)), largest: tokenfile.Largest(raw, 4)})
	c.fingerprint = sum.fingerprint(c.shards)
	return c
}

func (c *Corpus) add(s shard) {
	if s.count > 0 {
		s.start = c.length
		c.shards, c.length = append(c.shards, s), c.length+s.count
	}
}

// Len returns the number of tokens.
func (c *Corpus) Len() int64 { return c.length }

// Fingerprint returns a short checksum of every token and of their division into token files.
// Keep it with a saved run to learn whether the data has changed. Names and dates play no part.
func (c *Corpus) Fingerprint() string { return c.fingerprint }

// Close releases the files of a corpus, after which neither it nor its slices may be used.
// On a slice it does nothing.
func (c *Corpus) Close() error {
	var errs []error
	for _, closer := range c.closers {
		errs = append(errs, closer.Close())
	}
	c.closers = nil
	return errors.Join(errs...)
}

// Slice returns the tokens from start up to end, without copying them. Use it to hold out a tail
// for validation. Like slicing in Go, it panics unless 0 ≤ start ≤ end ≤ c.Len().
func (c *Corpus) Slice(start, end int64) *Corpus {
	if start < 0 || end < start || end > c.length {
		panic(fmt.Sprintf("data: slice [%d:%d] of a corpus of %d tokens", start, end, c.length))
	}
	part := &Corpus{
		fingerprint: fmt.Sprintf("%s[%d:%d]", c.fingerprint, start, end),
		sources:     c.sources, skipped: c.skipped, tokenizer: c.tokenizer, wide: c.wide,
	}
	for _, s := range c.shards {
		skip := max(0, start-s.start)
		s.count = min(s.count, end-s.start) - skip
		s.offset += skip * int64(s.width)
		s.skipped += skip
		part.add(s)
	}
	return part
}

// Read fills ids with the tokens from position on. It is an error to read past the end.
func (c *Corpus) Read(ids []int32, position int64) error {
	if position < 0 || int64(len(ids)) > c.length-position {
		return fmt.Errorf("can't read %d tokens at %d from a corpus of %d", len(ids), position, c.length)
	}
	raw := make([]byte, 4*min(len(ids), scanTokens))
	for len(ids) > 0 {
		s := &c.shards[sort.Search(len(c.shards), func(i int) bool { return c.shards[i].start > position })-1]
		n := int(min(int64(len(ids)), scanTokens, s.start+s.count-position))
		if got, err := s.source.ReadAt(raw[:n*s.width], s.offset+(position-s.start)*int64(s.width)); got < n*s.width {
			if errors.Is(err, io.EOF) {
				return fmt.Errorf("%s has become shorter since it was opened; restore it", orData(s.path))
			}
			return fmt.Errorf("can't read %s: %w", orData(s.path), disk.Cause(err))
		}
		tokenfile.Decode(ids[:n], raw, s.width)
		ids, position = ids[n:], position+int64(n)
	}
	return nil
}

// scan calls visit with consecutive runs of the tokens from start up to end.
func (c *Corpus) scan(ctx context.Context, start, end int64, visit func(position int64, ids []int32) error) error {
	buffer := make([]int32, min(scanTokens, end-start))
	for ; start < end; start += scanTokens {
		ids := buffer[:min(scanTokens, end-start)]
		if err := errors.Join(ctx.Err(), c.Read(ids, start)); err != nil {
			return err
		}
		if err := visit(start, ids); err != nil {
			return err
		}
	}
	return nil
}

// CheckVocab returns a [*VocabError] for the first id that is not from 0 to vocab-1. If there is
// none it takes no time.
func (c *Corpus) CheckVocab(ctx context.Context, vocab int) error {
	for _, s := range c.shards {
		if int64(s.largest) < int64(vocab) {
			continue
		}
		err := c.scan(ctx, s.start, s.start+s.count, func(position int64, ids []int32) error {
			i := slices.IndexFunc(ids, func(id int32) bool { return id < 0 || int(id) >= vocab })
			if i < 0 {
				return nil
			}
			if s.path != "" {
				position += s.skipped - s.start
			}
			return &VocabError{Path: s.path, Position: position + int64(i), ID: int64(ids[i]), Vocab: vocab}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteTokens writes the corpus as one of llm.c's token files: GPT-2's, of two bytes an id, or Llama 3's,
// of four, if the tokenizer or the ids need that. The header records the tokenizer, if it is known.
// A file holds fewer than 2³¹ tokens, so write a larger corpus as slices.
func (c *Corpus) WriteTokens(ctx context.Context, w io.Writer) error {
	if c.length > tokenfile.MaxCount {
		return fmt.Errorf("a token file holds at most %d tokens, not %d; write several", tokenfile.MaxCount, c.length)
	}
	if err := c.CheckVocab(ctx, math.MaxInt32); err != nil {
		if bad, ok := errors.AsType[*VocabError](err); ok {
			return fmt.Errorf("%s has id %d, which no tokenizer gives", orData(bad.Path), bad.ID)
		}
		return err
	}
	width := 2
	if c.wide {
		width = 4
	}
	raw := tokenfile.Header(c.length, width, c.tokenizer)
	if _, err := w.Write(raw); err != nil {
		return err
	}
	return c.scan(ctx, 0, c.length, func(_ int64, ids []int32) error {
		raw = tokenfile.Append(raw[:0], ids, width)
		_, err := w.Write(raw)
		return err
	})
}
