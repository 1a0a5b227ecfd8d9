package hftokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"
)

// WithTokens returns the files of the tokenizer with added tokens, whose ids are those that tokenizers gives.
func (f Files) WithTokens(model ModelKeys, contents []string, special bool) (Files, error) {
	b, err := build(f, model)
	if err != nil {
		return nil, err
	}
	for _, content := range contents {
		if err := b.addNew(content, special); err != nil {
			return nil, err
		}
	}
	// The tokens that it had are listed too: one that only a role names would otherwise come after the new ones.
	added := slices.SortedFunc(slices.Values(b.Added), func(a, b Added) int { return cmp.Compare(a.ID, b.ID) })
	f = maps.Clone(f)
	if f.has(TokenizerFile) {
		if err := f.set(TokenizerFile, object{"added_tokens": added}); err != nil || b.config.Decoder == nil {
			return f, err
		}
	}
	settings := object{"added_tokens_decoder": decoderOf(added)}
	if b.config.Decoder == nil { // It replaces two older files, so their roles move in with it.
		maps.Copy(settings, b.config.spellings())
		delete(f, addedFile)
	}
	return f, f.set(ConfigFile, settings)
}

func (b *builder) addNew(content string, special bool) error {
	if content == "" || !utf8.ValidString(content) {
		return fmt.Errorf("the token %.40q can't be added: it must be UTF-8 text, and not empty", content)
	}
	if i, known := b.added[content]; known {
		if special && !b.Added[i].Special {
			b.Added[i].Special, b.Added[i].Normalized = true, false
		}
		return nil
	}
	// tokenizers would give "é" the id of the byte that is spelled so.
	if id, ok := b.ids[content]; ok && Spell(content) != content {
		meant, _ := AppendUnspelled(nil, content)
		return fmt.Errorf("the token %.40q can't be added: the vocabulary spells %.40q so, and both would have the id %d", content, meant, id)
	}
	return b.add(Added{Content: content, Special: special, Normalized: !special})
}

func decoderOf(added []Added) object {
	decoder := object{}
	for _, t := range added {
		decoder[strconv.Itoa(int(t.ID))] = object{
			"content": t.Content, "single_word": t.SingleWord, "lstrip": t.LeftStrip, "rstrip": t.RightStrip,
			"normalized": t.Normalized, "special": t.Special,
		}
	}
	return decoder
}

// spellings returns the roles that a file gives, by their keys.
func (r *roles) spellings() object {
	given := object{}
	for key, t := range map[string]tokenJSON{
		"bos_token": r.BOS, "eos_token": r.EOS, "unk_token": r.Unk, "sep_token": r.Sep, "pad_token": r.Pad, "cls_token": r.CLS, "mask_token": r.Mask,
	} {
		if t.Content != "" {
			given[key] = t.Content
		} else if t.given {
			given[key] = nil
		}
	}
	var additional []string
	for _, t := range r.Additional {
		additional = append(additional, t.Content)
	}
	if additional != nil {
		given["additional_special_tokens"] = additional
	}
	return given
}

// set changes keys of a JSON file, which it makes if need be.
func (f Files) set(name string, values object) error {
	members := map[string]json.RawMessage{}
	if err := f.parseSettings(name, &members); err != nil {
		return err
	}
	// Python's Infinity was read as [], which it must not become. Left out, either has its default.
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return string(value) == "[]" })
	for key, value := range values {
		members[key] = marshal(value)
	}
	f[name] = marshal(members)
	return nil
}
