package modelfile

import (
	"encoding/json"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// savedKeys are in a save's description, beside the recipe's. They are there whenever the save has a
// bundle's files, so a release that would pass over those refuses the save.
type savedKeys struct {
	Keys *tokens.ModelKeys `json:"tokenizer_keys,omitempty"`
}

// Description returns what a save says of a model with this bundle. The save must have b.Files too.
func (b Bundle) Description(recipe arch.Recipe) (json.RawMessage, error) {
	if len(b.Files) == 0 && len(b.keys.BOS)+len(b.keys.EOS)+len(b.keys.Pad) == 0 {
		return arch.JoinObjects(recipe)
	}
	return arch.JoinObjects(recipe, savedKeys{&b.keys})
}

// SavedBundle reads and checks the bundle of a save with that recipe.
func SavedBundle(save *runstore.Save, recipe arch.Recipe) (Bundle, error) {
	var saved savedKeys
	if json.Unmarshal(save.Model, &saved) != nil {
		return Bundle{}, fmt.Errorf("%s: its tokenizer_keys may be from a newer gradus", save.Dir)
	}
	if saved.Keys == nil {
		return parseBundle(nil, tokens.ModelKeys{}, recipe.Tokenizer), nil
	}
	files, err := save.Attachments()
	if err != nil {
		return Bundle{}, err
	}
	b := parseBundle(files, *saved.Keys, recipe.Tokenizer)
	if recipe.Tokenizer == "" {
		b = b.fitted(recipe.Sizes().Vocab)
	}
	return b, nil
}
