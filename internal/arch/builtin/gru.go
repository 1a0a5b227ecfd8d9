package builtin

import (
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// maxGRURow is the longest row that commands give a GRU.
const maxGRURow = 1 << 16

// gruEntry has just the fields of arch.Sizes. Heads must be 0.
type gruEntry struct {
	Layers  int     `json:"layers"`
	Heads   int     `json:"heads"`
	Width   int     `json:"width"`
	Vocab   int     `json:"vocab"`
	Context int     `json:"context"`
	Dropout float64 `json:"dropout,omitempty"`
}

func (gruEntry) Kind() string  { return "gru" }
func (gruEntry) Title() string { return "GRU" }

func (gruEntry) Presets() []arch.Preset {
	return []arch.Preset{{Name: "gru", Config: gruEntry{Layers: 2, Width: 256, Vocab: 256, Context: 64}}}
}

func (c gruEntry) Sizes() arch.Sizes                { return arch.Sizes(c) }
func (gruEntry) WithSizes(s arch.Sizes) arch.Config { return gruEntry(s) }

func (c gruEntry) config() gru.Config {
	return gru.Config{Layers: c.Layers, Width: c.Width, Vocab: c.Vocab, Dropout: c.Dropout}
}

func (c gruEntry) Validate() error {
	switch {
	case c.Heads != 0:
		return errors.New("a GRU has no heads or other settings of a transformer")
	case c.Context < 1 || c.Context > maxGRURow:
		return fmt.Errorf("the context is %d, and must be from 1 to %d", c.Context, maxGRURow)
	}
	return c.config().Validate()
}

func (c gruEntry) Describe() (sizes string, unusual []string) {
	return fmt.Sprintf("layers %d, width %d, vocabulary %d", c.Layers, c.Width, c.Vocab), nil
}

func (c gruEntry) Build() (arch.Model, error) { return gru.NewLanguageModel(c.config()) }

func (gruEntry) Head(model arch.Model) *nn.Linear { return model.(*gru.LanguageModel).Head }

func (gruEntry) NewDecoder(model arch.Model, runtime *tensor.Runtime) sampling.Decoder {
	return sampling.DecoderOf(model.(*gru.LanguageModel).NewDecoder(runtime), gru.NextBatch)
}

func (gruEntry) RowLimit() arch.RowLimit {
	return arch.RowLimit{Longest: maxGRURow, Recurrent: true, Elastic: true}
}

func (c gruEntry) Rate() float64 { return 1.024 / float64(max(c.Width, 128)) }

func (c gruEntry) BlockCost(tokens, _ float64) arch.BlockCost {
	// A layer keeps its input, its previous state and four gate values, which backward overwrites. Its weights are packed.
	width := float64(c.Width)
	return arch.BlockCost{
		Saved: 6 * tokens * width, Backward: tokens*width/2 + 9*width*width, Recomputed: 5 * tokens * width,
		Flops: 12 * tokens * width * width,
	}
}
