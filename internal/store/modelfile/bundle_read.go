package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/huggingface"
	"github.com/gradus-ml/gradus/internal/text/tokens"
	"github.com/gradus-ml/gradus/tokenizer"
)

// errLeftBehind is for an export whose vocabulary's size would suggest the wrong tokenizer.
var errLeftBehind = errors.New("the model was exported without it")

// guessTokenizer returns the built-in tokenizer that a stored model is taken to have if nothing says, or "".
// Only llm.c's architecture is commonly stored without GPT-2's.
func guessTokenizer(config arch.Config) string {
	name := arch.NewRecipe(config).Tokenizer
	if _, ok := config.(arch.LLMC); !ok && name == tokens.GPT2Name {
		return ""
	}
	return name
}

// readBundle reads a folder. guess is the tokenizer to take if nothing there speaks against it.
func readBundle(dir, guess string) Bundle {
	files, err := hftokenizer.Read(os.DirFS(dir))
	keys, keysErr := hftokenizer.ReadModelKeys(os.DirFS(dir))
	if err == nil {
		err = addTemplates(files, os.DirFS(dir))
	}
	if err := cmp.Or(err, keysErr); err != nil {
		return Bundle{Files: files, keys: keys, unusable: err}
	}
	if !files.HasTokenizer() {
		if err := againstGuess(dir, files, keys, guess); err != nil {
			return Bundle{Files: files, keys: keys, unusable: err}
		}
	}
	return parseBundle(files, keys, guess)
}

// againstGuess returns what shows that a folder without a tokenizer has lost one.
func againstGuess(dir string, files hftokenizer.Files, keys tokens.ModelKeys, guess string) error {
	if !onlySettings(files) {
		return fmt.Errorf("its settings are there, but %w; copy those in", tokens.ErrNone)
	}
	if text, _ := huggingface.ReadJSON(filepath.Join(dir, huggingface.ConfigFile)); huggingface.HasOtherTokenizer(text) {
		return errLeftBehind
	}
	gpt2 := tokenizer.GPT2()
	ids := within(slices.Concat(keys.BOS, keys.EOS), gpt2.VocabSize())
	if guess == gpt2.Name() && len(ids) > 0 && !slices.Contains(ids, gpt2.EndOfText()) {
		return fmt.Errorf("%w, and the ids of %s are not GPT-2's; copy its files in", tokens.ErrNone, huggingface.ConfigFile)
	}
	return nil
}

// bundle is the folder's. A model whose tokenizer we cannot use is still good for token files and converting.
func (r *hfReader) bundle() Bundle {
	guess, d := guessTokenizer(r.config), r.at.download
	if d != nil && d.original {
		return parseBundle(nil, tokens.ModelKeys{}, guess)
	}
	return d.readBundle(r.dir, guess).fitted(r.config.Sizes().Vocab)
}
