package llama

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/gradus-ml/gradus/model/internal/causal"
)

// Family is one of the designs, by transformers' model_type for it.
type Family string

// The families.
const (
	Llama Family = "llama"
	Qwen2 Family = "qwen2" // has biases on the queries, keys and values
	Qwen3 Family = "qwen3" // normalizes each head's queries and keys
)

// Config gives a model's sizes. The first six are needed; the zero values of the others are transformers' choices for Llama.
// Its JSON names are those of a run's manifest, and never change.
type Config struct {
	Layers   int `json:"layers"`
	Heads    int `json:"heads"`
	Width    int `json:"width"`
	MLPWidth int `json:"mlp_width"`
	Vocab    int `json:"vocab"`
	Context  int `json:"context"` // the longest sequence

	Family        Family      `json:"family,omitempty"`          // "" means Llama
	KeyValueHeads int         `json:"key_value_heads,omitempty"` // divides Heads; 0 means as many
	HeadSize      int         `json:"head_size,omitempty"`       // even; 0 means Width/Heads
	Epsilon       float64     `json:"epsilon,omitempty"`         // of the norms; 0 means 1e-6
	RopeTheta     float64     `json:"rope_theta,omitempty"`      // the base of the rotary frequencies; 0 means 10,000
	RopeScaling   RopeScaling `json:"rope_scaling,omitzero"`
	AttentionBias bool        `json:"attention_bias,omitempty"` // on all four projections; not for Qwen2
	MLPBias       bool        `json:"mlp_bias,omitempty"`       // for Llama alone
	TiedHead      bool        `json:"tied_head,omitempty"`      // the output matrix is the token embedding
	Dropout       float64     `json:"dropout,omitempty"`        // of attention weights
}

// RopeScaling stretches rotary positions over a longer context. The zero value does not.
// Factor alone is linear scaling, and all four are Llama 3's, which spares the short wavelengths.
type RopeScaling struct {
	Factor          float64 `json:"factor"` // divides the frequencies
	LowFreqFactor   float64 `json:"low_freq_factor,omitempty"`
	HighFreqFactor  float64 `json:"high_freq_factor,omitempty"`
	OriginalContext int     `json:"original_context,omitempty"`
}

func (c Config) withDefaults() Config {
	c.Family, c.KeyValueHeads = cmp.Or(c.Family, Llama), cmp.Or(c.KeyValueHeads, c.Heads)
	c.HeadSize = cmp.Or(c.HeadSize, c.Width/max(c.Heads, 1))
	c.Epsilon, c.RopeTheta = cmp.Or(c.Epsilon, 1e-6), cmp.Or(c.RopeTheta, 10000)
	return c
}

// Validate reports settings that make no model. The upper limits are far above any real one.
func (c Config) Validate() error {
	sharesWidth := c.HeadSize == 0
	c = c.withDefaults()
	if err := causal.CheckSizes([]causal.Size{
		{Name: "number of layers", Value: c.Layers, Least: 1, Most: 1 << 12},
		{Name: "number of heads", Value: c.Heads, Least: 1, Most: 1 << 12},
		{Name: "number of key-value heads", Value: c.KeyValueHeads, Least: 1, Most: c.Heads},
		{Name: "width", Value: c.Width, Least: 1, Most: 1 << 16},
		{Name: "head size", Value: c.HeadSize, Least: 2, Most: 1 << 12},
		{Name: "MLP width", Value: c.MLPWidth, Least: 1, Most: 1 << 20},
		{Name: "vocabulary", Value: c.Vocab, Least: 1, Most: 1 << 22},
		{Name: "context", Value: c.Context, Least: 1, Most: 1 << 24},
	}); err != nil {
		return err
	}
	switch largest := int64(c.Width) * int64(max(c.Vocab, c.MLPWidth, c.Heads*c.HeadSize)); {
	case largest > math.MaxInt/8:
		return fmt.Errorf("a matrix of %d weights is too large for a 32-bit program", largest)
	case c.Family != Llama && c.Family != Qwen2 && c.Family != Qwen3:
		return fmt.Errorf("the family is %.40q, and must be llama, qwen2 or qwen3", c.Family)
	case c.MLPBias && c.Family != Llama, c.AttentionBias && c.Family == Qwen2:
		return fmt.Errorf("%s has no setting for those biases", c.Family)
	case sharesWidth && c.Width%c.Heads != 0:
		return fmt.Errorf("%d heads don't divide the width %d", c.Heads, c.Width)
	case c.Heads%c.KeyValueHeads != 0:
		return fmt.Errorf("%d key-value heads don't divide the %d heads", c.KeyValueHeads, c.Heads)
	case c.HeadSize%2 != 0:
		return fmt.Errorf("the head size is %d, and rotary positions need an even one", c.HeadSize)
	case !(c.Epsilon > 0 && c.Epsilon <= 1):
		return fmt.Errorf("the norms' epsilon is %v, and must be from 0 to 1", c.Epsilon)
	case !(c.RopeTheta >= 1 && c.RopeTheta <= 1e30):
		return fmt.Errorf("the rotary base (theta) is %v, and must be from 1 to 1e30", c.RopeTheta)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fmt.Errorf("the dropout rate is %v, and must be at least 0 and below 1", c.Dropout)
	}
	return c.RopeScaling.validate()
}

func (s RopeScaling) validate() error {
	switch {
	case s == RopeScaling{}:
		return nil
	case !(s.Factor >= 1e-6 && s.Factor <= 1e6):
		return fmt.Errorf("the rotary scaling factor is %v, and must be from 1e-6 to 1e6", s.Factor)
	case s == RopeScaling{Factor: s.Factor}:
		return nil
	case !(s.LowFreqFactor > 0 && s.HighFreqFactor > s.LowFreqFactor && s.HighFreqFactor <= 1e6 && s.OriginalContext > 0):
		return errors.New("the rotary scaling of Llama 3 needs an original context, and a low_freq_factor between 0 and the high_freq_factor")
	}
	return nil
}

// Frequencies returns how far each pair of a head's values turns from one position to the next, in radians.
// They are rounded as in transformers, since a position multiplies any difference.
func (c Config) Frequencies() []float32 {
	c = c.withDefaults()
	frequencies := make([]float32, max(c.HeadSize/2, 0))
	for i := range frequencies {
		exponent := float32(2*i) / float32(c.HeadSize)
		frequencies[i] = c.RopeScaling.apply(1 / float32(math.Pow(c.RopeTheta, float64(exponent))))
	}
	return frequencies
}

func (s RopeScaling) apply(frequency float32) float32 {
	spared := 0.0 // the share of the frequency that is not scaled
	if s.OriginalContext > 0 {
		turns := float64(s.OriginalContext) * float64(frequency) / (2 * math.Pi)
		spared = min(max((turns-s.LowFreqFactor)/(s.HighFreqFactor-s.LowFreqFactor), 0), 1)
	}
	return float32(float64(frequency) * (spared + (1-spared)/cmp.Or(s.Factor, 1)))
}
