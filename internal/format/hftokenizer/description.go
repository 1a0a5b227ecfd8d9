package hftokenizer

import (
	"errors"
	"fmt"
)

var (
	// ErrNone says that no file is a tokenizer's.
	ErrNone = errors.New("there is no tokenizer.json, nor vocab.json with merges.txt")
	// ErrUnsupported is wrapped by the error for a sound tokenizer that can't be used for text.
	ErrUnsupported = errors.New("not supported")
)

// None is the id of a token that a tokenizer lacks.
const None = -1

// maxID bounds the tables that a small file can ask for. It is eight times the largest vocabulary in use.
const maxID = 1 << 21

// A Description is a byte-level BPE tokenizer, whichever files it came from.
type Description struct {
	Source string // the file to name in errors

	Tokens       []string // by id, in the alphabet of [Spell]; "" for an id that is unused or only added
	Merges       []Merge  // in order of priority
	Added        []Added
	IgnoreMerges bool  // a word that is in the vocabulary is one token
	Unknown      int32 // for a byte that has no token; with None it is dropped
	FuseUnknown  bool

	Normalizers   []Step
	PreTokenizers []Step // exactly one is ByteLevel

	Before, After []int32 // what is put around a prompt
	Settings
}

// A Merge joins two tokens into a third.
type Merge struct{ Left, Right, Result int32 }

// An Added token is found in the text before that is split into words.
type Added struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// A Step is a normalizer or a pre-tokenizer. Its type decides which fields count.
type Step struct {
	Type string `json:"type"`

	Pattern  Pattern `json:"pattern,omitzero"`  // Split, Replace
	Behavior string  `json:"behavior,omitzero"` // Split, Punctuation
	Invert   bool    `json:"invert,omitzero"`   // Split

	PrefixSpace      bool `json:"add_prefix_space,omitzero"`  // ByteLevel
	UseRegex         bool `json:"use_regex,omitzero"`         // ByteLevel
	IndividualDigits bool `json:"individual_digits,omitzero"` // Digits

	Content    string `json:"content,omitzero"`     // Replace
	Prepend    string `json:"prepend,omitzero"`     // Prepend
	StripLeft  bool   `json:"strip_left,omitzero"`  // Strip
	StripRight bool   `json:"strip_right,omitzero"` // Strip
}

// A Pattern is a regular expression in Oniguruma's syntax or, without one, a plain string.
type Pattern struct {
	String string `json:"String,omitzero"`
	Regex  string `json:"Regex,omitzero"`
}

// Settings are what a model says about its tokens beyond how text becomes ids.
type Settings struct {
	BOS, EOS, Pad, Unk int32   // the tokens that have these roles, or None
	Ends               []int32 // those that the model's settings say end generation
	Template           string
}

// Describe reads the tokenizer in files. Errors start with a file's name, but for [ErrNone].
func Describe(files Files, model ModelKeys) (*Description, error) {
	b, err := build(files, model)
	if err != nil {
		return nil, err
	}
	return b.Description, nil
}

func build(files Files, model ModelKeys) (*builder, error) {
	if !files.HasTokenizer() {
		return nil, ErrNone
	}
	read, source := readTokenizerJSON, TokenizerFile
	switch {
	case files.has(TokenizerFile):
	case files.has(VocabFile) && files.has(MergesFile):
		read, source = readVocabAndMerges, VocabFile
	default:
		return nil, refuseFiles(files)
	}
	config, err := readConfig(files, model)
	if err != nil {
		return nil, err
	}
	b := &builder{Description: &Description{Source: source, Unknown: None}, config: config, added: map[string]int{}}
	if err := read(b, files); err != nil {
		return nil, err
	}
	b.Settings = config.settings(b)
	return b, nil
}

func refuseFiles(files Files) error {
	for _, other := range otherKinds {
		if files.has(other.name) {
			return fmt.Errorf("%s: %w", other.name, otherKind(other.kind))
		}
	}
	has, lacks := VocabFile, MergesFile
	if !files.has(has) {
		has, lacks = lacks, has
	}
	return fmt.Errorf("%s: it needs %s beside it; get that file too", has, lacks)
}

func otherKind(kind string) error {
	return fmt.Errorf("a %.40s tokenizer is %w, only byte-level BPE", kind, ErrUnsupported)
}

// Unsupported returns the error for a part of a tokenizer that would change its ids.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%s is %w", fmt.Sprintf(format, args...), ErrUnsupported)
}

// Size returns the number of ids, unused ones included.
func (d *Description) Size() int { return len(d.Tokens) }
