package modelfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/text/tokens"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/tokenizer"
)

// ExportOptions configures [Export] and [File.Convert].
type ExportOptions struct {
	Tokenizer *tokenizer.Tokenizer // with its files; may be nil
	Bundle    *Bundle              // if set, in place of Tokenizer
	BF16      bool
	Quantize  string // the type of a GGUF file; empty means f16
	Overwrite bool   // or else a model at the path is an error that is [ErrModelExists]
	Discard   bool   // read the weights and write nothing, as all replicas but one must
}

// export is a dense model that is being written.
type export struct {
	ExportOptions
	table       arch.Table
	config      arch.Config
	paddedVocab int // 0 for llm.c's usual
	sources     map[string]weightio.Source
	bundle      Bundle   // from Bundle or Tokenizer
	inputs      []string // the files and folders that a conversion reads
}

// Export writes a model of that config in the format of [FormatOf]. Sparse layers are written dense, and adapters merged.
func Export(ctx context.Context, table arch.Table, path string, config arch.Config, model arch.Model, options ExportOptions) error {
	sources, err := sourcesOf(config, model)
	if err != nil {
		return withPath(path, err)
	}
	return export{ExportOptions: options, table: table, config: config, sources: sources}.write(ctx, path)
}

// Convert is [Export] of the stored model, with its own tokenizer. Only a run or an adapter
// is loaded; other files pass through a tensor at a time.
func (f *File) Convert(ctx context.Context, path string, options ExportOptions) error {
	config := f.Recipe.Config
	if _, ok := config.(arch.HuggingFace); !ok {
		return fmt.Errorf("%s: it is a %s model, and llm.c's and Hugging Face's files describe only %s; use the run folder itself",
			f.Name, config.Kind(), arch.Titles[arch.HuggingFace](f.table))
	}
	sources, err := f.sources(ctx)
	if err != nil {
		return err
	}
	e := f.export(options)
	e.sources = sources
	if err := e.write(ctx, path); err != nil {
		return err
	}
	switch b := f.Bundle; {
	case b.Lost() != nil:
		f.warnf("its tokenizer is not carried over: %v", b.Lost())
	case FormatOf(path) != LLMC:
	case guessTokenizer(config) != b.Name() || b.unusable != nil:
		f.warnf("llm.c's format has no place for its tokenizer: to read text with %s, give -tokenizer", path)
	case b.tokenizer != nil && ((*tokens.Tokenizer)(b.tokenizer).ChatTemplate() != "" || !slices.Equal(b.tokenizer.EndIDs(), []int32{b.tokenizer.EndOfText()})):
		f.warnf("llm.c's format has no place for its template and end tokens")
	}
	return nil
}

func (f *File) export(options ExportOptions) export {
	options.Bundle = &f.Bundle
	e := export{ExportOptions: options, table: f.table, config: f.Recipe.Config, paddedVocab: f.paddedVocab}
	for _, part := range f.parts() {
		e.inputs = append(e.inputs, part.folder)
		for _, file := range part.open {
			e.inputs = append(e.inputs, file.Name())
		}
	}
	return e
}

// LoadsToConvert reports whether [File.Convert] holds the whole model in memory.
func (f *File) LoadsToConvert() bool { return f.save != nil || f.base != nil }

func (f *File) sources(ctx context.Context) (map[string]weightio.Source, error) {
	if f.LoadsToConvert() {
		model, err := f.Model(ctx)
		if err != nil {
			return nil, err
		}
		sources, err := sourcesOf(f.Recipe.Config, model)
		return sources, withPath(f.Name, err)
	}
	sources := map[string]weightio.Source{}
	for name, stored := range f.tensors {
		sources[name] = stored.Source()
	}
	return sources, nil
}

func (e export) write(ctx context.Context, path string) error {
	if path == "" {
		return errors.New("the name to write the model to is empty")
	}
	if e.Bundle != nil {
		e.bundle, e.Tokenizer = *e.Bundle, e.Bundle.tokenizer
	} else {
		e.bundle = BundleOf(e.Tokenizer)
	}
	return formatFor(path).write(e, ctx, path)
}

func makeParent(path string) error {
	if err := runstore.CheckPlace(path); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Dir(path), 0o777)
}
