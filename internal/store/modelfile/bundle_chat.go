package modelfile

import (
	"maps"
	"slices"

	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// WithTemplate returns the bundle of a model that is trained with a chat template, whose answers end in that token.
// b must have a tokenizer.
func (b Bundle) WithTemplate(source string, end int32) (Bundle, error) {
	ends := b.tokenizer.EndIDs()
	stops, same := slices.Contains(ends, end), (*tokens.Tokenizer)(b.tokenizer).ChatTemplate() == source
	if stops && same {
		return b, nil
	}
	files, keys := hftokenizer.Files{}, b.keys
	maps.Copy(files, b.Files)
	files[templateFile] = []byte(source)
	if !stops {
		keys.EOS = append(slices.Clone(ends), end)
	}
	if text, ok := files[hftokenizer.GenerationFile]; ok && !stops { // It wins over the keys.
		settings := map[string]any{}
		err := huggingface.ParseJSON(text, &settings)
		if err == nil {
			settings["eos_token_id"] = keys.EOS
			files[hftokenizer.GenerationFile], err = huggingface.EncodeConfig(settings)
		}
		if err != nil {
			return b, withPath(hftokenizer.GenerationFile, err)
		}
	}
	changed := parseBundle(files, keys, b.Name())
	_, err := changed.Tokenizer()
	return changed, err
}
