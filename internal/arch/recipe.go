package arch

import (
	"fmt"
	"strings"

	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tokenizer"
)

// A Recipe is all there is to know of a model but its weights. Recipes can be compared with ==.
type Recipe struct {
	Config Config

	// Both are 0 for a dense model. Set them with [Recipe.WithDensity].
	Density float64 // the stored share of the MLP matrices
	Block   int     // the side of their square blocks

	// Tokenizer is the tokenizer's name, or "" if there is none that can be used. The vocabulary may differ from its size.
	Tokenizer string

	LoRA LoRA
}

// NewRecipe returns the recipe of a dense model. It guesses the tokenizer from the size of the vocabulary.
func NewRecipe(config Config) Recipe {
	const paddedVocab = 50304 // llm.c and nanoGPT round GPT-2's up to this
	r, vocab := Recipe{Config: config}, config.Sizes().Vocab
	if t := tokenizer.Bytes(); vocab == t.VocabSize() {
		r.Tokenizer = t.Name()
	}
	if t := tokenizer.GPT2(); vocab >= t.VocabSize() && vocab <= paddedVocab {
		r.Tokenizer = t.Name()
	}
	return r
}

// Sizes returns those of the config.
func (r Recipe) Sizes() Sizes { return r.Config.Sizes() }

// Resize returns r with the sizes that change sets.
func (r Recipe) Resize(change func(*Sizes)) Recipe {
	sizes := r.Sizes()
	change(&sizes)
	r.Config = r.Config.WithSizes(sizes)
	return r
}

// WithTokenizer returns the recipe of a new model for t: it sets the vocabulary too.
func (r Recipe) WithTokenizer(t *tokenizer.Tokenizer) Recipe {
	r.Tokenizer = t.Name()
	return r.Resize(func(s *Sizes) { s.Vocab = t.VocabSize() })
}

// Validate reports a recipe that makes no model.
func (r Recipe) Validate() error {
	if r.Tokenizer != "" && !strings.HasPrefix(r.Tokenizer, "bpe-") {
		if _, err := tokenizer.ByName(r.Tokenizer); err != nil {
			return err
		}
	}
	if r.HasAdapter() {
		if err := r.validateLoRA(); err != nil {
			return err
		}
	}
	if r.Sparse() {
		return r.validateSparse()
	}
	return r.Config.Validate()
}

// Build validates r and returns its model, which has shapes but no weights yet.
func (r Recipe) Build() (Model, error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	model, err := r.Config.Build()
	if err == nil && r.Sparse() {
		err = r.convertMLPs(model)
	}
	if err == nil && r.HasAdapter() {
		err = r.LoRA.addTo(model)
	}
	if err != nil {
		return nil, err
	}
	return model, nil
}

// CheckStored refuses a recipe with more weights than a save's float32 file of this size can hold,
// before anyone plans memory for them.
func (r Recipe) CheckStored(size int64) error {
	model, err := r.Build()
	if err != nil {
		return err
	}
	if count := nn.Count(r.Stored(model)); count > size/4 {
		return fmt.Errorf("its manifest describes %d weights, but they have only %d bytes; restore the save from a copy", count, size)
	}
	return nil
}

// String describes the model for people.
func (r Recipe) String() string {
	sizes, _ := r.Config.Describe()
	text := r.Config.Title() + ": " + sizes
	if r.Sparse() {
		text += fmt.Sprintf(", MLP density %g in %d×%d blocks", r.Density, r.Block, r.Block)
	}
	if r.HasAdapter() {
		text += ", with " + r.LoRA.String()
	}
	return text
}
