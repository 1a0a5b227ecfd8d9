package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/hftokenizer"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/model/gpt2"
	"github.com/gradus-ml/gradus/tokenizer"
)

// ExportOptions configures [Export] and [File.Convert].
type ExportOptions struct {
	Tokenizer *tokenizer.Tokenizer // for a Hugging Face folder; may be nil
	BF16      bool
	Overwrite bool // or else a model at the path is an error that is [ErrModelExists]
	Discard   bool // read the weights and write nothing, as all replicas but one must
}

// FormatOf returns the format that is written to a path.
func FormatOf(path string) Format {
	if strings.EqualFold(filepath.Ext(path), ".bin") {
		return LLMC
	}
	return HuggingFace
}

// export is a dense GPT-2 on its way out.
type export struct {
	ExportOptions
	config      gpt2.Config
	paddedVocab int // 0 for llm.c's usual
	sources     map[string]weightio.Source
	inputs      []string // the files and folders that a conversion reads
}

// Export writes a model in the format of [FormatOf]. Sparse layers are written dense.
func Export(ctx context.Context, path string, model *gpt2.Model, options ExportOptions) error {
	sources, err := sourcesOf(model)
	if err != nil {
		return blame(path, err)
	}
	return export{ExportOptions: options, config: model.Config(), sources: sources}.write(ctx, path)
}

// Convert is [Export] of the stored model, with its own tokenizer. Only a run
// is loaded; other files pass through a tensor at a time.
func (f *File) Convert(ctx context.Context, path string, options ExportOptions) error {
	if f.Recipe.Kind != arch.GPT2 {
		return fmt.Errorf("%s: it is a %s model, and llm.c's and Hugging Face's files describe only GPT-2; use the run folder itself",
			f.Name, f.Recipe.Kind)
	}
	options.Tokenizer, _ = f.Tokenizer() // its loss is warned of below
	e := export{options, f.Recipe.Config, f.paddedVocab, map[string]weightio.Source{}, []string{f.folder}}
	for _, file := range f.open {
		e.inputs = append(e.inputs, file.Name())
	}
	for name, stored := range f.tensors {
		e.sources[name] = stored.Source()
	}
	if f.save != nil {
		model, err := f.Model(ctx)
		if err != nil {
			return err
		}
		if e.sources, err = sourcesOf(model.(*gpt2.Model)); err != nil {
			return blame(f.Name, err)
		}
	}
	if err := e.write(ctx, path); err != nil {
		return err
	}
	if f.noTokenizer != nil {
		f.warnf("its tokenizer is not carried over: %v", f.noTokenizer)
	} else if FormatOf(path) == LLMC && arch.OfGPT2(e.config).Tokenizer != f.Recipe.Tokenizer {
		f.warnf("llm.c's format has no place for its tokenizer, and the size of this vocabulary does not tell it")
	}
	return nil
}

func (e export) write(ctx context.Context, path string) error {
	if path == "" {
		return errors.New("the name to write the model to is empty")
	}
	if FormatOf(path) == LLMC {
		return e.writeFile(ctx, path)
	}
	return e.writeFolder(ctx, path)
}

func (e export) writeFile(ctx context.Context, path string) error {
	shape, err := llmcShape(e.config, e.paddedVocab)
	if err != nil {
		return blame(path, err)
	}
	header := llmc.Checkpoint{Version: llmc.VersionFloat32, Shape: shape}
	if e.BF16 {
		header.Version = llmc.VersionBF16
	}
	write := func(w io.Writer) error { return writeLLMC(ctx, w, header, e.sources) }
	if e.Discard {
		return write(io.Discard)
	}
	if err := e.checkFile(path); err != nil {
		return err
	}
	if err := makeParent(path); err != nil {
		return err
	}
	return disk.Write(path, write)
}

func (e export) writeFolder(ctx context.Context, dir string) error {
	encoding := numio.F32
	if e.BF16 {
		encoding = numio.BF16
	}
	slots, err := slotsOf(e.config)
	if err != nil {
		return err
	}
	weights := func(w io.Writer) error { return writeSafetensors(ctx, w, slots, encoding, e.sources) }
	if e.Discard {
		return weights(io.Discard)
	}
	files, err := e.smallFiles(encoding)
	if err != nil {
		return blame(dir, err)
	}
	dir = filepath.Clean(dir)
	old, err := e.checkFolder(dir)
	if err != nil {
		return err
	}
	if err := makeParent(dir); err != nil {
		return err
	}
	return disk.WriteInto(dir, func(temp string) error {
		for _, file := range files {
			if err := disk.WriteBytes(filepath.Join(temp, file.Name), file.Data); err != nil {
				return err
			}
		}
		if err := disk.Write(filepath.Join(temp, weightsFile), weights); err != nil {
			return err
		}
		return removeModel(old)
	})
}

func makeParent(path string) error {
	if err := checkPlace(path); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Dir(path), 0o777)
}

func (e export) smallFiles(encoding numio.Encoding) ([]hftokenizer.File, error) {
	config, err := formatConfig(e.config, e.Tokenizer, encoding)
	files := []hftokenizer.File{{Name: configFile, Data: config}}
	if t := e.Tokenizer; t != nil {
		if t.VocabSize() > e.config.Vocab {
			return nil, fmt.Errorf("the %s tokenizer has %d tokens, and the model only %d", t.Name(), t.VocabSize(), e.config.Vocab)
		}
		files = append(files, hftokenizer.Files(t, e.config.Context)...)
	}
	return files, err
}
