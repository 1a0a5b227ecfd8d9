package arch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A recipe is stored in each save, whose format version covers it. It is one flat object: the
// kind, the config's keys, and the rest.
//
//	{"kind":"gpt2","layers":4,"heads":4,"width":128,"vocab":256,"context":64,"tokenizer":"bytes"}
//
// A save may add "tokenizer_keys", which is for package modelfile.
type (
	kindKey struct {
		Kind string `json:"kind"`
	}
	recipeKeys struct {
		Density   float64 `json:"density,omitempty"`
		Block     int     `json:"block,omitempty"`
		Tokenizer string  `json:"tokenizer,omitempty"`
		LoRA      LoRA    `json:"lora,omitzero"`
	}
)

const maxJSON = 64 << 10

// MarshalJSON writes what [Table.Parse] reads.
func (r Recipe) MarshalJSON() ([]byte, error) {
	return JoinObjects(kindKey{r.Config.Kind()}, r.Config, recipeKeys{r.Density, r.Block, r.Tokenizer, r.LoRA})
}

// JoinObjects returns one JSON object with the keys of all the parts, in order. Embedding does
// that only for structs whose types are fixed.
func JoinObjects(parts ...any) (json.RawMessage, error) {
	var members []string
	for _, part := range parts {
		var object strings.Builder
		encoder := json.NewEncoder(&object)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(part); err != nil {
			return nil, err
		}
		if inside := strings.TrimSuffix(object.String()[1:], "}\n"); inside != "" {
			members = append(members, inside)
		}
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}"), nil
}

// Parse reads and validates a recipe. A key that it does not know could change the maths, so it is an error.
func (t Table) Parse(text []byte) (Recipe, error) {
	if len(text) > maxJSON {
		return Recipe{}, fmt.Errorf("the model's description is larger than the limit of %d KiB", maxJSON>>10)
	}
	if !json.Valid(text) {
		return Recipe{}, errors.New("the model's description is missing or not JSON; only its own program can load a run that package trainer made")
	}
	var keys struct {
		kindKey
		recipeKeys
	}
	if err := json.Unmarshal(text, &keys); err != nil {
		return Recipe{}, notUnderstood(err)
	}
	if err := checkLoRAKeys(text); err != nil {
		return Recipe{}, notUnderstood(err)
	}
	var kinds []string
	for _, entry := range t {
		kinds = append(kinds, entry.Kind())
	}
	i := slices.Index(kinds, keys.Kind)
	config, err := decodeConfig(t[max(i, 0)], text) // Of an unknown kind, a strange key says more than the kind.
	switch {
	case err != nil:
		return Recipe{}, notUnderstood(err)
	case i < 0:
		return Recipe{}, fmt.Errorf("the model's kind is %.40q, and this gradus knows %s", keys.Kind, joinWords(kinds))
	}
	r := Recipe{config, keys.Density, keys.Block, keys.Tokenizer, keys.LoRA}
	return r, r.Validate()
}

func checkLoRAKeys(text []byte) error {
	var raw struct{ LoRA json.RawMessage }
	if err := json.Unmarshal(text, &raw); err != nil || raw.LoRA == nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw.LoRA))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(LoRA))
}

// decodeConfig reads all but the recipe's own keys into a config of entry's type.
func decodeConfig(entry Config, text []byte) (Config, error) {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(text, &values); err != nil {
		return nil, err
	}
	maps.DeleteFunc(values, func(key string, _ json.RawMessage) bool {
		return slices.Contains([]string{"kind", "density", "block", "tokenizer", "tokenizer_keys", "lora"}, strings.ToLower(key))
	})
	rest, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	config := reflect.New(reflect.TypeOf(entry))
	decoder := json.NewDecoder(bytes.NewReader(rest))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(config.Interface())
	return config.Elem().Interface().(Config), err
}

func notUnderstood(err error) error {
	return fmt.Errorf("the model's description may be from a newer gradus: %.200s", strings.TrimPrefix(err.Error(), "json: "))
}
