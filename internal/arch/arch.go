// Package arch says what gradus needs to know of an architecture, so that no other code asks which
// one a model has. Package builtin has the entries.
//
//	r, err := builtin.Table().Named("tiny") // or Parse, of a save's manifest
//	model, err := r.Build()                 // shapes only
//	err = nn.Init(model, seed)              // or load weights
//
// An entry is a type that implements [Config] and, as far as they apply, [Sparsifiable],
// [HuggingFace], [Guesser] and [LLMC].
package arch

import (
	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/tokenizer"
)

// A Model is a language model, and a module for nn, optim and device.
type Model interface {
	// Forward maps int32 ids [rows, length] to the logits of each next token.
	Forward(ids *autograd.Var) *autograd.Var
	// Hidden maps them to what the head reads, [rows, length, width].
	Hidden(ids *autograd.Var) *autograd.Var
	// Loss is the mean cross-entropy of the targets that are not autograd.IgnoredTarget.
	Loss(ids, targets *autograd.Var) *autograd.Var
	// BatchLoss is Loss for a batch, which may have positions and segments.
	BatchLoss(tape *autograd.Tape, batch nn.Batch) *autograd.Var
}

// A Config is an architecture with its sizes and settings. It is a struct that == can compare,
// and its JSON goes into saves, so its keys never change.
type Config interface {
	// These three describe the architecture, and work on the zero value.

	// Kind is its name in saves, such as "gpt2".
	Kind() string
	// Title is its name in messages, such as "GPT-2".
	Title() string
	// Presets are the new models that a user can ask for by name.
	Presets() []Preset

	Sizes() Sizes
	// WithSizes keeps the other settings, in proportion where they are sizes. It leaves it to Validate to refuse a size.
	WithSizes(Sizes) Config
	Validate() error
	// Describe gives the sizes for people, and lists any settings that depart from the usual.
	Describe() (sizes string, unusual []string)

	// Build returns a model of a valid config, with shapes but no weights.
	Build() (Model, error)
	// Head returns the layer that turns a model's Hidden into logits.
	Head(Model) *nn.Linear
	// NewDecoder starts an empty text for a model from Build.
	NewDecoder(Model, *tensor.Runtime) sampling.Decoder

	RowLimit() RowLimit
	// Rate is the default learning rate for training from random weights.
	Rate() float64
	// BlockCost forecasts one dense block's part of a pass over that many tokens, in rows of seq.
	BlockCost(tokens, seq float64) BlockCost
}

// Preset is a named config.
type Preset struct {
	Name   string
	Config Config
}

// Sizes are the settings that all architectures share, and that flags can change.
type Sizes struct {
	Layers, Heads, Width, Vocab, Context int
	Dropout                              float64
}

// RowLimit says how many tokens a model can read at a time.
type RowLimit struct {
	Longest int
	// Recurrent models remember any length of text. Their Context is only the default length of a row.
	Recurrent bool
	// Elastic ones have no weights for each position, so a new one can have any Context.
	Elastic bool
}

// Context is the most ids that a decoder sees, or 0 for any number.
func (l RowLimit) Context() int {
	if l.Recurrent {
		return 0
	}
	return l.Longest
}

// NewSession readies a model of that config to generate text.
func NewSession(c Config, model Model, t *tokenizer.Tokenizer, runtime *tensor.Runtime) *sampling.Session {
	return sampling.NewSession(c.NewDecoder(model, runtime), c.RowLimit().Context(), (*tokens.Tokenizer)(t), runtime)
}

// BlockCost is what a block takes in a training pass. Memory is in floats.
type BlockCost struct {
	Saved      float64 // kept for backward, its input included
	Backward   float64 // needed besides, during its backward
	Recomputed float64 // needed besides that, if only its input was kept
	Flops      float64 // of its forward
	Cached     float64 // what a decoder holds for that many tokens
}
