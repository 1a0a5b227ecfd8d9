// Package arch describes any of the commands' models in a few fields, and builds them.
//
//	r, err := recipe.Named("tiny") // or Parse, of a save's manifest
//	r.Layers = 6
//	model, err := r.Build()        // shapes only
//	err = nn.Init(model, seed)     // or load weights
//
// A recipe is stored as JSON in each save, whose format version covers it:
//
//	{"kind":"gpt2","layers":4,"heads":4,"width":128,"vocab":256,"context":64,"tokenizer":"bytes"}
//
// Limits: 64 KiB of JSON, and the sizes that packages gpt2 and gru allow.
package arch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/tokenizer"
)

const maxJSON = 64 << 10

// Kind is a model's architecture.
type Kind string

// The architectures.
const (
	GPT2 Kind = "gpt2"
	GRU  Kind = "gru"
)

// DefaultBlock is the side of a sparse matrix's blocks, unless the user says otherwise.
const DefaultBlock = 16

// MaxGRURow is the longest row that commands give a GRU.
const MaxGRURow = 1 << 16

// A Recipe is all there is to know of a model but its weights. Recipes can be compared with ==.
type Recipe struct {
	Kind Kind `json:"kind"`

	// A GRU has only Layers, Width, Vocab, Context and Dropout. It can read any length, so its
	// Context is just the length of row that commands use by default.
	gpt2.Config

	// Both are 0 for a dense model. Set them with [Recipe.WithDensity].
	Density float64 `json:"density,omitempty"` // the stored share of a GPT-2's MLP matrices
	Block   int     `json:"block,omitempty"`   // the side of their square blocks

	// Tokenizer is a name for tokenizer.ByName, or "" if it is not known. Vocab may differ from its size.
	Tokenizer string `json:"tokenizer,omitempty"`
}

// Names lists what [Named] knows: the kinds of new model that a user can ask for.
func Names() []string { return []string{"tiny", "gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl", "gru"} }

// Named returns a standard recipe.
func Named(name string) (Recipe, error) {
	switch name {
	case "tiny":
		return OfGPT2(gpt2.Config{Layers: 4, Heads: 4, Width: 128, Vocab: 256, Context: 64}), nil
	case "gpt2":
		return OfGPT2(gpt2.Small()), nil
	case "gpt2-medium":
		return OfGPT2(gpt2.Medium()), nil
	case "gpt2-large":
		return OfGPT2(gpt2.Large()), nil
	case "gpt2-xl":
		return OfGPT2(gpt2.XL()), nil
	case "gru":
		return Recipe{Kind: GRU, Config: gpt2.Config{Layers: 2, Width: 256, Vocab: 256, Context: 64}}.WithTokenizer(tokenizer.Bytes()), nil
	}
	return Recipe{}, fmt.Errorf("there is no kind of model called %q: choose from %s", name, strings.Join(Names(), ", "))
}

// OfGPT2 returns the recipe of a dense GPT-2 from a file that names no tokenizer, which it guesses
// from the size of the vocabulary.
func OfGPT2(config gpt2.Config) Recipe {
	const paddedVocab = 50304 // llm.c and nanoGPT round GPT-2's up to this
	r := Recipe{Kind: GPT2, Config: config}
	if t := tokenizer.Bytes(); config.Vocab == t.VocabSize() {
		r.Tokenizer = t.Name()
	}
	if t := tokenizer.GPT2(); config.Vocab >= t.VocabSize() && config.Vocab <= paddedVocab {
		r.Tokenizer = t.Name()
	}
	return r
}

// WithTokenizer returns the recipe of a new model for t: it sets the vocabulary too.
func (r Recipe) WithTokenizer(t *tokenizer.Tokenizer) Recipe {
	r.Tokenizer, r.Vocab = t.Name(), t.VocabSize()
	return r
}

// WithDensity returns r with sparse MLPs, or with dense ones if density is 1.
func (r Recipe) WithDensity(density float64, block int) Recipe {
	r.Density, r.Block = density, block
	if density == 1 {
		r.Density, r.Block = 0, 0
	}
	return r
}

// Sparse reports whether the MLP matrices are sparse.
func (r Recipe) Sparse() bool { return r.Density != 0 || r.Block != 0 }

// Parse reads and validates a recipe. A field that it does not know could change the maths, so it is an error.
func Parse(text []byte) (Recipe, error) {
	if len(text) > maxJSON {
		return Recipe{}, fmt.Errorf("the model's description is larger than the limit of %d KiB", maxJSON>>10)
	}
	if !json.Valid(text) {
		return Recipe{}, errors.New("the model's description is missing or not JSON; only its own program can load a run that package trainer made")
	}
	var r Recipe
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return Recipe{}, fmt.Errorf("the model's description may be from a newer gradus: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return r, r.Validate()
}

// Validate reports a recipe that makes no model.
func (r Recipe) Validate() error {
	if r.Tokenizer != "" {
		if _, err := tokenizer.ByName(r.Tokenizer); err != nil {
			return err
		}
	}
	switch r.Kind {
	case GPT2:
		if err := r.Config.Validate(); err != nil || !r.Sparse() {
			return err
		}
		return r.validateSparsity()
	case GRU:
		return r.validateGRU()
	}
	return fmt.Errorf("the model's kind is %.40q, and this gradus knows %s and %s", r.Kind, GPT2, GRU)
}

func (r Recipe) validateSparsity() error {
	switch {
	case !(r.Density > 0 && r.Density < 1):
		return fmt.Errorf("the density is %v, and must be above 0 and at most 1", r.Density)
	case r.Block < 1 || r.Width%r.Block != 0 || r.mlpWidth()%r.Block != 0:
		return fmt.Errorf("blocks of %d don't divide the MLP's %d×%d matrices", r.Block, r.mlpWidth(), r.Width)
	}
	return nil
}

func (r Recipe) validateGRU() error {
	sizes := gpt2.Config{Layers: r.Layers, Width: r.Width, Vocab: r.Vocab, Context: r.Context, Dropout: r.Dropout}
	switch {
	case r.Sparse():
		return errors.New("a GRU has no MLP matrices to make sparse")
	case r.Config != sizes:
		return errors.New("a GRU has no heads or other settings of a transformer")
	case r.Context < 1 || r.Context > MaxGRURow:
		return fmt.Errorf("the context is %d, and must be from 1 to %d", r.Context, MaxGRURow)
	}
	return r.gruConfig().Validate()
}

func (r Recipe) gruConfig() gru.Config {
	return gru.Config{Layers: r.Layers, Width: r.Width, Vocab: r.Vocab, Dropout: r.Dropout}
}

func (r Recipe) mlpWidth() int {
	if r.MLPWidth == 0 {
		return 4 * r.Width
	}
	return r.MLPWidth
}

// String describes the model for people.
func (r Recipe) String() string {
	if r.Kind == GRU {
		return fmt.Sprintf("GRU: layers %d, width %d, vocabulary %d", r.Layers, r.Width, r.Vocab)
	}
	text := fmt.Sprintf("GPT-2: layers %d, heads %d, width %d, context %d, vocabulary %d", r.Layers, r.Heads, r.Width, r.Context, r.Vocab)
	if r.Sparse() {
		text += fmt.Sprintf(", MLP density %g in %d×%d blocks", r.Density, r.Block, r.Block)
	}
	return text
}
