package huggingface

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/numio"
)

// ModelType returns the model_type of a config.json, or "". It refuses what no architecture could
// honour, and returns the type even then.
func ModelType(text []byte) (string, error) {
	var keys struct {
		ModelType    string                     `json:"model_type"`
		Quantization *struct{}                  `json:"quantization_config"`
		CustomCode   map[string]json.RawMessage `json:"auto_map"`
	}
	err := DecodeConfig(text, &keys)
	switch {
	case err != nil:
	case keys.Quantization != nil:
		err = errors.New("quantization_config is not supported")
	case len(keys.CustomCode) > 0:
		err = errors.New("auto_map (a model with code of its own) is not supported")
	}
	return keys.ModelType, err
}

// DecodeConfig reads a config.json into keys, which points to a struct that holds the defaults.
func DecodeConfig(text []byte, keys any) error {
	return cmp.Or(ParseJSON(text, keys), checkKeys(text, reflect.TypeOf(keys).Elem()))
}

// checkKeys refuses what encoding/json would read differently from transformers: a key in
// another case, which transformers passes over, and a null, which does not mean the default.
func checkKeys(text []byte, fields reflect.Type) error {
	var values map[string]json.RawMessage
	if err := ParseJSON(text, &values); err != nil {
		return err
	}
	keys := slices.Sorted(maps.Keys(values))
	for _, field := range reflect.VisibleFields(fields) {
		name, kind := field.Tag.Get("json"), field.Type.Kind()
		if field.Anonymous {
			continue
		}
		if string(values[name]) == "null" && kind != reflect.Pointer && kind != reflect.Map {
			return fmt.Errorf("%s is null; make it %s, or remove it", name, describeKind(kind))
		}
		if i := slices.IndexFunc(keys, func(key string) bool { return key != name && strings.EqualFold(key, name) }); i >= 0 {
			return fmt.Errorf("transformers would ignore the key %q; spell it %s, or remove it", keys[i], name)
		}
	}
	return nil
}

// IsModelConfig tells a model's config.json from another program's. known is false if the text
// is empty or damaged JSON, which could be either.
func IsModelConfig(text []byte) (isModel, known bool) {
	var keys map[string]json.RawMessage
	if ParseJSON(text, &keys) == nil {
		return keys["model_type"] != nil || keys["architectures"] != nil || keys["n_layer"] != nil, true
	}
	kind := filekind.Of(text)
	return false, kind != filekind.Empty && kind != filekind.JSON
}

// CommonKeys are the keys of a written config.json that don't depend on the architecture.
type CommonKeys struct {
	// These are an id or a list. Without a null, transformers would take its own defaults.
	Begin any    `json:"bos_token_id"`
	End   any    `json:"eos_token_id"`
	Pad   any    `json:"pad_token_id,omitempty"`
	DType string `json:"dtype"`

	// OtherTokenizer says that the folder lacks its tokenizer, which the vocabulary's size doesn't tell.
	OtherTokenizer bool `json:"gradus_other_tokenizer,omitempty"`
}

// NewCommonKeys describes F32 or BF16 weights, and the ids of special tokens.
func NewCommonKeys(begin, end, pad []int32, encoding numio.Encoding) CommonKeys {
	first := func(ids []int32) any {
		if len(ids) == 0 {
			return nil
		}
		return ids[0]
	}
	keys := CommonKeys{Begin: first(begin), End: first(end), Pad: first(pad), DType: "float32"}
	if len(end) > 1 {
		keys.End = end
	}
	if encoding == numio.BF16 {
		keys.DType = "bfloat16"
	}
	return keys
}

// HasOtherTokenizer reads CommonKeys.OtherTokenizer from a config.json.
func HasOtherTokenizer(text []byte) bool {
	var keys struct {
		Other bool `json:"gradus_other_tokenizer"`
	}
	return ParseJSON(text, &keys) == nil && keys.Other
}

// Float is written with a point even when it is whole, since transformers checks the types of some keys.
type Float float64

// MarshalJSON implements json.Marshaler.
func (f Float) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(float64(f))
	if !bytes.ContainsAny(text, ".e") {
		text = append(text, ".0"...)
	}
	return text, err
}

// EncodeConfig returns a file of settings that has the fields of a struct or a map.
func EncodeConfig(keys any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(keys)
	return text.Bytes(), err
}
