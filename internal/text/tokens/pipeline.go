package tokens

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/text/bpe"
	"github.com/gradus-ml/gradus/internal/text/pretoken"
)

// A pipeline finds added tokens, normalizes the rest, finds added tokens in that, splits what is left into words, and merges each.
type pipeline struct {
	raw, normalized *finder
	normalizer      pretoken.Normalizer
	splitter        *pretoken.Splitter // nil if each byte is its own id
	model           *bpe.Model
}

func newPipeline(d *hftokenizer.Description, model *bpe.Model) (*pipeline, error) {
	normalizer, normalizerErr := pretoken.NewNormalizer(d.Normalizers)
	splitter, splitterErr := pretoken.NewSplitter(d.PreTokenizers)
	if err := cmp.Or(normalizerErr, splitterErr); err != nil {
		return nil, err
	}
	p := &pipeline{raw: newFinder(), normalized: newFinder(), normalizer: normalizer, splitter: splitter, model: model}
	atOnce := foundAtOnce(d.Added, len(normalizer) > 0)
	for _, token := range d.Added {
		if token.Normalized && !atOnce {
			p.normalized.add(normalizer.Apply(token.Content, false), token)
		} else {
			p.raw.add(token.Content, token)
		}
	}
	return p, nil
}

func newModel(d *hftokenizer.Description) *bpe.Model {
	model := bpe.New(d.Size(), len(d.Merges), bpe.Options{WholeWords: d.IgnoreMerges, Unknown: d.Unknown, FuseUnknown: d.FuseUnknown})
	// An added token that no word can give stands for its own text, even if that looks like a spelling.
	contents := make(map[int32]string, len(d.Added))
	for _, token := range d.Added {
		if d.Tokens[token.ID] == "" || !d.IgnoreMerges && utf8.RuneCountInString(token.Content) > 1 {
			contents[token.ID] = token.Content
		}
	}
	for _, m := range d.Merges {
		delete(contents, m.Result)
	}
	var token []byte
	for id, spelling := range d.Tokens {
		content, isAdded := contents[int32(id)]
		inWords := false
		if token = append(token[:0], content...); !isAdded && spelling != "" {
			token, inWords = hftokenizer.AppendUnspelled(token, spelling)
		}
		model.AddToken(token, inWords)
	}
	for _, m := range d.Merges {
		model.AddMerge(m.Left, m.Right, m.Result)
	}
	return model
}

func (p *pipeline) append(ids []int32, text string, options Options) []int32 {
	token := func(id int32) { ids, options.Continued = append(ids, id), false }
	words := func(text string) { ids = appendBytes(ids, text) }
	if p.splitter != nil {
		words = p.splitter.Into(func(word string) { ids = p.model.Append(ids, word) })
	}
	if plain := words; options.Escaped {
		words = func(text string) { plain(unescape(text)) }
	}
	p.raw.split(text, options.Literal, token, func(text string) {
		p.normalized.split(p.normalizer.Apply(text, options.Continued), options.Literal, token, words)
	})
	return ids
}

func appendBytes(ids []int32, text string) []int32 {
	ids = slices.Grow(ids, len(text))
	added := ids[len(ids):][:len(text)]
	for i := range added {
		added[i] = int32(text[i])
	}
	return ids[:len(ids)+len(text)]
}
