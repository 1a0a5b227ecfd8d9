package builtin

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/gguf"
)

var _ arch.GGUF = gpt2Entry{}

func (c gpt2Entry) GGUFLayout() (arch.GGUFLayout, error) {
	// Of what departs from OpenAI's model, llama.cpp has these three.
	rest := c
	rest.MLPWidth, rest.Epsilon, rest.UntiedHead = 0, 0, false
	if _, unusual := rest.Describe(); len(unusual) > 0 {
		return arch.GGUFLayout{}, fmt.Errorf("llama.cpp cannot run a GPT-2 with %s; only a Hugging Face folder can describe it", strings.Join(unusual, ", "))
	}
	return arch.GGUFLayout{
		Architecture: "gpt2",
		Settings: gguf.Metadata{
			gguf.Uint32("block_count", c.Layers),
			gguf.Uint32("context_length", c.Context),
			gguf.Uint32("embedding_length", c.Width),
			gguf.Uint32("feed_forward_length", c.mlpWidth()),
			gguf.Uint32("attention.head_count", c.Heads),
			gguf.Uint32("attention.head_count_kv", c.Heads),
			gguf.Float32("attention.layer_norm_epsilon", cmp.Or(c.Epsilon, gpt2Epsilon)),
		},
		Modules: map[string]arch.GGUFModule{
			"wte":              {Name: "token_embd"},
			"wpe":              {Name: "position_embd", Float32: true},
			"h.%d.ln_1":        {Name: "blk.%d.attn_norm"},
			"h.%d.attn.c_attn": {Name: "blk.%d.attn_qkv"},
			"h.%d.attn.c_proj": {Name: "blk.%d.attn_output"},
			"h.%d.ln_2":        {Name: "blk.%d.ffn_norm"},
			"h.%d.mlp.c_fc":    {Name: "blk.%d.ffn_up"},
			"h.%d.mlp.c_proj":  {Name: "blk.%d.ffn_down"},
			"ln_f":             {Name: "output_norm"},
			"lm_head":          {Name: "output"},
		},
	}, nil
}
