package hftokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Limits far above what any model needs.
const (
	maxSteps  = 64
	maxAround = 64 // ids that a template adds
)

type tokenizerJSON struct {
	Added         []Added        `json:"added_tokens"`
	Normalizer    *stepJSON      `json:"normalizer"`
	PreTokenizer  *stepJSON      `json:"pre_tokenizer"`
	PostProcessor *processorJSON `json:"post_processor"`
	Model         modelJSON      `json:"model"`
}

type modelJSON struct {
	Type         string    `json:"type"`
	Vocab        vocabList `json:"vocab"`
	Merges       mergeList `json:"merges"`
	Dropout      float64   `json:"dropout"`
	Unknown      string    `json:"unk_token"`
	FuseUnknown  bool      `json:"fuse_unk"`
	Prefix       string    `json:"continuing_subword_prefix"`
	Suffix       string    `json:"end_of_word_suffix"`
	ByteFallback bool      `json:"byte_fallback"`
	IgnoreMerges bool      `json:"ignore_merges"`
}

type stepJSON struct {
	Step
	UseRegex      *bool       `json:"use_regex"` // true unless given
	Normalizers   []*stepJSON `json:"normalizers"`
	PreTokenizers []*stepJSON `json:"pretokenizers"`
}

func readTokenizerJSON(b *builder, files Files) error {
	var file tokenizerJSON
	if err := files.parseLarge(TokenizerFile, &file); err != nil {
		return err
	}
	return damaged(TokenizerFile, b.setTokenizer(&file))
}

func (b *builder) setTokenizer(file *tokenizerJSON) error {
	model := &file.Model
	b.Normalizers, b.PreTokenizers = file.Normalizer.flatten(nil), file.PreTokenizer.flatten(nil)
	if err := cmp.Or(model.check(), checkByteLevel(b.PreTokenizers), b.setVocabulary(&model.Vocab)); err != nil {
		return err
	}
	if len(b.Normalizers)+len(b.PreTokenizers) > maxSteps {
		return Unsupported("a sequence of over %d normalizers and pre-tokenizers", maxSteps)
	}
	if err := cmp.Or(b.setMerges(&model.Merges), b.addAll(file.Added), b.addAll(b.config.added)); err != nil {
		return err
	}
	b.IgnoreMerges = model.IgnoreMerges
	if id, ok := b.ids[model.Unknown]; ok && model.Unknown != "" && b.lacksAByte() {
		b.Unknown, b.FuseUnknown = id, model.FuseUnknown
	}
	// Every version of transformers lets this one setting add to the file.
	if b.config.PrefixSpace && b.config.class() == gpt2Class && len(b.PreTokenizers) == 1 {
		b.PreTokenizers[0].PrefixSpace = true
	}
	return b.process(file.PostProcessor)
}

func (b *builder) lacksAByte() bool {
	return slices.ContainsFunc(letters[:], func(letter rune) bool { return b.id(string(letter)) == None })
}

func (m *modelJSON) check() error {
	switch {
	case m.Type != "" && m.Type != "BPE":
		return otherKind(m.Type)
	case m.Vocab.scored: // old files don't name the type
		return otherKind("Unigram")
	case len(m.Vocab.ids) == 0:
		return errors.New("it has no vocabulary")
	case !m.Merges.given && m.Type == "":
		return otherKind("WordPiece or WordLevel")
	case !m.Merges.given:
		return errors.New("it has no merges")
	case m.ByteFallback:
		return otherKind("SentencePiece-style (byte_fallback)")
	case m.Dropout != 0:
		return Unsupported("BPE dropout")
	case m.Prefix != "":
		return Unsupported("continuing_subword_prefix")
	case m.Suffix != "":
		return Unsupported("end_of_word_suffix")
	}
	return nil
}

func checkByteLevel(steps []Step) error {
	isByteLevel := func(s Step) bool { return s.Type == "ByteLevel" }
	first := slices.IndexFunc(steps, isByteLevel)
	if first < 0 {
		return Unsupported("BPE without the ByteLevel pre-tokenizer, such as SentencePiece's,")
	}
	if slices.ContainsFunc(steps[first+1:], isByteLevel) {
		return Unsupported("a second ByteLevel pre-tokenizer")
	}
	return nil
}

// flatten appends the steps of nested sequences.
func (s *stepJSON) flatten(steps []Step) []Step {
	if s == nil {
		return steps
	}
	if s.Type == "Sequence" {
		for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers) {
			steps = inner.flatten(steps)
		}
		return steps
	}
	s.Step.UseRegex = s.Type == "ByteLevel" && (s.UseRegex == nil || *s.UseRegex)
	return append(steps, s.Step)
}

type processorJSON struct {
	Type       string           `json:"type"`
	Processors []*processorJSON `json:"processors"`
	CLS        []any            `json:"cls"` // a spelling and an id
	SEP        []any            `json:"sep"`
	Single     []struct {
		Special *struct {
			Name string `json:"id"`
		} `json:"SpecialToken"`
	} `json:"single"`
	Special map[string]struct {
		IDs []int32 `json:"ids"`
	} `json:"special_tokens"`
}

// process finds the ids that a post-processor puts around a text.
func (b *builder) process(p *processorJSON) error {
	if p == nil {
		return nil
	}
	var sides [2][]int32
	switch p.Type {
	case "ByteLevel": // it changes only offsets
	case "Sequence":
		for _, inner := range p.Processors {
			if err := b.process(inner); err != nil {
				return err
			}
		}
	case "RobertaProcessing", "BertProcessing":
		sides = [2][]int32{{idOfPair(p.CLS)}, {idOfPair(p.SEP)}}
	case "TemplateProcessing":
		texts := 0
		for _, piece := range p.Single {
			if piece.Special == nil {
				texts++
			} else {
				sides[min(texts, 1)] = append(sides[min(texts, 1)], p.Special[piece.Special.Name].IDs...)
			}
			if len(sides[0])+len(sides[1]) > maxAround {
				return Unsupported("a post-processor that adds over %d tokens", maxAround)
			}
		}
		if texts != 1 {
			return Unsupported("a post-processor whose template has the text %d times", texts)
		}
	default:
		return Unsupported("the post-processor %.40q", p.Type)
	}
	for _, id := range slices.Concat(sides[0], sides[1]) {
		if id < 0 || int(id) >= b.Size() {
			return fmt.Errorf("the post-processor adds the id %d, which is not in the vocabulary", id)
		}
	}
	b.Before, b.After = append(sides[0], b.Before...), append(b.After, sides[1]...)
	return nil
}

func idOfPair(pair []any) int32 {
	if len(pair) == 2 {
		if id, ok := pair[1].(float64); ok && id < maxID {
			return int32(id)
		}
	}
	return None
}
