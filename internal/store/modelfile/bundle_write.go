package modelfile

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// smallFiles returns all of a Hugging Face folder but the weights.
func (e export) smallFiles(config arch.HuggingFace, encoding numio.Encoding) (hftokenizer.Files, error) {
	b, sizes := e.bundle, config.Sizes()
	if t := b.tokenizer; t != nil && t.VocabSize() > sizes.Vocab {
		return nil, fmt.Errorf("the %s tokenizer does not fit: %w", t.Name(), b.Fit(sizes.Vocab))
	}
	files := hftokenizer.Files{}
	if b.tokenizer != nil && !b.Files.HasTokenizer() {
		var err error
		if files, err = builtinFiles(b.Name(), sizes.Context); err != nil {
			return nil, err
		}
	}
	maps.Copy(files, b.Files)
	keys := b.exportedKeys(sizes.Vocab)
	common := huggingface.NewCommonKeys(keys.BOS, keys.EOS, keys.Pad, encoding)
	common.OtherTokenizer = !files.HasTokenizer() && e.wouldBeMisread()
	text, err := huggingface.EncodeConfig(config.ConfigJSON(common))
	files[huggingface.ConfigFile] = text
	return files, err
}

// wouldBeMisread reports whether the model, stored without its tokenizer, would be given a wrong one.
func (e export) wouldBeMisread() bool {
	guess := guessTokenizer(e.config)
	return guess != "" && guess != e.bundle.Name() && (e.Bundle != nil || e.Tokenizer != nil)
}

// builtinFiles returns the files of a built-in tokenizer, for a model with that context.
func builtinFiles(name string, context int) (hftokenizer.Files, error) {
	t, err := tokenizer.ByName(name)
	if err != nil {
		return nil, err
	}
	files := (*tokens.Tokenizer)(t).Files()
	settings := map[string]any{"model_max_length": context}
	if err := json.Unmarshal(files[hftokenizer.ConfigFile], &settings); err != nil {
		return nil, err
	}
	files[hftokenizer.ConfigFile], err = huggingface.EncodeConfig(settings)
	return files, err
}

// exportedKeys returns the ids for config.json. The generation settings win, and the tokenizer says what nothing else does.
func (b Bundle) exportedKeys(vocab int) tokens.ModelKeys {
	keys := b.keys
	if overridden := keys; huggingface.ParseJSON(b.Files[hftokenizer.GenerationFile], &overridden) == nil {
		keys = overridden
	}
	keys.BOS, keys.EOS, keys.Pad = within(keys.BOS, vocab), within(keys.EOS, vocab), within(keys.Pad, vocab)
	if len(keys.EOS) > 0 || b.tokenizer == nil {
		return keys
	}
	own := keysOf(b.tokenizer)
	if len(keys.BOS) > 0 {
		own.BOS = keys.BOS
	}
	if len(keys.Pad) > 0 {
		own.Pad = keys.Pad
	}
	return own
}
