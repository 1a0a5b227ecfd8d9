package hftokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/textio"
)

// ModelKeys are the keys of a model's config.json that bear on its tokenizer. generation_config.json overrides the ids.
type ModelKeys struct {
	ModelType string `json:"model_type,omitempty"` // it picks the class where no file does
	BOS       IDs    `json:"bos_token_id,omitempty"`
	EOS       IDs    `json:"eos_token_id,omitempty"`
	Pad       IDs    `json:"pad_token_id,omitempty"`
}

// ReadModelKeys reads a folder's config.json, if it has one. Errors start with that name.
func ReadModelKeys(folder fs.FS) (keys ModelKeys, err error) {
	const name = "config.json"
	data, err := ReadFile(folder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return keys, nil
	} else if err != nil {
		return keys, fmt.Errorf("%s: %w", name, disk.Cause(err))
	}
	err = Files{name: data}.parseSettings(name, &keys)
	return keys, err
}

// IDs is a JSON value that may be null, an id or a list of ids.
type IDs []int32

// UnmarshalJSON implements json.Unmarshaler.
func (ids *IDs) UnmarshalJSON(text []byte) error {
	if text[0] == 'n' {
		return nil
	}
	if text[0] != '[' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	*ids = nil // or the caller's list would be written over
	return json.Unmarshal(text, (*[]int32)(ids))
}

// config is all the files of settings, merged as transformers does.
type config struct {
	Class        string              `json:"tokenizer_class"`
	PrefixSpace  bool                `json:"add_prefix_space"`
	AddBOS       bool                `json:"add_bos_token"`
	AddEOS       bool                `json:"add_eos_token"`
	SplitSpecial bool                `json:"split_special_tokens"`
	Decoder      map[int32]tokenJSON `json:"added_tokens_decoder"`
	Template     templateJSON        `json:"chat_template"`
	roles

	added []Added // those that are listed with ids, in order
	model ModelKeys
}

type roles struct {
	BOS        tokenJSON  `json:"bos_token"`
	EOS        tokenJSON  `json:"eos_token"`
	Unk        tokenJSON  `json:"unk_token"`
	Sep        tokenJSON  `json:"sep_token"`
	Pad        tokenJSON  `json:"pad_token"`
	CLS        tokenJSON  `json:"cls_token"`
	Mask       tokenJSON  `json:"mask_token"`
	Additional tokensJSON `json:"additional_special_tokens"`
	Extra      tokensJSON `json:"extra_special_tokens"`
}

func (r *roles) all() []tokenJSON {
	return slices.Concat([]tokenJSON{r.BOS, r.EOS, r.Unk, r.Sep, r.Pad, r.CLS, r.Mask}, r.Additional, r.Extra)
}

// A tokenJSON is null, a spelling, or an object with a spelling and flags.
type tokenJSON struct {
	Added
	given bool
}

func (t *tokenJSON) UnmarshalJSON(text []byte) error {
	*t = tokenJSON{given: true}
	if text[0] != '{' {
		return json.Unmarshal(text, &t.Content)
	}
	var flags struct{ Normalized *bool }
	err := cmp.Or(json.Unmarshal(text, &t.Added), json.Unmarshal(text, &flags))
	t.Normalized = t.Normalized || flags.Normalized == nil && !t.Special
	return err
}

// tokensJSON is a list of tokens, or an object that names them.
type tokensJSON []tokenJSON

func (t *tokensJSON) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return json.Unmarshal(text, (*[]tokenJSON)(t))
	}
	var named map[string]tokenJSON
	err := json.Unmarshal(text, &named)
	for _, name := range slices.Sorted(maps.Keys(named)) {
		*t = append(*t, named[name])
	}
	return err
}

// A templateJSON is a template, or a list of named ones of which "default" counts.
type templateJSON string

func (t *templateJSON) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		return json.Unmarshal(text, (*string)(t))
	}
	var named []struct{ Name, Template string }
	err := json.Unmarshal(text, &named)
	for _, one := range named {
		if one.Name == "default" {
			*t = templateJSON(one.Template)
		}
	}
	return err
}

func readConfig(files Files, model ModelKeys) (*config, error) {
	c := &config{model: model}
	var processor struct {
		Template *templateJSON `json:"chat_template"`
	}
	processor.Template = &c.Template
	err := cmp.Or(files.parseSettings(templateJSONFile, &processor), files.parseSettings(ConfigFile, c), files.parseSettings(GenerationFile, &c.model))
	if err != nil {
		return nil, err
	}
	if c.SplitSpecial {
		return nil, damaged(ConfigFile, Unsupported("split_special_tokens"))
	}
	if files.has(templateFile) {
		text, err := textio.Decode(files[templateFile])
		if err != nil {
			return nil, damaged(templateFile, errors.New("it is not UTF-8 text"))
		}
		c.Template = templateJSON(text)
	}
	if c.Decoder == nil { // it replaces two older files
		return c, c.readOlderFiles(files)
	}
	for _, id := range slices.Sorted(maps.Keys(c.Decoder)) {
		c.added = append(c.added, c.Decoder[id].Added)
	}
	c.markSpecial()
	return c, nil
}

func (c *config) readOlderFiles(files Files) error {
	var ids map[string]int32
	if err := cmp.Or(files.parseSettings(specialFile, &c.roles), files.parseSettings(addedFile, &ids)); err != nil {
		return err
	}
	for content, id := range ids {
		c.added = append(c.added, Added{ID: id, Content: content, Normalized: true})
	}
	slices.SortFunc(c.added, func(a, b Added) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Content, b.Content)) })
	c.markSpecial()
	for i := range c.added {
		c.added[i].Normalized = !c.added[i].Special
	}
	return nil
}

// markSpecial marks the added tokens that have a role.
func (c *config) markSpecial() {
	named := map[string]bool{}
	for _, token := range c.all() {
		named[token.Content] = true
	}
	for i := range c.added {
		c.added[i].Special = c.added[i].Special || named[c.added[i].Content]
	}
}

// class returns the name of the tokenizer's class in transformers.
func (c *config) class() string {
	switch {
	case c.Class != "":
		return strings.TrimSuffix(c.Class, "Fast")
	case strings.HasPrefix(c.model.ModelType, "qwen"):
		return qwen2Class
	}
	return gpt2Class
}

// fillRoles gives the roles that no file mentions to the token that the class gives them to.
func (c *config) fillRoles(b *builder) {
	defaults := map[string][]*tokenJSON{gpt2Class: {&c.BOS, &c.EOS, &c.Unk}, qwen2Class: {&c.EOS, &c.Unk, &c.Pad}}
	for _, role := range defaults[c.class()] {
		if !role.given && b.id(EndOfText) != None {
			role.Content = EndOfText
		}
	}
}

// named returns the tokens that have a role.
func (c *config) named(b *builder) (tokens []Added) {
	c.fillRoles(b)
	for _, token := range c.all() {
		token.Special = true
		tokens = append(tokens, token.Added)
	}
	return tokens
}

func (c *config) settings(b *builder) Settings {
	c.fillRoles(b)
	// A config.json often keeps its architecture's default ids, whatever the vocabulary.
	known := func(ids IDs) []int32 {
		return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return id < 0 || int(id) >= b.Size() })
	}
	role := func(token tokenJSON, ids IDs) int32 {
		if id := b.id(token.Content); id != None {
			return id
		}
		return append(known(ids), None)[0]
	}
	return Settings{
		BOS: role(c.BOS, c.model.BOS), EOS: role(c.EOS, c.model.EOS), Pad: role(c.Pad, c.model.Pad), Unk: role(c.Unk, nil),
		Ends: known(c.model.EOS), Template: string(c.Template),
	}
}
