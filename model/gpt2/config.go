package gpt2

import (
	"fmt"
	"math"

	"github.com/gradus-ml/gradus/model/internal/causal"
)

// Config gives a model's sizes. The first five are needed; the zero values of the others are GPT-2's choices.
// Its JSON names are those of a run's manifest, and never change.
type Config struct {
	Layers  int `json:"layers"`
	Heads   int `json:"heads"`
	Width   int `json:"width"`
	Vocab   int `json:"vocab"`
	Context int `json:"context"` // the longest sequence

	MLPWidth          int     `json:"mlp_width,omitempty"`          // 0 means 4 × Width
	Epsilon           float64 `json:"epsilon,omitempty"`            // of the layer norms; 0 means 1e-5
	ExactGELU         bool    `json:"exact_gelu,omitempty"`         // the erf form, in place of the tanh one
	UnscaledAttention bool    `json:"unscaled_attention,omitempty"` // don't divide scores by √(head size)
	ScaleByLayer      bool    `json:"scale_by_layer,omitempty"`     // divide scores by the layer's number, from 1
	UntiedHead        bool    `json:"untied_head,omitempty"`        // an output matrix apart from the token embedding
	Dropout           float64 `json:"dropout,omitempty"`            // of embeddings, attention weights and residual branches
}

// Small returns the sizes of OpenAI's model of 124M parameters.
func Small() Config { return openAI(12, 12, 768) }

// Medium returns the sizes of the 355M model.
func Medium() Config { return openAI(24, 16, 1024) }

// Large returns the sizes of the 774M model.
func Large() Config { return openAI(36, 20, 1280) }

// XL returns the sizes of the 1558M model.
func XL() Config { return openAI(48, 25, 1600) }

func openAI(layers, heads, width int) Config {
	return Config{Layers: layers, Heads: heads, Width: width, Vocab: 50257, Context: 1024}
}

// Validate reports sizes that make no model. The upper limits are far above any real one.
func (c Config) Validate() error {
	if err := causal.CheckSizes([]causal.Size{
		{Name: "number of layers", Value: c.Layers, Least: 1, Most: 1 << 12},
		{Name: "number of heads", Value: c.Heads, Least: 1, Most: 1 << 12},
		{Name: "width", Value: c.Width, Least: 1, Most: 1 << 16},
		{Name: "vocabulary", Value: c.Vocab, Least: 1, Most: 1 << 22},
		{Name: "context", Value: c.Context, Least: 1, Most: 1 << 22},
		{Name: "MLP width", Value: c.MLPWidth, Least: 0, Most: 1 << 20},
	}); err != nil {
		return err
	}
	switch largest := int64(c.Width) * int64(max(c.Vocab, c.Context, c.mlpWidth(), 3*c.Width)); {
	case largest > math.MaxInt/8:
		return fmt.Errorf("a matrix of %d weights is too large for a 32-bit program", largest)
	case c.Width%c.Heads != 0:
		return fmt.Errorf("%d heads don't divide the width %d", c.Heads, c.Width)
	case !(c.Epsilon >= 0 && c.Epsilon <= 1):
		return fmt.Errorf("the layer norm's epsilon is %v, and must be from 0 to 1", c.Epsilon)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fmt.Errorf("the dropout rate is %v, and must be at least 0 and below 1", c.Dropout)
	}
	return nil
}

func (c Config) mlpWidth() int {
	if c.MLPWidth == 0 {
		return 4 * c.Width
	}
	return c.MLPWidth
}

func (c Config) attentionScale(layer int) float64 {
	scale := 1.0
	if !c.UnscaledAttention {
		scale /= math.Sqrt(float64(c.Width / c.Heads))
	}
	if c.ScaleByLayer {
		scale /= float64(layer + 1)
	}
	return scale
}
