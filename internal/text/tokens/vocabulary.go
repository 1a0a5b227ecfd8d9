package tokens

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
)

// A Vocabulary is a tokenizer as another program needs it.
type Vocabulary struct {
	Tokens []Token  // by id
	Merges []string // in order, each as two spellings with a space between

	Split        SplitRule
	Normalizers  []string // their types in tokenizer.json, such as "NFC"
	IgnoreMerges bool     // a word that is in the vocabulary is one token
	PrefixSpace  bool

	BOS, EOS, Pad, Unknown int32 // or None. With AddBOS, BOS is the token that is added
	AddBOS, AddEOS         bool  // to a prompt
}

// A Token is one id of a [Vocabulary].
type Token struct {
	Spelling string // in the byte-level alphabet if it is Normal, "" if it is Unused, and otherwise plain text
	Kind     Kind
	// Flagged says that an added token strips the spaces beside it, or must be a word of its own.
	Flagged bool
}

// A Kind says where a token comes from.
type Kind uint8

// The kinds of token.
const (
	Normal  Kind = iota // from merging
	Special             // added, and not text
	Added               // added, and text
	Unused
)

// A SplitRule names a well-known way to split text into words. Any other is "".
type SplitRule string

// The well-known rules.
const (
	SplitGPT2       SplitRule = "gpt2"
	SplitDigitsGPT2 SplitRule = "digits, gpt2" // each digit alone, and then as GPT-2: SmolLM2's
	SplitQwen2      SplitRule = "qwen2"
	SplitLlama3     SplitRule = "llama3"
)

// Vocabulary describes t. It takes as long as parsing did.
func (t *Tokenizer) Vocabulary() Vocabulary {
	d := t.describe()
	v := Vocabulary{
		Tokens: make([]Token, d.Size()), Merges: make([]string, len(d.Merges)), Split: splitRule(d.PreTokenizers), IgnoreMerges: d.IgnoreMerges,
		PrefixSpace: slices.ContainsFunc(d.PreTokenizers, func(s hftokenizer.Step) bool { return s.PrefixSpace }),
		BOS:         t.settings.BOS, EOS: t.settings.EOS, Pad: t.settings.Pad, Unknown: t.settings.Unk,
		AddBOS: len(t.before) > 0, AddEOS: len(t.after) > 0,
	}
	if v.AddBOS {
		v.BOS = t.before[0]
	}
	for id, spelling := range d.Tokens {
		v.Tokens[id].Spelling = spelling
		if spelling == "" {
			v.Tokens[id].Kind = Unused
		}
	}
	for _, token := range d.Added {
		v.Tokens[token.ID] = Token{token.Content, Added, token.SingleWord || token.LeftStrip || token.RightStrip}
		if token.Special {
			v.Tokens[token.ID].Kind = Special
		}
	}
	for i, m := range d.Merges {
		v.Merges[i] = d.Tokens[m.Left] + " " + d.Tokens[m.Right]
	}
	for _, s := range d.Normalizers {
		v.Normalizers = append(v.Normalizers, s.Type)
	}
	return v
}

func splitRule(given []hftokenizer.Step) SplitRule {
	type step = hftokenizer.Step
	steps := slices.Clone(given)
	for i, s := range steps {
		steps[i].PrefixSpace = false
		if s.Behavior == "Removed" && s.Invert { // the same, for a pattern that leaves no gaps
			steps[i].Behavior, steps[i].Invert = "Isolated", false
		}
	}
	split := func(pattern string) []step {
		return []step{{Type: "Split", Pattern: hftokenizer.Pattern{Regex: pattern}, Behavior: "Isolated"}, {Type: "ByteLevel"}}
	}
	words := step{Type: "ByteLevel", UseRegex: true}
	switch {
	case slices.Equal(steps, []step{words}), slices.Equal(steps, split(hftokenizer.GPT2Pattern)):
		return SplitGPT2
	case slices.Equal(steps, []step{{Type: "Digits", IndividualDigits: true}, words}):
		return SplitDigitsGPT2
	case slices.Equal(steps, split(hftokenizer.Qwen2Pattern)):
		return SplitQwen2
	case slices.Equal(steps, split(hftokenizer.Llama3Pattern)):
		return SplitLlama3
	}
	return ""
}
