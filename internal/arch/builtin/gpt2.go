package builtin

import (
	"cmp"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

const gpt2Epsilon = 1e-5

type gpt2Entry struct{ gpt2.Config }

var _ interface {
	arch.Sparsifiable
	arch.Guesser
	arch.LLMC
} = gpt2Entry{}

// GPT2 returns the entry's config for a model that a user's program made.
func GPT2(config gpt2.Config) arch.Config { return gpt2Entry{config} }

func (gpt2Entry) Kind() string  { return "gpt2" }
func (gpt2Entry) Title() string { return "GPT-2" }

func (gpt2Entry) Presets() []arch.Preset {
	return []arch.Preset{
		{Name: "tiny", Config: GPT2(gpt2.Config{Layers: 4, Heads: 4, Width: 128, Vocab: 256, Context: 64})},
		{Name: "gpt2", Config: GPT2(gpt2.Small())},
		{Name: "gpt2-medium", Config: GPT2(gpt2.Medium())},
		{Name: "gpt2-large", Config: GPT2(gpt2.Large())},
		{Name: "gpt2-xl", Config: GPT2(gpt2.XL())},
	}
}

func (c gpt2Entry) Sizes() arch.Sizes {
	return arch.Sizes{Layers: c.Layers, Heads: c.Heads, Width: c.Width, Vocab: c.Vocab, Context: c.Context, Dropout: c.Dropout}
}

func (c gpt2Entry) WithSizes(s arch.Sizes) arch.Config {
	c.Layers, c.Heads, c.Width, c.Vocab, c.Context, c.Dropout = s.Layers, s.Heads, s.Width, s.Vocab, s.Context, s.Dropout
	return c
}

// Describe names what departs from OpenAI's GPT-2 by config.json's keys.
func (c gpt2Entry) Describe() (sizes string, unusual []string) {
	for _, setting := range []struct {
		present bool
		name    string
	}{
		{c.mlpWidth() != 4*c.Width, fmt.Sprintf("an MLP width of %d (n_inner)", c.MLPWidth)},
		{c.Epsilon != 0 && c.Epsilon != gpt2Epsilon, fmt.Sprintf("an epsilon of %g (layer_norm_epsilon)", c.Epsilon)},
		{c.ExactGELU, "the erf form of GELU (activation_function)"},
		{c.UnscaledAttention, "unscaled attention (scale_attn_weights)"},
		{c.ScaleByLayer, "attention scaled by layer (scale_attn_by_inverse_layer_idx)"},
		{c.UntiedHead, "an untied head (tie_word_embeddings)"},
	} {
		if setting.present {
			unusual = append(unusual, setting.name)
		}
	}
	return fmt.Sprintf("layers %d, heads %d, width %d, context %d, vocabulary %d", c.Layers, c.Heads, c.Width, c.Context, c.Vocab), unusual
}

func (c gpt2Entry) Build() (arch.Model, error) { return gpt2.New(c.Config) }

func (gpt2Entry) Head(model arch.Model) *nn.Linear { return model.(*gpt2.Model).Head }

func (gpt2Entry) NewDecoder(model arch.Model, runtime *tensor.Runtime) sampling.Decoder {
	return sampling.DecoderOf(model.(*gpt2.Model).NewDecoder(runtime), gpt2.NextBatch)
}

func (c gpt2Entry) RowLimit() arch.RowLimit { return arch.RowLimit{Longest: c.Context} }

func (c gpt2Entry) Rate() float64 { return transformerRate(c.Width) }

// transformerRate falls with the width: Adam moves every weight by about the rate, so a wider layer's output moves further.
func transformerRate(width int) float64 { return 0.256 / float64(max(width, 64)) }

func (c gpt2Entry) BlockCost(tokens, seq float64) arch.BlockCost {
	width, mlp := float64(c.Width), float64(c.mlpWidth())

	// A block keeps its input, the stream after attention, both of them normalized, QKV, attention's output,
	// and GELU's input. Its backward also holds GELU's output, the gradients of those two, and three of the stream.
	saved, backward := tokens*(8*width+mlp), tokens*(3*mlp+3*width)
	if c.ExactGELU { // Its output is kept, not computed again.
		saved, backward = saved+tokens*mlp, backward-tokens*mlp
	}
	flops := 2 * tokens * width * (4*width + 2*mlp + seq)
	return arch.BlockCost{Saved: saved, Backward: backward, Recomputed: saved, Flops: flops, Cached: tokens * 2 * width}
}

func (c gpt2Entry) mlpWidth() int { return cmp.Or(c.MLPWidth, 4*c.Width) }

func (c gpt2Entry) MLP() (endings []string, hidden int) {
	return []string{".mlp.c_fc", ".mlp.c_proj"}, c.mlpWidth()
}
