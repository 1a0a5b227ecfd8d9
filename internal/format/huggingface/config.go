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
	"github.com/gradus-ml/gradus/tokenizer"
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
	return cmp.Or(parseJSON(text, keys), checkKeys(text, reflect.TypeOf(keys).Elem()))
}

// checkKeys refuses what encoding/json would read differently from transformers: a key in
// another case, which transformers passes over, and a null, which does not mean the default.
func checkKeys(text []byte, fields reflect.Type) error {
	var values map[string]json.RawMessage
	if err := parseJSON(text, &values); err != nil {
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
	if parseJSON(text, &keys) == nil {
		return keys["model_type"] != nil || keys["architectures"] != nil || keys["n_layer"] != nil, true
	}
	kind := filekind.Of(text)
	return false, kind != filekind.Empty && kind != filekind.JSON
}

// CommonKeys are the keys of a written config.json that don't depend on the architecture.
type CommonKeys struct {
	Begin *int32 `json:"bos_token_id"`
	End   *int32 `json:"eos_token_id"`
	DType string `json:"dtype"`
}

// NewCommonKeys describes F32 or BF16 weights, and a tokenizer that may be nil.
func NewCommonKeys(t *tokenizer.Tokenizer, encoding numio.Encoding) CommonKeys {
	keys := CommonKeys{DType: "float32"}
	if encoding == numio.BF16 {
		keys.DType = "bfloat16"
	}
	if t != nil {
		keys.Begin, keys.End = new(t.EndOfText()), new(t.EndOfText())
	}
	return keys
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

// EncodeConfig returns the config.json that has the fields of a struct.
func EncodeConfig(keys any) (File, error) {
	text, err := json.MarshalIndent(keys, "", "  ")
	return File{ConfigFile, append(text, '\n')}, err
}
