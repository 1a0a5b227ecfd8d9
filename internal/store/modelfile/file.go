package modelfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/tokenizer"
)

// File is an open model whose weights have been found and checked for shape, but not read.
type File struct {
	Name    string // as the user gave it
	Path    string // the file or folder that is read
	Format  Format
	Version int      // of an llm.c file or a run
	Step    int      // of a run
	ValLoss *float64 // of a run's best weights
	Commit  string   // of a model on the hub

	Recipe arch.Recipe
	Bundle Bundle

	table       arch.Table
	options     Options
	tensors     map[string]weightio.Stored // by the model's names
	save        *runstore.Save             // of a run
	folder      string                     // whose config.json is read, if any
	paddedVocab int                        // of an llm.c file that has padding
	open        []*os.File
	base        *File // under an adapter, whose tensors are then all that f has
	isBase      bool
}

func (f *File) allTensors(yield func(weightio.Stored) bool) {
	for _, part := range f.parts() {
		for _, t := range part.tensors {
			if !yield(t) {
				return
			}
		}
	}
}

// Parameters returns the number of stored weights.
func (f *File) Parameters() (count int64) {
	for t := range f.allTensors {
		count += int64(array.Size(t.Shape))
	}
	return count
}

// WeightBytes returns the memory that the weights take in a model that is not trained, where bfloat16 matrices stay so.
func (f *File) WeightBytes() (bytes float64) {
	for t := range f.allTensors {
		size := 4
		if t.Encoding == numio.BF16 && len(t.Shape) == 2 && !t.Transposed {
			size = 2
		}
		bytes += float64(size) * float64(array.Size(t.Shape))
	}
	return bytes
}

// Encodings lists how the weights are stored, such as "F32".
func (f *File) Encodings() []string {
	var encodings []string
	for t := range f.allTensors {
		encodings = append(encodings, string(t.Encoding))
	}
	slices.Sort(encodings)
	return slices.Compact(encodings)
}

// openFile opens a file until f is closed.
func (f *File) openFile(path string) (*io.SectionReader, error) {
	file, size, err := disk.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f.open = append(f.open, file)
	return io.NewSectionReader(file, 0, size), nil
}

// Close releases the files. A loaded model does not need them.
func (f *File) Close() {
	for _, file := range f.open {
		file.Close()
	}
	if f.save != nil {
		f.save.Close()
	}
	if f.base != nil {
		f.base.Close()
	}
}

// Tokenizer returns the model's tokenizer, or says why it is not known.
func (f *File) Tokenizer() (*tokenizer.Tokenizer, error) {
	t, err := f.Bundle.Tokenizer()
	if errors.Is(err, errNoTokenizer) {
		err = fmt.Errorf("%w, and its vocabulary of %d does not tell which it needs", err, f.Recipe.Sizes().Vocab)
	}
	return t, withPath(f.Name, err)
}

// Model builds the model and loads its weights.
func (f *File) Model(ctx context.Context) (arch.Model, error) {
	model, err := f.Recipe.Build()
	if err != nil {
		return nil, withPath(f.Name, err)
	}
	if err := f.Load(ctx, model); err != nil {
		return nil, err
	}
	return model, nil
}

// Load streams the weights into a model with the shapes of f.Recipe, wherever
// its parameters live. Several replicas may load from one File at once.
func (f *File) Load(ctx context.Context, model any) error {
	if f.base != nil {
		if err := f.LoadBase(ctx, model); err != nil {
			return err
		}
		model, _ = arch.SplitAdapter(model)
	}
	if f.save != nil {
		return f.loadRun(ctx, model)
	}
	tree, err := param.Walk(model)
	if err != nil {
		return err
	}
	unused := maps.Clone(f.tensors)
	var transfers []weightio.Transfer
	for _, p := range tree.Params {
		stored, found := unused[p.Name]
		if !found {
			return fmt.Errorf("%s: it has no %s, which the model needs", f.Name, p.Name)
		}
		if !slices.Equal(stored.Shape, p.Param.Shape()) {
			return fmt.Errorf("%s: its %s has the shape %v, and the model's has %v", f.Name, p.Name, stored.Shape, p.Param.Shape())
		}
		delete(unused, p.Name)
		transfers = append(transfers, weightio.Transfer{Name: p.Name, From: stored, To: p.Param})
	}
	if len(unused) > 0 {
		return fmt.Errorf("%s: the model has no place for its %s", f.Name, firstOf(slices.Collect(maps.Keys(unused))))
	}
	return withPath(f.Name, weightio.Load(ctx, transfers, f.options.Threads))
}

func (f *File) warnf(format string, args ...any) {
	if f.options.Warn != nil {
		f.options.Warn(f.Name + ": " + fmt.Sprintf(format, args...))
	}
}

// withPath puts a file's name before err, unless that is nil.
func withPath(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == path {
		err = e.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// firstOf keeps a list of names, which may come from a file, to a few words.
func firstOf(names []string) string {
	text := fmt.Sprintf("%.80q", slices.Min(names))
	if len(names) > 1 {
		text += fmt.Sprintf(" and %d more", len(names)-1)
	}
	return text
}
