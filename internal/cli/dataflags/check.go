package dataflags

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/data"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// CheckField refuses a -field on the command line that none of a command's corpora used.
// Any of them may be nil.
func CheckField(f *cli.Flags, corpora ...Data) error {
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
func HasText(corpus Data) bool {
	return slices.ContainsFunc(corpus.Sources(), func(s data.Source) bool { return s.Format != data.Tokens && s.Tokens > 0 })
}

// CheckTokens refuses token files that come from another tokenizer than the model's, which is nil if it is
// not known. One that records none is judged by its ids, so don't call it if -tokenizer was given, which overrides that.
func CheckTokens(corpus Data, model *tokenizer.Tokenizer) error {
	if model == nil {
		return nil
	}
	t := (*tokens.Tokenizer)(model)
	remedy := "give the text itself, or name the model's tokenizer with -tokenizer if these ids are meant"
	if _, err := tokenizer.ByName(t.Name()); err == nil {
		remedy = fmt.Sprintf("give the text itself, or -tokenizer %s if these ids are meant", t.Name())
	}
	for _, s := range corpus.Sources() {
		if s.Tokenizer != "" && !t.Reads(s.Tokenizer) {
			return Explain(&data.TokenizerError{Path: s.Path, Recorded: s.Tokenizer, Wanted: t.Name()})
		}
		if s.Format == data.Tokens && s.Tokenizer == "" {
			if sign := signOfAnother(s, t); sign != "" {
				return fmt.Errorf("%s %s, so the %s tokenizer did not make it; %s", s.Path, sign, t.Name(), remedy)
			}
		}
	}
	return nil
}

// signOfAnother says what shows that t did not make a token file, or returns "".
func signOfAnother(s data.Source, t *tokens.Tokenizer) string {
	const byteIDs, llamaBOS = 256, 128000
	if t.VocabSize() <= byteIDs {
		return ""
	}
	// llm.c and nanoGPT put GPT-2's last id, or Llama 3's first special one, between documents.
	gpt2End := int64(tokens.GPT2().EndOfText())
	switch {
	case s.LargestID == gpt2End && t.VocabSize() != int(gpt2End)+1 && !t.Reads(tokens.GPT2Name):
		return fmt.Sprintf("has GPT-2's end-of-text, %d, as its largest id", s.LargestID)
	case s.LargestID == llamaBOS && t.VocabSize() > llamaBOS && t.Marker(llamaBOS) == "":
		return fmt.Sprintf("has Llama 3's beginning-of-text, %d, as its largest id", s.LargestID)
	}
	// A few lines of text have ids of whole words, and a few pages have some from the vocabulary's last third.
	// The last ids of a far larger vocabulary are for other languages, so there the sign is that all could be GPT-2's.
	if s.Tokens >= 64 && s.LargestID < byteIDs || s.Tokens >= 20_000 && s.LargestID < min(int64(t.VocabSize())*2/3, gpt2End) {
		return fmt.Sprintf("has no id above %d", s.LargestID)
	}
	return ""
}
