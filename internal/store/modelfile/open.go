// Package modelfile opens and writes stored models: llm.c checkpoints, Hugging Face folders, files
// and names, PEFT's adapters, our own run folders, and GGUF files. It joins the formats to the architectures, and
// knows none of the latter. Package checkpoint is its public face.
package modelfile

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

// Options configures [Open]. The zero value will do.
type Options struct {
	Threads  int                                  // for loading; 0 means all CPUs
	Progress func(file string, done, total int64) // of downloads; total is -1 if unknown
	Warn     func(message string)
}

// Open finds a file, a folder or else a model of the Hugging Face hub, picks its format, picks its
// architecture, and locates the weights for [File.Load] to stream. Errors start with the name of
// the file at fault.
func Open(ctx context.Context, table arch.Table, name string, options Options) (*File, error) {
	f := &File{Name: name, table: table, options: options}
	if err := f.openModel(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) openModel(ctx context.Context) error {
	at, err := f.find(ctx)
	if err != nil {
		return err
	}
	format := formatAt(at)
	f.Path, f.Format = at.path, format.name
	stored, err := format.open(f, at)
	if err == nil {
		err = f.read(ctx, stored)
	}
	if err := at.download.finish(err); err != nil {
		f.Close()
		return err
	}
	return nil
}

// read picks the architecture, and then locates the weights that it calls for.
func (f *File) read(ctx context.Context, stored reader) (err error) {
	f.Recipe, err = stored.recipe(ctx)
	if err == nil {
		f.tensors, err = stored.tensors()
	}
	return err
}

// Format is the way in which a model is stored.
type Format string

// The formats.
const (
	LLMC        Format = "llm.c"
	HuggingFace Format = "huggingface"
	Run         Format = "run"
	PEFT        Format = "peft"
	GGUF        Format = "gguf" // only written
)

type format struct {
	name  Format
	holds func(location) bool
	open  func(*File, location) (reader, error)

	extension string // of the paths that it is written to
	write     func(export, context.Context, string) error
}

// formats are tried in order. llm.c's takes all that is left, and says what else a file is.
func formats() []format {
	return []format{
		{name: Run, holds: isRun, open: openRun},
		{name: PEFT, holds: isPEFT, open: openPEFT},
		{name: HuggingFace, holds: isHuggingFace, open: openHuggingFace, write: export.writeHuggingFace},
		{name: GGUF, holds: isGGUF, open: openGGUF, extension: ".gguf", write: export.writeGGUF},
		{name: LLMC, holds: func(location) bool { return true }, open: openLLMC, extension: ".bin", write: export.writeLLMC},
	}
}

// A reader is a model that is open in one format.
type reader interface {
	// recipe asks the table for the architecture.
	recipe(context.Context) (arch.Recipe, error)
	// tensors locates the weights of File.Recipe, by the model's names for them.
	tensors() (map[string]weightio.Stored, error)
}

func formatAt(at location) format {
	all := formats()
	return all[slices.IndexFunc(all, func(f format) bool { return f.holds(at) })]
}

// formatFor returns the format to write: the one with the path's extension, or else the one with none.
func formatFor(path string) (chosen format) {
	for _, f := range formats() {
		switch {
		case f.write == nil:
		case f.extension == "":
			chosen = f
		case strings.EqualFold(filepath.Ext(path), f.extension):
			return f
		}
	}
	return chosen
}

// FormatOf returns the format that is written to a path.
func FormatOf(path string) Format { return formatFor(path).name }
