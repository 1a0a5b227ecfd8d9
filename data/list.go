package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/tokenfile"
	"github.com/gradus-ml/gradus/internal/text/inputs"
)

const stdin = "-"

// A source is an input that is yet to be read.
type source struct {
	path   string
	format Format // may be Auto for a pipe, which can be opened only once
	split  Split
	info   fs.FileInfo // nil for standard input
	found  string      // the folder or glob that led to it; "" if it was named

	headerless bool // tokens without a header, which any binary file could pass for
	empty      bool
	excluded   bool
	output     string // what it is, if train wrote it
	readErr    error  // why it can't be read; reported only if it is chosen
}

func (s source) name() string {
	if s.path == stdin {
		return "standard input"
	}
	return s.path
}

func (s source) isFile() bool { return s.info != nil && s.info.Mode().IsRegular() }

// list finds all files before any is read, so that a misspelt name is reported at once.
func (b *builder) list(names []string) (sources []source, err error) {
	if len(names) == 0 {
		return nil, errors.New("no data was named")
	}
	var noDataErr error
	for _, name := range names {
		found, err := b.find(name)
		if errors.Is(err, errOnlyModels) { // as when a shell's * has matched runs/
			noDataErr = err
		} else if err != nil {
			return nil, err
		}
		sources = append(sources, found...)
	}
	if len(sources) == 0 {
		return nil, noDataErr
	}
	sources, err = b.deduplicate(sources)
	if err != nil {
		return nil, err
	}
	read := map[string]bool{}
	for _, s := range sources {
		if s.readErr != nil {
			return nil, b.describe(s.path, s.readErr)
		}
		read[s.path] = true
	}
	// One input may name what another left out.
	b.corpus.skipped = slices.DeleteFunc(b.corpus.skipped, func(s Skip) bool { return read[s.Path] && s.Reason != SkipDuplicate })
	return sources, nil
}

func (b *builder) find(name string) ([]source, error) {
	if name == stdin {
		return []source{{path: stdin, format: b.options.Format}}, nil
	}
	listing, err := inputs.List(b.ctx, name)
	if err != nil {
		return nil, err
	}
	if listing.Root != "" {
		return b.choose(name, listing)
	}
	s := b.inspect(listing.Files[0])
	if b.options.Format != Auto {
		s.format, s.readErr = b.options.Format, nil
	}
	return []source{s}, nil
}

// inspect looks at the start of a file, unless it is a pipe.
func (b *builder) inspect(path string) source {
	s := source{path: path}
	s.info, s.readErr = os.Stat(path)
	if !s.isFile() {
		return s
	}
	in, err := openFile(b.ctx, path, nil)
	if err != nil {
		s.readErr = err
		return s
	}
	defer in.close()
	s.format, err = b.detect(in)
	s.empty, s.headerless = len(in.head) == 0, s.format == Tokens && !tokenfile.HasHeader(in.head)
	s.readErr, s.output = formatError(path, err), inputs.TrainOutput(in.head)
	return s
}

// drop takes out the sources for which reason gives one, and records them as skipped.
func (b *builder) drop(sources []source, reason func(source) (SkipReason, string)) (kept []source) {
	for _, s := range sources {
		why, what := reason(s)
		switch why {
		case "":
			kept = append(kept, s)
		case SkipOtherSplit:
			b.corpus.skipped = append(b.corpus.skipped, Skip{s.path, why, s.split, what})
		default:
			b.skip(s.path, why, what)
		}
	}
	return kept
}

func (b *builder) skip(path string, reason SkipReason, what string) {
	b.corpus.skipped = append(b.corpus.skipped, Skip{Path: path, Reason: reason, What: what})
}

// warnOfSkips starts each message with "skipped ", so that the commands can filter them out and print a summary instead.
func (b *builder) warnOfSkips() {
	const most = 10
	skipped := b.corpus.skipped
	for _, s := range skipped[:min(len(skipped), most)] {
		b.options.Warn(fmt.Sprintf("skipped %s: %s", s.Path, s.What))
	}
	if len(skipped) > most {
		b.options.Warn(fmt.Sprintf("skipped %d more files", len(skipped)-most))
	}
	for _, s := range b.corpus.sources {
		if s.SkippedRecords > 0 {
			b.options.Warn(fmt.Sprintf("skipped records (%d) of %s that have %s", s.SkippedRecords, source{path: s.Path}.name(), b.skippedWhy()))
		}
	}
}

// totalSize returns -1 if a source is a pipe.
func totalSize(sources []source) (total int64) {
	for _, s := range sources {
		if !s.isFile() {
			return -1
		}
		total += s.info.Size()
	}
	return total
}
