package modelfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// A Bundle is what a model carries beside its weights: its tokenizer, template, special tokens and
// generation settings. It travels through runs and exports even if its tokenizer can't be used.
type Bundle struct {
	// Files are verbatim. They have no tokenizer if that is built in.
	Files hftokenizer.Files
	keys  tokens.ModelKeys

	tokenizer *tokenizer.Tokenizer
	unusable  error // why tokenizer is nil; also nil if the model evidently has none
}

// BundleOf returns the bundle of a tokenizer, which may be nil.
func BundleOf(t *tokenizer.Tokenizer) Bundle {
	if t == nil || isBuiltin(t) {
		return Bundle{tokenizer: t}
	}
	return Bundle{Files: (*tokens.Tokenizer)(t).Files(), keys: keysOf(t), tokenizer: t}
}

func isBuiltin(t *tokenizer.Tokenizer) bool {
	return *t == *tokenizer.GPT2() || *t == *tokenizer.Bytes()
}

// keysOf returns the ids with which t's files give t again.
func keysOf(t *tokenizer.Tokenizer) tokens.ModelKeys {
	if isBuiltin(t) {
		return tokens.ModelKeys{BOS: t.EndIDs(), EOS: t.EndIDs()}
	}
	v := (*tokens.Tokenizer)(t).Vocabulary()
	return tokens.ModelKeys{BOS: within([]int32{v.BOS}, t.VocabSize()), EOS: t.EndIDs(), Pad: within([]int32{v.Pad}, t.VocabSize())}
}

// within drops the ids outside a vocabulary: a config.json often keeps its architecture's defaults.
func within(ids []int32, vocab int) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return id < 0 || int(id) >= vocab })
}

// parseBundle reads the tokenizer in files. If there is none it takes the built-in one of that name, unless that is "".
func parseBundle(files hftokenizer.Files, keys tokens.ModelKeys, builtin string) Bundle {
	b := Bundle{Files: files, keys: keys}
	if !files.HasTokenizer() {
		if builtin == "" {
			return b
		}
		t, err := tokenizer.ByName(builtin)
		if err != nil {
			b.unusable = fmt.Errorf("the files of %.40q are missing", builtin)
			return b
		}
		other := func(id int32) bool { return id != t.EndOfText() }
		if len(files) == 0 && !slices.ContainsFunc(within(slices.Concat(keys.BOS, keys.EOS), t.VocabSize()), other) && len(keys.Pad) == 0 {
			return BundleOf(t)
		}
		files = (*tokens.Tokenizer)(t).Files()
		maps.Copy(files, b.Files)
	}
	t, err := tokens.Parse(files, keys)
	b.tokenizer, b.unusable = (*tokenizer.Tokenizer)(t), err
	return b
}

// Name is the tokenizer's, or "" if there is none that can be used.
func (b Bundle) Name() string {
	if b.tokenizer == nil {
		return ""
	}
	return b.tokenizer.Name()
}

// errNoTokenizer is for a model whose files say nothing of a tokenizer.
var errNoTokenizer = errors.New("it has no tokenizer")

// Tokenizer returns the tokenizer, or says why text can't be read.
func (b Bundle) Tokenizer() (*tokenizer.Tokenizer, error) {
	switch {
	case b.tokenizer != nil:
		return b.tokenizer, nil
	case b.unusable != nil:
		return nil, fmt.Errorf("its tokenizer cannot be used: %w", b.unusable)
	}
	return nil, errNoTokenizer
}

// Lost says why there are no files of a tokenizer to carry, if the model has or may have one.
func (b Bundle) Lost() error {
	if b.Files.HasTokenizer() {
		return nil
	}
	return b.unusable
}

// Fit refuses a tokenizer with ids that a model has no rows for.
func (b Bundle) Fit(vocab int) error {
	if b.tokenizer == nil || b.tokenizer.VocabSize() <= vocab {
		return nil
	}
	return fmt.Errorf("it has %d tokens, and the model only %d; add rows with the model's GrowVocab in Go, or transformers' resize_token_embeddings",
		b.tokenizer.VocabSize(), vocab)
}

// fitted keeps the files of a tokenizer that is too large, and refuses it for text.
func (b Bundle) fitted(vocab int) Bundle {
	if err := b.Fit(vocab); err != nil {
		b.tokenizer, b.unusable = nil, err
	}
	return b
}

// Replace returns the bundle for a model that has b, and is told to use another tokenizer. If that
// gives the same ids, the model keeps the settings and template that the other doesn't bring.
func (b Bundle) Replace(other Bundle) Bundle {
	switch {
	case b.Name() != other.Name():
		return other
	case len(other.Files) == 0:
		return b
	}
	files, keys := maps.Clone(other.Files), other.keys
	if _, brings := files[hftokenizer.GenerationFile]; !brings && len(keys.EOS) == 0 {
		keys.BOS, keys.EOS, keys.Pad = b.keys.BOS, b.keys.EOS, b.keys.Pad
		if settings, ok := b.Files[hftokenizer.GenerationFile]; ok {
			files[hftokenizer.GenerationFile] = settings
		}
	}
	if template := (*tokens.Tokenizer)(b.tokenizer).ChatTemplate(); template != "" && (*tokens.Tokenizer)(other.tokenizer).ChatTemplate() == "" {
		files[templateFile] = []byte(template)
	}
	return parseBundle(files, keys, other.Name())
}

const templateFile = "chat_template.jinja"

// onlySettings reports whether files are no evidence of any tokenizer.
func onlySettings(files hftokenizer.Files) bool {
	for name := range files {
		if name != hftokenizer.GenerationFile && !strings.Contains(name, "chat_template") {
			return false
		}
	}
	return true
}
