package dataflags

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/tokenizer"
)

// CheckField refuses a -field on the command line that none of a command's corpora used.
// Any of them may be nil.
func CheckField(f *cli.Flags, corpora ...*data.Corpus) error {
	if !f.Given("field") {
		return nil
	}
	for _, corpus := range corpora {
		if corpus == nil {
			continue
		}
		for _, s := range corpus.Sources() {
			if s.Format != data.Text && s.Format != data.Tokens {
				return nil
			}
		}
	}
	return cli.Usagef("-field is for records, and the data is plain text or tokens: leave it out, or name the records' format with -data-format")
}

// HasText reports whether any of a corpus went through a tokenizer here.
func HasText(corpus *data.Corpus) bool {
	return slices.ContainsFunc(corpus.Sources(), func(s data.Source) bool { return s.Format != data.Tokens && s.Tokens > 0 })
}

// CheckTokens refuses token files that evidently come from a smaller tokenizer than the model's,
// which is nil if it is not known. Don't call it if -tokenizer was given, which overrides it.
func CheckTokens(corpus *data.Corpus, model *tokenizer.Tokenizer) error {
	const byteIDs = 256
	if model == nil || model.VocabSize() <= byteIDs {
		return nil
	}
	for _, s := range corpus.Sources() {
		// A few lines of text have ids of whole words, and a few pages have some from the vocabulary's last third.
		bytesOnly := s.Tokens >= 64 && s.LargestID < byteIDs
		smaller := s.Tokens >= 20_000 && s.LargestID < int64(model.VocabSize())*2/3
		if s.Format == data.Tokens && (bytesOnly || smaller) {
			return fmt.Errorf("%s has no id above %d, so the %s tokenizer did not make it; give the text itself, or -tokenizer %s if these ids are meant",
				s.Path, s.LargestID, model.Name(), model.Name())
		}
	}
	return nil
}
