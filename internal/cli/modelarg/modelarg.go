// Package modelarg opens the MODEL argument of a command.
//
//	file, err := modelarg.Open(ctx, env, name)
//	defer file.Close()
//	model, err := file.Model(ctx) // or file.Recipe.Build(), place it, and file.Load(ctx, model)
package modelarg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/arch/builtin"
	"github.com/gradus-ml/gradus/internal/cli"
	"github.com/gradus-ml/gradus/internal/cli/progress"
	"github.com/gradus-ml/gradus/internal/store/modelfile"
)

// Help is a paragraph for the details of a command that takes a MODEL.
const Help = "A MODEL is an llm.c .bin file, a Hugging Face folder or .safetensors file, a PEFT adapter's folder, a run folder, RUN/best, " +
	"or a Hugging Face name such as gpt2 or NAME@REVISION. " +
	"If gpt2_124M.bin (or 355M, 774M, 1558M) is named and is not here, " +
	"OpenAI's weights are fetched and written to it."

// Open opens a MODEL, showing any download and warning on standard error.
func Open(ctx context.Context, env *cli.Env, name string) (*modelfile.File, error) {
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	options := optionsFor(env, bar)
	if hubName := published(name); hubName != "" && isMissing(name) {
		env.Notef("there is no %s here, so it is being written from OpenAI's weights (%s)", name, hubName)
		if err := create(ctx, name, hubName, options); err != nil {
			return nil, err
		}
	}
	return modelfile.Open(ctx, builtin.Table(), name, options)
}

// OpenBase opens the model under the adapter of a run with that recipe.
func OpenBase(ctx context.Context, env *cli.Env, run string, recipe arch.Recipe) (*modelfile.File, error) {
	bar := progress.New(env.Stderr)
	defer bar.Clear()
	base, err := modelfile.OpenBase(ctx, builtin.Table(), recipe, optionsFor(env, bar))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", run, err)
	}
	return base, nil
}

func optionsFor(env *cli.Env, bar *progress.Bar) modelfile.Options {
	downloading := ""
	return modelfile.Options{
		Threads: env.Threads,
		Warn:    func(message string) { bar.Above(func() { env.Warn(message) }) },
		Progress: func(file string, done, total int64) {
			if file != downloading {
				downloading = file
				bar.Clear()
				if total > 16<<20 {
					env.Notef("downloading %s (%s)", file, cli.FormatSize(total))
				}
			}
			bar.Bytes(file, done, total)
		},
	}
}

// published returns the hub's name for one of the files that llm.c's scripts write, or "".
func published(name string) string {
	return map[string]string{
		"gpt2_124M.bin":  "openai-community/gpt2",
		"gpt2_355M.bin":  "openai-community/gpt2-medium",
		"gpt2_774M.bin":  "openai-community/gpt2-large",
		"gpt2_1558M.bin": "openai-community/gpt2-xl",
	}[name]
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func create(ctx context.Context, path, hubName string, options modelfile.Options) error {
	source, err := modelfile.Open(ctx, builtin.Table(), hubName, options)
	if err != nil {
		return err
	}
	defer source.Close()
	err = source.Convert(ctx, path, modelfile.ExportOptions{})
	if errors.Is(err, fs.ErrExist) {
		return nil // another rank of the job wrote it meanwhile
	}
	return err
}
