package modelarg

import (
	"context"
	"fmt"

	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
	"github.com/gradus-ml/gradus/tokenizer"
)

// TokenizerHelp lists the values of a -tokenizer flag.
const TokenizerHelp = "gpt2, bytes, a tokenizer.json, a folder with one, or a MODEL"

// Tokenizer resolves the value of a -tokenizer flag. It downloads no weights.
func Tokenizer(ctx context.Context, env *cli.Env, name string) (*tokenizer.Tokenizer, error) {
	b, err := Bundle(ctx, env, name)
	if err != nil {
		return nil, err
	}
	return b.Tokenizer()
}

// Bundle is [Tokenizer] with the files that come with it.
func Bundle(ctx context.Context, env *cli.Env, name string) (modelfile.Bundle, error) {
	if name == "" {
		return modelfile.Bundle{}, cli.Usagef("-tokenizer is empty: give %s", TokenizerHelp)
	}
	if hubName := published(name); hubName != "" && isMissing(name) {
		name = hubName
	}
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	b, err := modelfile.OpenBundle(ctx, builtin.Table(), name, optionsFor(env, bar))
	if err != nil && ctx.Err() == nil {
		return b, fmt.Errorf("-tokenizer %w", err)
	}
	return b, err
}

// Override returns the bundle for a model with a vocabulary of that size, given the value of -tokenizer.
func Override(ctx context.Context, env *cli.Env, own modelfile.Bundle, vocab int, name string) (modelfile.Bundle, error) {
	named, err := Bundle(ctx, env, name)
	if err != nil {
		return named, err
	}
	// A model of ASCII alone reads bytes, and each id is checked where it is used.
	if err := named.Fit(vocab); err != nil && named.Name() != tokenizer.Bytes().Name() && named.Name() != own.Name() {
		return named, fmt.Errorf("-tokenizer %s: %w, or name another", name, err)
	}
	return own.Replace(named), nil
}

// TokenizerOf returns a model's tokenizer, or the one that override names if that is not "".
func TokenizerOf(ctx context.Context, env *cli.Env, file *modelfile.File, override string) (*tokenizer.Tokenizer, error) {
	if override == "" {
		return file.Tokenizer()
	}
	b, err := Override(ctx, env, file.Bundle, file.Recipe.Sizes().Vocab, override)
	if err != nil {
		return nil, err
	}
	return b.Tokenizer()
}
