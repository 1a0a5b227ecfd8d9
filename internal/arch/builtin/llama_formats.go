package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/model/llama"
)

// llamaKeys are the keys of config.json that decide the maths, but for those of the rotary positions.
type llamaKeys struct {
	ModelType     llama.Family `json:"model_type"`
	Vocab         int          `json:"vocab_size"`
	Context       int          `json:"max_position_embeddings"`
	Width         int          `json:"hidden_size"`
	MLPWidth      int          `json:"intermediate_size"`
	Layers        int          `json:"num_hidden_layers"`
	Heads         int          `json:"num_attention_heads"`
	KeyValueHeads *int         `json:"num_key_value_heads"`
	HeadSize      *int         `json:"head_dim"`
	Activation    string       `json:"hidden_act"`
	Epsilon       float64      `json:"rms_norm_eps"`
	AttentionBias bool         `json:"attention_bias"`
	MLPBias       bool         `json:"mlp_bias"`
	Tied          bool         `json:"tie_word_embeddings"`
}

// llamaDefaults are what transformers takes for keys that are left out.
func llamaDefaults(family llama.Family) llamaKeys {
	k := llamaKeys{Vocab: 32000, Context: 2048, Width: 4096, MLPWidth: 11008, Layers: 32, Heads: 32, Activation: "silu", Epsilon: 1e-6}
	if family != llama.Llama {
		k.Vocab, k.Context, k.MLPWidth, k.KeyValueHeads = 151936, 32768, 22016, new(32)
	}
	if family == llama.Qwen3 {
		k.HeadSize = new(128)
	}
	return k
}

// slidingKeys are Qwen's.
type slidingKeys struct {
	Sliding    bool     `json:"use_sliding_window"`
	Window     *int     `json:"sliding_window"`
	FullLayers int      `json:"max_window_layers"`
	LayerTypes []string `json:"layer_types"`
}

func (k slidingKeys) check(layers int) error {
	if i := slices.IndexFunc(k.LayerTypes, func(kind string) bool { return kind != "full_attention" }); i >= 0 {
		return fmt.Errorf("layer_types has %.40q, and only full_attention is supported", k.LayerTypes[i])
	}
	if k.LayerTypes == nil && k.Sliding && k.Window != nil && k.FullLayers < layers {
		return errors.New("use_sliding_window is not supported")
	}
	return nil
}

func (llamaEntry) ModelTypes() []string {
	return []string{string(llama.Llama), string(llama.Qwen2), string(llama.Qwen3)}
}

func (llamaEntry) TensorNames() arch.TensorNames {
	return arch.TensorNames{
		Prefix: "model.", Embedding: "embed_tokens.weight", Head: "lm_head.weight", Blocks: "layers.",
		Buffers: []string{"rotary_emb.inv_freq"},
	}
}

func (llamaEntry) ParseConfigJSON(text []byte) (arch.HuggingFace, error) {
	modelType, err := huggingface.ModelType(text)
	if err != nil {
		return nil, err
	}
	family := llama.Family(modelType)
	file := struct {
		llamaKeys
		slidingKeys
		ropeKeys
		Causal *bool `json:"is_causal"`
	}{llamaKeys: llamaDefaults(family), slidingKeys: slidingKeys{Window: new(4096), FullLayers: 28}}
	if err := huggingface.DecodeConfig(text, &file); err != nil {
		return nil, err
	}
	if file.Causal != nil && !*file.Causal {
		return nil, errors.New("is_causal: false is not supported")
	}
	if err := file.check(file.Layers); err != nil && family != llama.Llama {
		return nil, err
	}
	c, err := file.config()
	if err != nil {
		return nil, err
	}
	c.RopeTheta, c.RopeScaling, err = file.rope(c.Context)
	if err != nil {
		return nil, err
	}
	return llamaEntry{c}, c.Validate()
}

func (k llamaKeys) config() (llama.Config, error) {
	c := llama.Config{
		Layers: k.Layers, Heads: k.Heads, Width: k.Width, MLPWidth: k.MLPWidth, Vocab: k.Vocab, Context: k.Context,
		Family: k.ModelType, KeyValueHeads: *cmp.Or(k.KeyValueHeads, &k.Heads), HeadSize: *cmp.Or(k.HeadSize, new(k.Width/max(k.Heads, 1))),
		Epsilon: k.Epsilon, TiedHead: k.Tied,
		// Where a family has no such setting, transformers passes over the key.
		AttentionBias: k.AttentionBias && k.ModelType != llama.Qwen2, MLPBias: k.MLPBias && k.ModelType == llama.Llama,
	}
	switch { // To a Config, a 0 would mean the default.
	case k.Activation != "silu" && k.Activation != "swish":
		return c, fmt.Errorf("hidden_act %.40q is not supported, only silu", k.Activation)
	case c.Epsilon <= 0:
		return c, errors.New("an rms_norm_eps of 0 or less is not supported")
	case c.Heads > 0 && c.KeyValueHeads <= 0:
		return c, errors.New("num_key_value_heads must be at least 1")
	case k.HeadSize != nil && c.HeadSize <= 0:
		return c, errors.New("head_dim must be at least 2")
	}
	return c, nil
}

func (c llamaEntry) ConfigJSON(common huggingface.CommonKeys) any {
	return struct {
		Architectures []string `json:"architectures"`
		llamaKeys
		writtenRope
		Dropout huggingface.Float `json:"attention_dropout"`
		huggingface.CommonKeys
	}{
		[]string{c.Title() + "ForCausalLM"},
		llamaKeys{
			ModelType: c.Family, Vocab: c.Vocab, Context: c.Context, Width: c.Width, MLPWidth: c.MLPWidth, Layers: c.Layers,
			Heads: c.Heads, KeyValueHeads: &c.KeyValueHeads, HeadSize: &c.HeadSize, Activation: "silu", Epsilon: c.Epsilon,
			AttentionBias: c.AttentionBias, MLPBias: c.MLPBias, Tied: c.TiedHead,
		},
		writeRope(c.RopeTheta, c.RopeScaling), huggingface.Float(c.Dropout), common,
	}
}

func (c llamaEntry) Untied() arch.HuggingFace {
	c.TiedHead = false
	return c
}
