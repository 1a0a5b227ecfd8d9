package gru

import (
	"cmp"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/model/internal/causal"
	"github.com/gradus-ml/gradus/nn"
)

// Config gives a language model's sizes.
type Config struct {
	Layers  int     `json:"layers"`
	Width   int     `json:"width"`
	Vocab   int     `json:"vocab"`
	Dropout float64 `json:"dropout,omitempty"` // of the embeddings and of each layer's outputs
}

// Validate reports sizes that make no model.
func (c Config) Validate() error {
	return cmp.Or(
		checkLimits(limit{"number of layers", c.Layers, maxLayers}, limit{"width", c.Width, maxWidth}, limit{"vocabulary", c.Vocab, maxInputs}),
		checkMatrix(c.Width, max(c.Vocab, 3*c.Width)),
		checkDropout(c.Dropout))
}

// LanguageModel predicts each next token with reset-after layers, from rows of any length.
// Make one with [NewLanguageModel]. V below is its vocabulary.
type LanguageModel struct {
	Tokens *nn.Embedding
	Stack  *Stack     `nn:"gru"` // with the batch first
	Head   *nn.Linear // no bias

	config Config
}

// NewLanguageModel returns a model without weights.
func NewLanguageModel(config Config) (*LanguageModel, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	stack, err := NewStack(config.Width, config.Width, StackOptions{
		Cell: Options{ResetAfter: true}, Layers: config.Layers, BatchFirst: true, Dropout: config.Dropout,
	})
	if err != nil {
		return nil, err
	}
	head := nn.NewLinear(config.Width, config.Vocab)
	head.Bias = nil
	return &LanguageModel{Tokens: nn.NewEmbedding(config.Vocab, config.Width), Stack: stack, Head: head, config: config}, nil
}

// Config returns the settings that the model was made with.
func (m *LanguageModel) Config() Config { return m.config }

// Forward maps int32 ids [B, T] to the logits of each next token, [B, T, V].
func (m *LanguageModel) Forward(ids *autograd.Var) *autograd.Var {
	return m.Head.Forward(m.Hidden(ids))
}

// Loss returns the mean cross-entropy of targets [B, T], leaving out those that
// are autograd.IgnoredTarget. It takes less memory than going through Forward.
func (m *LanguageModel) Loss(ids, targets *autograd.Var) *autograd.Var {
	return causal.Loss(m.Head, m.Hidden(ids), targets, 0)
}

// BatchLoss is Loss for a batch. It has no use for positions, and refuses segments.
func (m *LanguageModel) BatchLoss(t *autograd.Tape, batch nn.Batch) *autograd.Var {
	if batch.Segments != nil {
		tape.Fail(opName, [][]int{batch.Segments.Shape()}, "a GRU's state can't start again inside a row: give each sequence its own")
	}
	return causal.BatchLoss(m.Head, m.Hidden(t.Input(batch.Inputs)), batch)
}

// Hidden maps ids [B, T] to what the head reads, [B, T, H].
func (m *LanguageModel) Hidden(ids *autograd.Var) *autograd.Var {
	if shape := ids.Shape(); len(shape) != 2 {
		tape.Fail(opName, [][]int{shape}, "the ids must be [rows, length]")
	}
	return m.Stack.Forward(m.Tokens.Forward(ids).Dropout(m.config.Dropout)).Dropout(m.config.Dropout)
}
