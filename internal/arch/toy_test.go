package arch_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// toy is a third architecture, which only this file knows: each token alone goes through residual MLPs.
type toy struct {
	Layers int  `json:"layers"`
	Width  int  `json:"width"`
	Vocab  int  `json:"vocab"`
	Row    int  `json:"row"`
	Fan    int  `json:"fan"` // the MLP's width, as a multiple of Width
	Tied   bool `json:"tied,omitempty"`
}

type toyModel struct {
	Embed  *nn.Embedding `nn:"embed"`
	Blocks []*toyBlock   `nn:"layers"`
	Head   *nn.Linear    `nn:"out"`
}

type toyBlock struct{ Up, Down nn.Layer }

func (m *toyModel) Forward(ids *autograd.Var) *autograd.Var { return m.Head.Forward(m.Hidden(ids)) }

func (m *toyModel) Hidden(ids *autograd.Var) *autograd.Var {
	x := m.Embed.Forward(ids)
	for _, block := range m.Blocks {
		x = x.Add(block.Down.Forward(block.Up.Forward(x).Tanh()))
	}
	return x
}

func (m *toyModel) Loss(ids, targets *autograd.Var) *autograd.Var {
	return m.Forward(ids).CrossEntropy(targets)
}

func (m *toyModel) BatchLoss(tape *autograd.Tape, batch nn.Batch) *autograd.Var {
	return m.Loss(tape.Input(batch.Inputs), tape.Input(batch.Targets))
}

type toyDecoder struct {
	model arch.Model
	tape  *autograd.Tape
}

func (d toyDecoder) Next(ctx context.Context, ids []int32) ([]float32, error) {
	logits, err := d.tape.Predict(ctx, func() *autograd.Var { return d.model.Forward(d.tape.Input(tensor.New(ids[len(ids)-1:], 1, 1))) })
	if err != nil {
		return nil, err
	}
	return tensor.Values[float32](logits), nil
}

func (d toyDecoder) NextBatch(context.Context, []sampling.Decoder, []int32) ([][]float32, error) {
	return nil, errors.ErrUnsupported
}

// It remembers nothing.
func (d toyDecoder) Clone() sampling.Decoder { return d }
func (toyDecoder) Truncate(int)              {}

func (toy) Kind() string  { return "toy" }
func (toy) Title() string { return "Toy" }

func (toy) Presets() []arch.Preset {
	return []arch.Preset{{Name: "toy-small", Config: toy{Layers: 1, Width: 8, Vocab: 256, Row: 6, Fan: 2, Tied: true}}}
}

func (c toy) Sizes() arch.Sizes {
	return arch.Sizes{Layers: c.Layers, Width: c.Width, Vocab: c.Vocab, Context: c.Row}
}

func (c toy) WithSizes(s arch.Sizes) arch.Config {
	c.Layers, c.Width, c.Vocab, c.Row = s.Layers, s.Width, s.Vocab, s.Context
	return c
}

func (c toy) Validate() error {
	if min(c.Layers, c.Width, c.Vocab, c.Row, c.Fan) < 1 {
		return errors.New("a toy's sizes must be positive")
	}
	return nil
}

func (c toy) Describe() (string, []string) { return fmt.Sprintf("%d by %d", c.Layers, c.Width), nil }

func (toy) Head(model arch.Model) *nn.Linear { return model.(*toyModel).Head }

func (c toy) Build() (arch.Model, error) {
	m := &toyModel{Embed: nn.NewEmbedding(c.Vocab, c.Width), Head: nn.NewLinear(c.Width, c.Vocab)}
	m.Head.Bias = nil
	if c.Tied {
		m.Head.Weight = m.Embed.Weight
	}
	for range c.Layers {
		m.Blocks = append(m.Blocks, &toyBlock{nn.NewLinear(c.Width, c.Fan*c.Width), nn.NewLinear(c.Fan*c.Width, c.Width)})
	}
	return m, nil
}

func (toy) NewDecoder(model arch.Model, runtime *tensor.Runtime) sampling.Decoder {
	return toyDecoder{model, autograd.NewTape(autograd.TapeOptions{Runtime: runtime})}
}

func (c toy) RowLimit() arch.RowLimit { return arch.RowLimit{Longest: c.Row} }
func (toy) Rate() float64             { return 0.03 }

func (c toy) BlockCost(tokens, _ float64) arch.BlockCost {
	saved := tokens * float64(c.Width*(1+c.Fan))
	return arch.BlockCost{Saved: saved, Backward: saved, Recomputed: saved, Flops: 4 * tokens * float64(c.Fan*c.Width*c.Width)}
}

func (c toy) MLP() (endings []string, hidden int) { return []string{".up", ".down"}, c.Fan * c.Width }

func (toy) ModelTypes() []string { return []string{"toy", "toy2"} }

func (toy) TensorNames() arch.TensorNames {
	return arch.TensorNames{Prefix: "model.", Embedding: "embed.weight", Head: "out.weight", Blocks: "layers."}
}

func (toy) ParseConfigJSON(text []byte) (arch.HuggingFace, error) {
	var c toy
	if err := huggingface.DecodeConfig(text, &c); err != nil {
		return nil, err
	}
	return c, c.Validate()
}

func (c toy) ConfigJSON(common huggingface.CommonKeys) any {
	return struct {
		ModelType string `json:"model_type"`
		toy
		huggingface.CommonKeys
	}{"toy2", c, common}
}

func (c toy) Untied() arch.HuggingFace {
	c.Tied = false
	return c
}
