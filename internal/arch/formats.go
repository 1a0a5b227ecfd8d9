package arch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/format/llmc"
)

// HuggingFace is an architecture that transformers has too.
type HuggingFace interface {
	Config

	// These three work on the zero value.

	// ModelTypes are the values of config.json's model_type that it reads.
	ModelTypes() []string
	// ParseConfigJSON honours each key that changes the logits, or refuses it by name.
	ParseConfigJSON(text []byte) (HuggingFace, error)
	TensorNames() TensorNames

	// ConfigJSON returns the keys to write, as a struct that embeds common.
	ConfigJSON(common huggingface.CommonKeys) any
	// Untied returns the config whose head has weights of its own.
	Untied() HuggingFace
}

// TensorNames relates a model's parameters to transformers' tensors, which have the same names
// but for a prefix.
type TensorNames struct {
	Prefix          string   // of all but the head, such as "transformer."
	Embedding, Head string   // the pair that may be tied
	Blocks          string   // what the blocks' names start with, such as "h."
	Buffers         []string // the endings of tensors that are not weights, such as masks
	Transposed      bool     // the blocks' matrices are stored as [in, out]
}

// A Guesser knows some published models without their config.json.
type Guesser interface {
	HuggingFace
	// Guess works on the zero value. It also returns what it assumed, for a warning.
	Guess(tensors map[string]huggingface.Tensor) (config HuggingFace, assumed string, err error)
}

// LLMC is the architecture of llm.c's files. Its parameters have the names in llmc.Shape.Tensors.
type LLMC interface {
	Config
	// FromLLMC works on the zero value.
	FromLLMC(llmc.Shape) Config
	// LLMCShape fails if the model has settings that the format has no place for.
	LLMCShape() (llmc.Shape, error)
}

// FromConfigJSON reads a Hugging Face config.json, by the entry for its model_type.
func (t Table) FromConfigJSON(text []byte) (HuggingFace, error) {
	modelType, err := huggingface.ModelType(text)
	entries := Having[HuggingFace](t)
	var known []string
	for _, entry := range entries {
		if err == nil && slices.Contains(entry.ModelTypes(), modelType) {
			return entry.ParseConfigJSON(text)
		}
		known = append(known, entry.ModelTypes()...)
	}
	switch {
	case modelType != "" && !slices.Contains(known, modelType):
		verb := "is"
		if len(known) > 1 {
			verb = "are"
		}
		return nil, fmt.Errorf("model_type is %.40q, and only %s %s supported", modelType, joinWords(known), verb)
	case err != nil:
		return nil, err
	}
	remedies := []string{"it has no model_type"}
	for _, entry := range entries {
		remedies = append(remedies, fmt.Sprintf(`for a %s, add "model_type": %q`, entry.Title(), entry.ModelTypes()[0]))
	}
	return nil, errors.New(strings.Join(remedies, "; "))
}

// FromLLMC returns the model that llm.c means by a shape, without validating it.
func (t Table) FromLLMC(shape llmc.Shape) (Recipe, error) {
	entries := Having[LLMC](t)
	if len(entries) == 0 {
		return Recipe{}, errors.New("no architecture reads llm.c's models")
	}
	return NewRecipe(entries[0].FromLLMC(shape)), nil
}
