package tokens

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// ModelKeys are the keys of config.json that bear on the tokenizer. They can be decoded from that file.
type ModelKeys = hftokenizer.ModelKeys

var (
	// ErrNone says that no file is a tokenizer's.
	ErrNone = hftokenizer.ErrNone
	// ErrUnsupported is wrapped by the error for a sound tokenizer of another kind, or with a part that would change its ids.
	ErrUnsupported = hftokenizer.ErrUnsupported
)

// Parse returns the tokenizer that files describe, and keeps them. Errors start with a file's name, but for [ErrNone].
func Parse(files hftokenizer.Files, model ModelKeys) (*Tokenizer, error) {
	files = maps.Clone(files)
	d, err := hftokenizer.Describe(files, model)
	if err != nil {
		return nil, err
	}
	s := &state{identity: identify(d), size: d.Size(), endOfText: separator(d), before: d.Before, after: d.After, settings: d.Settings, keys: model}
	if s.name = s.identity.name(); s.name == GPT2Name || s.name == BytesName {
		s.endOfText = int32(s.size - 1)
	}
	if s.settings.EOS == None {
		s.settings.EOS = s.endOfText
	}
	if len(s.settings.Ends) == 0 && s.settings.EOS != None {
		s.settings.Ends = []int32{s.settings.EOS}
	}
	s.files = func() hftokenizer.Files { return files }
	s.describe = func() *hftokenizer.Description {
		again, _ := hftokenizer.Describe(files, model) // it has worked once, and is too large to keep for the few who ask
		return again
	}
	if s.name == BytesName {
		s.pipeline = Bytes().pipeline
		return &Tokenizer{s}, nil
	}
	p, err := newPipeline(d, newModel(d))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Source, err)
	}
	s.pipeline = func() *pipeline { return p }
	return &Tokenizer{s}, nil
}

// WithTokens returns t with added tokens, as its files would be with them.
func (t *Tokenizer) WithTokens(contents []string, special bool) (*Tokenizer, error) {
	files, err := t.files().WithTokens(t.keys, contents, special)
	if err != nil {
		return nil, err
	}
	return Parse(files, t.keys)
}

// separator picks the token between documents. A chat model's end token is its turn's, so the token of its
// pretraining comes first, but only if generation stops there too: a model must stop where it learns that a text ends.
func separator(d *hftokenizer.Description) int32 {
	usual := func(allowed func(id int32) bool) int32 {
		for _, content := range []string{hftokenizer.EndOfText, "<|end_of_text|>", "</s>", "<eos>", "[EOS]"} {
			if i := slices.IndexFunc(d.Added, func(t hftokenizer.Added) bool { return t.Content == content && allowed(t.ID) }); i >= 0 {
				return d.Added[i].ID
			}
		}
		return None
	}
	for _, id := range []int32{usual(func(id int32) bool { return slices.Contains(d.Ends, id) }), d.EOS, usual(func(int32) bool { return true })} {
		if id != None {
			return id
		}
	}
	return append(slices.Clone(d.After), None)[0]
}
