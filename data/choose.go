package data

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/tokenfile"
)

// A candidate is a file of a folder or glob, after a look at its start.
type candidate struct {
	source
	bare  bool // tokens without a header, which any binary file could pass for
	empty bool
}

// choose returns those files of a folder or glob that are data, and warns of the others.
func (b *builder) choose(name string, files []string) ([]source, error) {
	const maxWarnings = 10
	skipped := 0
	skip := func(path string, reason any) {
		b.corpus.skipped = append(b.corpus.skipped, Skip{Path: path, Reason: SkipNotData, What: "a binary file"})
		if skipped++; skipped <= maxWarnings {
			b.options.Warn(fmt.Sprintf("skipped %s: %v", path, reason))
		}
	}
	var candidates []candidate
	var texts, headed, jsonFiles int
	for _, path := range files {
		in, err := openFile(b.ctx, path, nil)
		if err != nil {
			return nil, b.describe(path, err)
		}
		in.close()
		format, err := in.guessFormat(b.encoding, b.options.Field, false)
		if forced := b.options.Format; forced == Tokens {
			format, err = Tokens, nil
		} else if forced != Auto && format != Tokens {
			format = forced // binary files are still skipped
		}
		if err != nil {
			skip(path, err)
			continue
		}
		c := candidate{source{path, format}, format == Tokens && !tokenfile.HasHeader(in.head), len(in.head) == 0}
		switch {
		case c.empty, c.bare:
		case format == Tokens:
			headed++
		case format == Text && b.options.Format == Auto && in.extension() == ".json":
			jsonFiles++
			texts++
		default:
			texts++
		}
		candidates = append(candidates, c)
	}

	var sources []source
	for _, c := range candidates {
		if c.bare && texts+headed > 0 && b.options.Format != Tokens {
			skip(c.path, "it is a binary file; if it holds tokens, name it by itself")
		} else {
			sources = append(sources, c.source)
		}
	}
	if skipped > maxWarnings {
		b.options.Warn(fmt.Sprintf("skipped %d more files of %s", skipped-maxWarnings, name))
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s: none of its %d files is text or tokens", name, len(files))
	}
	if jsonFiles > 0 {
		b.options.Warn(fmt.Sprintf("%s has .json files (%d) that are not JSON Lines with a field %q; they are read as plain text",
			name, jsonFiles, b.options.Field))
	}
	if texts > 0 && headed > 0 {
		b.options.Warn(fmt.Sprintf("%s has both text files (%d) and token files (%d), and all are read; use a glob to choose one kind",
			name, texts, headed))
	}
	return sources, nil
}
