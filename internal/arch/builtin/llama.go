package builtin

import (
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/model/llama"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

type llamaEntry struct{ llama.Config }

var _ interface {
	arch.Sparsifiable
	arch.HuggingFace
} = llamaEntry{}

// Llama returns the entry's config for a model that a user's program made. Give it what the
// model's Config returns, which has the defaults filled in.
func Llama(config llama.Config) arch.Config { return llamaEntry{config} }

func (llamaEntry) Kind() string { return "llama" }

// Presets has Qwen3's design, which is the one with norms on the queries and keys.
func (llamaEntry) Presets() []arch.Preset {
	return []arch.Preset{{Name: "llama", Config: Llama(llama.Config{
		Family: llama.Qwen3, Layers: 4, Heads: 4, KeyValueHeads: 2, HeadSize: 32, Width: 128, MLPWidth: 384, Vocab: 256, Context: 64,
		Epsilon: 1e-6, RopeTheta: 10000,
	})}}
}

func (c llamaEntry) Title() string {
	switch c.Family {
	case llama.Qwen2:
		return "Qwen2"
	case llama.Qwen3:
		return "Qwen3"
	default:
		return "Llama"
	}
}

func (c llamaEntry) Sizes() arch.Sizes {
	return arch.Sizes{Layers: c.Layers, Heads: c.Heads, Width: c.Width, Vocab: c.Vocab, Context: c.Context, Dropout: c.Dropout}
}

func (c llamaEntry) WithSizes(s arch.Sizes) arch.Config {
	if s.Width != c.Width || s.Heads != c.Heads {
		group := c.Heads / max(c.KeyValueHeads, 1)
		c.MLPWidth, c.KeyValueHeads, c.HeadSize = c.MLPWidth*s.Width/max(c.Width, 1), s.Heads, 0
		if group > 0 && s.Heads%group == 0 {
			c.KeyValueHeads /= group
		}
		if s.Heads > 0 && s.Width%s.Heads == 0 {
			c.HeadSize = s.Width / s.Heads
		}
	}
	c.Layers, c.Heads, c.Width, c.Vocab, c.Context, c.Dropout = s.Layers, s.Heads, s.Width, s.Vocab, s.Context, s.Dropout
	return c
}

func (c llamaEntry) Describe() (sizes string, unusual []string) {
	if s := c.RopeScaling; s.Factor != 0 {
		unusual = append(unusual, fmt.Sprintf("%s rotary scaling by %g", ropeType(s), s.Factor))
	}
	if c.AttentionBias {
		unusual = append(unusual, "biases in attention (attention_bias)")
	}
	if c.MLPBias {
		unusual = append(unusual, "biases in the MLP (mlp_bias)")
	}
	return fmt.Sprintf("layers %d, heads %d (%d for keys and values), width %d, context %d, vocabulary %d",
		c.Layers, c.Heads, c.KeyValueHeads, c.Width, c.Context, c.Vocab), unusual
}

func (c llamaEntry) Build() (arch.Model, error) { return llama.New(c.Config) }

func (llamaEntry) Head(model arch.Model) *nn.Linear { return model.(*llama.Model).Head }

func (llamaEntry) NewDecoder(model arch.Model, runtime *tensor.Runtime) sampling.Decoder {
	return sampling.DecoderOf(model.(*llama.Model).NewDecoder(runtime), llama.NextBatch)
}

func (c llamaEntry) RowLimit() arch.RowLimit { return arch.RowLimit{Longest: c.Context, Elastic: true} }

func (c llamaEntry) Rate() float64 { return transformerRate(c.Width) }

func (c llamaEntry) BlockCost(tokens, seq float64) arch.BlockCost {
	width, mlp := float64(c.Width), float64(c.MLPWidth)
	queries, keys := float64(c.Heads*c.HeadSize), float64(c.KeyValueHeads*c.HeadSize)

	// A block keeps its input, the stream after attention, both of them normalized, Q, K, V, attention's output,
	// and the gate's two inputs. Its backward also holds the gate's output, the gradients of those three, and three of the stream.
	saved := tokens * (4*width + 2*queries + 2*keys + 2*mlp)
	if c.Family == llama.Qwen3 { // Q and K before their norms
		saved += tokens * (queries + keys)
	}
	return arch.BlockCost{
		Saved: saved, Backward: tokens * (4*mlp + 3*width), Recomputed: saved,
		Flops:  2 * tokens * (width*(2*queries+2*keys+3*mlp) + queries*seq),
		Cached: tokens * 2 * keys,
	}
}

func (c llamaEntry) MLP() (endings []string, hidden int) {
	return []string{".gate_proj", ".up_proj", ".down_proj"}, c.MLPWidth
}
