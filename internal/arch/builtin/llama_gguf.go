package builtin

import (
	"cmp"
	"errors"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/gguf"
	"github.com/gradus-ml/gradus/model/llama"
)

var _ arch.GGUF = llamaEntry{}

func (c llamaEntry) GGUFLayout() (arch.GGUFLayout, error) {
	headSize := cmp.Or(c.HeadSize, c.Width/c.Heads)
	family, llama3Scaling := cmp.Or(c.Family, llama.Llama), c.RopeScaling.OriginalContext > 0
	switch {
	case family == llama.Qwen2 && (llama3Scaling || c.Heads*headSize != c.Width):
		family = llama.Llama // llama.cpp's qwen2 has neither, and its llama takes the biases
	case family == llama.Qwen3 && llama3Scaling:
		return arch.GGUFLayout{}, errors.New("llama.cpp cannot run a Qwen3 with llama3 rotary scaling (rope_type); only a Hugging Face folder can describe it")
	case family == llama.Qwen3 && c.AttentionBias:
		return arch.GGUFLayout{}, errors.New("llama.cpp cannot run a Qwen3 with biases (attention_bias); only a Hugging Face folder can describe it")
	}

	interleave := 0
	if family == llama.Llama { // llama.cpp turns a Llama's values in neighbouring pairs, and a Qwen's as we do.
		interleave = headSize
	}
	layout := arch.GGUFLayout{
		Architecture: string(family),
		Settings: gguf.Metadata{
			gguf.Uint32("block_count", c.Layers),
			gguf.Uint32("context_length", c.Context),
			gguf.Uint32("embedding_length", c.Width),
			gguf.Uint32("feed_forward_length", c.MLPWidth),
			gguf.Uint32("vocab_size", c.Vocab),
			gguf.Uint32("attention.head_count", c.Heads),
			gguf.Uint32("attention.head_count_kv", cmp.Or(c.KeyValueHeads, c.Heads)),
			gguf.Uint32("attention.key_length", headSize),
			gguf.Uint32("attention.value_length", headSize),
			gguf.Float32("attention.layer_norm_rms_epsilon", cmp.Or(c.Epsilon, 1e-6)),
			gguf.Uint32("rope.dimension_count", headSize),
			gguf.Float32("rope.freq_base", cmp.Or(c.RopeTheta, 10000)),
		},
		Modules: map[string]arch.GGUFModule{
			"embed_tokens":                       {Name: "token_embd"},
			"layers.%d.input_layernorm":          {Name: "blk.%d.attn_norm"},
			"layers.%d.self_attn.q_proj":         {Name: "blk.%d.attn_q", Interleave: interleave},
			"layers.%d.self_attn.k_proj":         {Name: "blk.%d.attn_k", Interleave: interleave},
			"layers.%d.self_attn.v_proj":         {Name: "blk.%d.attn_v"},
			"layers.%d.self_attn.q_norm":         {Name: "blk.%d.attn_q_norm"},
			"layers.%d.self_attn.k_norm":         {Name: "blk.%d.attn_k_norm"},
			"layers.%d.self_attn.o_proj":         {Name: "blk.%d.attn_output"},
			"layers.%d.post_attention_layernorm": {Name: "blk.%d.ffn_norm"},
			"layers.%d.mlp.gate_proj":            {Name: "blk.%d.ffn_gate"},
			"layers.%d.mlp.up_proj":              {Name: "blk.%d.ffn_up"},
			"layers.%d.mlp.down_proj":            {Name: "blk.%d.ffn_down"},
			"norm":                               {Name: "output_norm"},
			"lm_head":                            {Name: "output"},
		},
	}
	switch {
	case llama3Scaling:
		layout.Tables = []gguf.Tensor{ropeDivisors(c.Config)}
	case c.RopeScaling.Factor != 0:
		layout.Settings = append(layout.Settings, gguf.String("rope.scaling.type", "linear"), gguf.Float32("rope.scaling.factor", c.RopeScaling.Factor))
	}
	return layout, nil
}

// ropeDivisors is how llama.cpp takes Llama 3's scaling: what each unscaled frequency is divided by.
func ropeDivisors(c llama.Config) gguf.Tensor {
	scaled := c.Frequencies()
	c.RopeScaling = llama.RopeScaling{}
	divisors := c.Frequencies()
	for i := range divisors {
		divisors[i] /= scaled[i]
	}
	values := func(visit func([]float32) error) error { return visit(divisors) }
	return gguf.Tensor{Name: "rope_freqs.weight", Shape: []int{len(divisors)}, Type: gguf.F32, Values: values}
}
