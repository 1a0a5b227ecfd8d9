package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/model/gpt2"
)

// gpt2Keys are the keys of config.json that decide a GPT-2's maths.
type gpt2Keys struct {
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

func (gpt2Entry) ModelTypes() []string { return []string{"gpt2"} }

func (gpt2Entry) TensorNames() arch.TensorNames {
	return arch.TensorNames{
		Prefix: "transformer.", Embedding: "wte.weight", Head: "lm_head.weight", Blocks: "h.",
		Buffers: []string{".attn.bias", ".attn.masked_bias"}, Transposed: true,
	}
}

func (gpt2Entry) ParseConfigJSON(text []byte) (arch.HuggingFace, error) {
	var file struct {
		gpt2Keys
		// transformers takes these names too, and prefers them.
		OtherContext *int `json:"max_position_embeddings"`
		OtherWidth   *int `json:"hidden_size"`
		OtherLayers  *int `json:"num_hidden_layers"`
		OtherHeads   *int `json:"num_attention_heads"`

		CrossAttention bool             `json:"add_cross_attention"`
		Causal         *bool            `json:"is_causal"`
		PrunedHeads    map[string][]int `json:"pruned_heads"`
	}
	file.gpt2Keys = gpt2Entry{gpt2.Small()}.keys()
	if err := huggingface.DecodeConfig(text, &file); err != nil {
		return nil, err
	}
	for _, refused := range []struct {
		set  bool
		name string
	}{
		{file.CrossAttention, "add_cross_attention"},
		{file.Causal != nil && !*file.Causal, "is_causal: false"},
		{len(file.PrunedHeads) > 0, "pruned_heads"},
		{file.Epsilon <= 0, "a layer_norm_epsilon of 0 or less"},
		{file.MLPWidth != nil && *file.MLPWidth <= 0, "an n_inner of 0 or less"},
	} {
		if refused.set {
			return nil, fmt.Errorf("%s is not supported", refused.name)
		}
	}
	k := file.gpt2Keys
	k.Context, k.Width = *cmp.Or(file.OtherContext, &k.Context), *cmp.Or(file.OtherWidth, &k.Width)
	k.Layers, k.Heads = *cmp.Or(file.OtherLayers, &k.Layers), *cmp.Or(file.OtherHeads, &k.Heads)
	return k.config()
}

// config leaves GPT-2's own choices at zero, so that equal models have equal configs.
func (k gpt2Keys) config() (arch.HuggingFace, error) {
	c := gpt2.Config{
		Layers: k.Layers, Heads: k.Heads, Width: k.Width, Vocab: k.Vocab, Context: k.Context,
		UnscaledAttention: !k.Scale, ScaleByLayer: k.ScaleByLayer, UntiedHead: !k.Tied,
	}
	if k.MLPWidth != nil && *k.MLPWidth != 4*k.Width {
		c.MLPWidth = *k.MLPWidth
	}
	if k.Epsilon != gpt2Epsilon {
		c.Epsilon = k.Epsilon
	}
	switch k.Activation {
	case "gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate":
	case "gelu", "gelu_python":
		c.ExactGELU = true
	default:
		return nil, fmt.Errorf("activation_function %.40q is not supported, only gelu_new, gelu and their synonyms", k.Activation)
	}
	return gpt2Entry{c}, c.Validate()
}

func (c gpt2Entry) keys() gpt2Keys {
	k := gpt2Keys{
		ModelType: "gpt2", Vocab: c.Vocab, Context: c.Context, Width: c.Width, Layers: c.Layers, Heads: c.Heads,
		Activation: "gelu_new", Epsilon: cmp.Or(c.Epsilon, gpt2Epsilon),
		Scale: !c.UnscaledAttention, ScaleByLayer: c.ScaleByLayer, Tied: !c.UntiedHead,
	}
	if c.MLPWidth != 0 {
		k.MLPWidth = &c.MLPWidth
	}
	if c.ExactGELU {
		k.Activation = "gelu"
	}
	return k
}

func (c gpt2Entry) ConfigJSON(common huggingface.CommonKeys) any {
	dropout := huggingface.Float(c.Dropout)
	return struct {
		Architectures []string `json:"architectures"`
		gpt2Keys
		OldContext       int               `json:"n_ctx"` // llama.cpp's converter reads this name
		EmbeddingDropout huggingface.Float `json:"embd_pdrop"`
		AttentionDropout huggingface.Float `json:"attn_pdrop"`
		ResidualDropout  huggingface.Float `json:"resid_pdrop"`
		huggingface.CommonKeys
	}{[]string{"GPT2LMHeadModel"}, c.keys(), c.Context, dropout, dropout, dropout, common}
}

func (c gpt2Entry) Untied() arch.HuggingFace {
	c.UntiedHead = true
	return c
}

// Guess recognises OpenAI's models and DistilGPT2 by all their sizes, since no shape tells the number of heads.
func (gpt2Entry) Guess(tensors map[string]huggingface.Tensor) (arch.HuggingFace, string, error) {
	tokens, positions := tensors["wte.weight"].Shape, tensors["wpe.weight"].Shape
	if len(tokens) != 2 || len(positions) != 2 {
		return nil, "", errors.New("it has no matrices wte.weight and wpe.weight, so it is not a GPT-2")
	}
	layers := 0
	for tensors[fmt.Sprintf("h.%d.ln_1.weight", layers)].Name != "" {
		layers++
	}
	distilled := gpt2.Small()
	distilled.Layers = 6
	for _, c := range []gpt2.Config{distilled, gpt2.Small(), gpt2.Medium(), gpt2.Large(), gpt2.XL()} {
		if c.Width == tokens[1] && c.Vocab == tokens[0] && c.Context == positions[0] && c.Layers == layers {
			return gpt2Entry{c}, fmt.Sprintf("OpenAI's %d heads and settings", c.Heads), nil
		}
	}
	return nil, "", fmt.Errorf("the weights alone do not tell the number of heads; put the model's %s beside them", huggingface.ConfigFile)
}

func (gpt2Entry) FromLLMC(s llmc.Shape) arch.Config {
	return GPT2(gpt2.Config{Layers: s.Layers, Heads: s.Heads, Width: s.Width, Vocab: s.Vocab, Context: s.Context})
}

func (c gpt2Entry) LLMCShape() (llmc.Shape, error) {
	if _, unusual := c.Describe(); len(unusual) > 0 {
		return llmc.Shape{}, fmt.Errorf("llm.c's format cannot describe %s; only a Hugging Face folder can", strings.Join(unusual, ", "))
	}
	return llmc.Shape{Context: c.Context, Vocab: c.Vocab, Layers: c.Layers, Heads: c.Heads, Width: c.Width, PaddedVocab: llmc.PadVocab(c.Vocab)}, nil
}
