package modelfile

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/filekind"
	"github.com/gradus-ml/gradus/internal/format/llmc"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/text/tokens"
)

// OpenLLMC opens an llm.c checkpoint that is not in a file of its own.
func OpenLLMC(table arch.Table, name string, file *io.SectionReader) (*File, error) {
	f := &File{Name: name, Path: name, Format: LLMC, table: table}
	stored, err := readLLMC(f, file)
	if err != nil {
		return nil, err
	}
	if err := f.read(context.Background(), stored); err != nil {
		return nil, err
	}
	return f, nil
}

type llmcReader struct {
	*File
	file   *io.SectionReader
	header llmc.Checkpoint
}

func openLLMC(f *File, at location) (reader, error) {
	file, err := f.openFile(at.path)
	if err != nil {
		return nil, err
	}
	return readLLMC(f, file)
}

func readLLMC(f *File, file *io.SectionReader) (reader, error) {
	header, err := llmc.ReadCheckpoint(file, file.Size())
	if err != nil {
		return nil, withPath(f.Name, err)
	}
	f.Version = header.Version
	if header.Version != llmc.VersionUnpadded {
		f.paddedVocab = header.PaddedVocab
	}
	return llmcReader{f, file, header}, nil
}

func (r llmcReader) recipe(context.Context) (arch.Recipe, error) {
	recipe, err := r.table.FromLLMC(r.header.Shape)
	if err == nil {
		err = recipe.Validate()
	}
	r.Bundle = parseBundle(nil, tokens.ModelKeys{}, recipe.Tokenizer)
	if r.header.OtherTokenizer {
		recipe.Tokenizer, r.Bundle = "", Bundle{unusable: errLeftBehind}
	}
	return recipe, withPath(r.Name, err)
}

func (r llmcReader) tensors() (map[string]weightio.Stored, error) {
	tensors := map[string]weightio.Stored{}
	for _, t := range r.header.Tensors() {
		tensors[t.Parameter] = weightio.Stored{File: r.file, Position: r.header.Position(t), Encoding: r.header.Encoding(), Shape: t.Shape}
	}
	return tensors, nil
}

// LLMCShape returns the model's sizes as llm.c has them, or says why llm.c's files cannot describe it.
func (f *File) LLMCShape() (llmc.Shape, error) {
	shape, err := llmcShape(f.table, f.Recipe.Config, f.paddedVocab)
	return shape, withPath(f.Name, err)
}

// llmcShape pads the vocabulary as llm.c does, unless paddedVocab says otherwise.
func llmcShape(table arch.Table, config arch.Config, paddedVocab int) (llmc.Shape, error) {
	entry, ok := config.(arch.LLMC)
	if !ok {
		return llmc.Shape{}, fmt.Errorf("it is a %s model, and llm.c's files describe only %s", config.Kind(), arch.Titles[arch.LLMC](table))
	}
	shape, err := entry.LLMCShape()
	if err != nil {
		return llmc.Shape{}, err
	}
	shape.PaddedVocab = cmp.Or(paddedVocab, shape.PaddedVocab)
	return shape, shape.Check()
}

func (e export) writeLLMC(ctx context.Context, path string) error {
	shape, err := llmcShape(e.table, e.config, e.paddedVocab)
	if err != nil {
		return withPath(path, err)
	}
	header := llmc.Checkpoint{Version: llmc.VersionFloat32, Shape: shape, OtherTokenizer: e.wouldBeMisread()}
	if e.BF16 {
		header.Version = llmc.VersionBF16
	}
	write := func(w io.Writer) error { return writeCheckpoint(ctx, w, header, e.sources) }
	if e.Discard {
		return write(io.Discard)
	}
	if err := e.checkFile(path, filekind.Checkpoint); err != nil {
		return err
	}
	if err := makeParent(path); err != nil {
		return err
	}
	return disk.Write(path, write)
}

func writeCheckpoint(ctx context.Context, w io.Writer, c llmc.Checkpoint, sources map[string]weightio.Source) error {
	if err := c.WriteHeader(w); err != nil {
		return err
	}
	zeros := make([]byte, int64(c.Width)*c.Encoding().Size())
	for _, t := range c.Tensors() {
		if err := weightio.Write(ctx, w, c.Encoding(), sources[t.Parameter], false); err != nil {
			return err
		}
		for range t.Padding / int64(c.Width) {
			if _, err := w.Write(zeros); err != nil {
				return err
			}
		}
	}
	return nil
}
