package arch

import (
	"fmt"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/text/sampling"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/model/gru"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

// A Model is a *gpt2.Model or a *gru.LanguageModel, so it is a module for nn, optim and device.
type Model interface {
	// Forward maps int32 ids [rows, length] to the logits of each next token.
	Forward(ids *autograd.Var) *autograd.Var
	// Loss is the mean cross-entropy of the targets that are not autograd.IgnoredTarget.
	Loss(ids, targets *autograd.Var) *autograd.Var
}

// Build validates r and returns its model, which has shapes but no weights yet.
func (r Recipe) Build() (Model, error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	if r.Kind == GRU {
		model, err := gru.NewLanguageModel(r.gruConfig())
		if err != nil {
			return nil, err
		}
		return model, nil
	}
	model, err := gpt2.New(r.Config)
	if err == nil {
		err = r.convertMLPs(model)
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
	if count := nn.Count(model); count > size/4 {
		return fmt.Errorf("its manifest describes %d weights, but they have only %d bytes; restore the save from a copy", count, size)
	}
	return nil
}

// NewDecoder starts an empty text for a model from [Recipe.Build].
func NewDecoder(model Model, runtime *tensor.Runtime) sampling.Decoder {
	switch m := model.(type) {
	case *gpt2.Model:
		return m.NewDecoder(runtime)
	case *gru.LanguageModel:
		return m.NewDecoder(runtime)
	}
	panic(fmt.Sprintf("recipe: no recipe builds a %T", model))
}
