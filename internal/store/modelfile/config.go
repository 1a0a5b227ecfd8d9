package modelfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/text/textio"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tokenizer"
)

const (
	maxJSONSize    = 8 << 20 // of config.json and of an index; encoding/json limits nesting to 10,000
	defaultEpsilon = 1e-5
)

// settings are the keys of config.json that decide a GPT-2's maths.
type settings struct {
	ModelType    string  `json:"model_type"`
	Vocab        int     `json:"vocab_size"`
	Context      int     `json:"n_positions"`
	Width        int     `json:"n_embd"`
	Layers       int     `json:"n_layer"`
	Heads        int     `json:"n_head"`
	MLPWidth     *int    `json:"n_inner"`
	Activation   string  `json:"activation_function"`
	Epsilon      float64 `json:"layer_norm_epsilon"`
	Scale        bool    `json:"scale_attn_weights"`
	ScaleByLayer bool    `json:"scale_attn_by_inverse_layer_idx"`
	Tied         bool    `json:"tie_word_embeddings"`
}

// configJSON is all that is read of config.json.
type configJSON struct {
	settings
	// transformers takes these names too, and prefers them.
	OtherContext *int `json:"max_position_embeddings"`
	OtherWidth   *int `json:"hidden_size"`
	OtherLayers  *int `json:"num_hidden_layers"`
	OtherHeads   *int `json:"num_attention_heads"`

	CrossAttention bool                       `json:"add_cross_attention"`
	Causal         *bool                      `json:"is_causal"`
	PrunedHeads    map[string][]int           `json:"pruned_heads"`
	Quantization   *struct{}                  `json:"quantization_config"`
	CustomCode     map[string]json.RawMessage `json:"auto_map"`
}

// parseConfig honours each setting of a config.json that changes the logits, or refuses it by name.
func parseConfig(text []byte) (gpt2.Config, error) {
	var file configJSON
	small := gpt2.Small()
	file.settings = settings{
		Vocab: small.Vocab, Context: small.Context, Width: small.Width, Layers: small.Layers, Heads: small.Heads,
		Activation: "gelu_new", Epsilon: defaultEpsilon, Scale: true, Tied: true,
	}
	err := cmp.Or(parseJSON(text, &file), checkKeys(text))
	switch {
	case file.ModelType != "gpt2" && file.ModelType != "": // its keys may have other types
		return gpt2.Config{}, fmt.Errorf("model_type is %.40q, and only gpt2 is supported", file.ModelType)
	case err != nil:
		return gpt2.Config{}, err
	case file.ModelType == "":
		return gpt2.Config{}, errors.New(`it has no model_type; for a GPT-2, add "model_type": "gpt2"`)
	}
	for _, refused := range []struct {
		set  bool
		name string
	}{
		{file.CrossAttention, "add_cross_attention"},
		{file.Causal != nil && !*file.Causal, "is_causal: false"},
		{len(file.PrunedHeads) > 0, "pruned_heads"},
		{file.Quantization != nil, "quantization_config"},
		{len(file.CustomCode) > 0, "auto_map (a model with code of its own)"},
		{file.Epsilon <= 0, "a layer_norm_epsilon of 0 or less"},
		{file.MLPWidth != nil && *file.MLPWidth <= 0, "an n_inner of 0 or less"},
	} {
		if refused.set {
			return gpt2.Config{}, fmt.Errorf("%s is not supported", refused.name)
		}
	}
	s := file.settings
	s.Context, s.Width = *cmp.Or(file.OtherContext, &s.Context), *cmp.Or(file.OtherWidth, &s.Width)
	s.Layers, s.Heads = *cmp.Or(file.OtherLayers, &s.Layers), *cmp.Or(file.OtherHeads, &s.Heads)
	return s.config()
}

// checkKeys refuses what encoding/json would read differently from transformers: a key in
// another case, which transformers passes over, and a null, which does not mean the default.
func checkKeys(text []byte) error {
	var values map[string]json.RawMessage
	if err := parseJSON(text, &values); err != nil {
		return err
	}
	keys := slices.Sorted(maps.Keys(values))
	for _, field := range reflect.VisibleFields(reflect.TypeFor[configJSON]()) {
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

// config leaves GPT-2's own choices at zero, so that equal models have equal configs.
func (s settings) config() (gpt2.Config, error) {
	c := gpt2.Config{
		Layers: s.Layers, Heads: s.Heads, Width: s.Width, Vocab: s.Vocab, Context: s.Context,
		UnscaledAttention: !s.Scale, ScaleByLayer: s.ScaleByLayer, UntiedHead: !s.Tied,
	}
	if s.MLPWidth != nil && *s.MLPWidth != 4*s.Width {
		c.MLPWidth = *s.MLPWidth
	}
	if s.Epsilon != defaultEpsilon {
		c.Epsilon = s.Epsilon
	}
	switch s.Activation {
	case "gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate":
	case "gelu", "gelu_python":
		c.ExactGELU = true
	default:
		return c, fmt.Errorf("activation_function %.40q is not supported, only gelu_new, gelu and their synonyms", s.Activation)
	}
	return c, c.Validate()
}

// formatConfig returns the config.json of a model. t may be nil.
func formatConfig(c gpt2.Config, t *tokenizer.Tokenizer, encoding numio.Encoding) ([]byte, error) {
	file := struct {
		Architectures []string `json:"architectures"`
		settings
		EmbeddingDropout float64 `json:"embd_pdrop"`
		AttentionDropout float64 `json:"attn_pdrop"`
		ResidualDropout  float64 `json:"resid_pdrop"`
		Begin            *int32  `json:"bos_token_id"`
		End              *int32  `json:"eos_token_id"`
		DType            string  `json:"dtype"`
	}{
		Architectures: []string{"GPT2LMHeadModel"},
		settings: settings{
			ModelType: "gpt2", Vocab: c.Vocab, Context: c.Context, Width: c.Width, Layers: c.Layers, Heads: c.Heads,
			Activation: "gelu_new", Epsilon: cmp.Or(c.Epsilon, defaultEpsilon),
			Scale: !c.UnscaledAttention, ScaleByLayer: c.ScaleByLayer, Tied: !c.UntiedHead,
		},
		EmbeddingDropout: c.Dropout, AttentionDropout: c.Dropout, ResidualDropout: c.Dropout,
		DType: "float32",
	}
	if c.MLPWidth != 0 {
		file.MLPWidth = &c.MLPWidth
	}
	if c.ExactGELU {
		file.Activation = "gelu"
	}
	if t != nil {
		file.Begin, file.End = new(t.EndOfText()), new(t.EndOfText())
	}
	if encoding == numio.BF16 {
		file.DType = "bfloat16"
	}
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), err
}

func readJSONFile(path string) ([]byte, error) {
	file, size, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > maxJSONSize {
		return nil, fmt.Errorf("%s: it is larger than the limit of %d MiB", path, maxJSONSize>>20)
	}
	text, err := io.ReadAll(io.LimitReader(file, maxJSONSize))
	return text, blame(path, err)
}

// parseJSON words its errors for the file's reader, not for a Go programmer.
func parseJSON(text []byte, v any) error {
	if decoded, err := textio.Decode(text); err == nil && !textio.IsBinary(decoded) {
		text = decoded
	}
	const remedy = "mend it, or get the file again"
	if start := bytes.TrimSpace(text); !bytes.HasPrefix(start, []byte("{")) {
		if kind := filekind.Of(text); kind != filekind.Text || len(start) == 0 {
			return kind.Mismatch("a JSON object")
		}
		line, _, _ := bytes.Cut(start, []byte("\n"))
		return fmt.Errorf("it is not a JSON object: it starts with %.40q; %s", line, remedy)
	}
	err := textio.UnmarshalJSON(text, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return fmt.Errorf("%.80s has a value that is not %s, in line %d; %s", key, describeKind(wrong.Type.Kind()), lineAt(text, wrong.Offset), remedy)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON: line %d: %w; %s", lineAt(text, syntax.Offset), err, remedy)
	}
	return err
}

// lineAt returns the line of the last of text's first n bytes.
func lineAt(text []byte, n int64) int {
	return 1 + bytes.Count(text[:min(max(n-1, 0), int64(len(text)))], []byte("\n"))
}

func describeKind(kind reflect.Kind) string {
	return cmp.Or(map[reflect.Kind]string{
		reflect.Int: "a whole number such as 12", reflect.Float64: "a finite number", reflect.Bool: "true or false",
		reflect.String: "a string", reflect.Slice: "a list",
	}[kind], "an object")
}
