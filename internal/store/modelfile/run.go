package modelfile

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/nn"
)

// isRun accepts a run, one of its saves, or a save's file of weights.
func isRun(at location) bool {
	if at.isDir {
		return at.download == nil && runstore.IsRun(at.path)
	}
	return filepath.Base(at.path) == runstore.ModelFile && runstore.IsRun(filepath.Dir(at.path))
}

type runReader struct{ *File }

// openRun opens the newest save of a run, or the save that is named.
func openRun(f *File, at location) (reader, error) {
	dir := at.path
	if !at.isDir {
		dir = filepath.Dir(dir)
	}
	save, err := runstore.Open(dir)
	if err != nil {
		return nil, err
	}
	f.save, f.Version, f.Path, f.Step, f.ValLoss = save, runstore.Version, save.Dir, save.Step, save.ValLoss
	return runReader{f}, nil
}

func (r runReader) recipe(ctx context.Context) (arch.Recipe, error) {
	recipe, err := r.table.Parse(r.save.Model)
	if err != nil {
		return recipe, withPath(r.Path, err)
	}
	r.Bundle, err = SavedBundle(r.save, recipe)
	switch {
	case err != nil || !recipe.HasAdapter():
		return recipe, err
	case r.isBase:
		return recipe, withPath(r.Name, errNestedAdapter)
	}
	r.base, err = OpenBase(ctx, r.table, recipe, r.options)
	return recipe, withPath(r.Name, err)
}

func (r runReader) tensors() (map[string]weightio.Stored, error) {
	weights, err := r.save.Section(runstore.ModelFile)
	if err != nil {
		return nil, err
	}
	if err := r.Recipe.CheckStored(weights.Size()); err != nil {
		return nil, withPath(r.Path, err)
	}
	header, err := safetensors.ReadHeader(weights, weights.Size())
	if err != nil {
		return nil, r.explainRun(context.Background(), err)
	}
	tensors := map[string]weightio.Stored{}
	for _, e := range header.Entries {
		if encoding := numio.Encoding(e.DType); encoding.IsFloat() { // the rest are sparse patterns
			tensors[e.Name] = weightio.Stored{File: weights, Position: header.DataStart + e.Begin, Encoding: encoding, Shape: e.Shape}
		}
	}
	return tensors, nil
}

// loadRun reads the file in order, since that also checks its checksum.
func (f *File) loadRun(ctx context.Context, model any) error {
	weights, err := f.save.Reader(runstore.ModelFile)
	if err != nil {
		return err
	}
	if err := nn.Load(interruptible{ctx, weights}, model); err != nil {
		return f.explainRun(ctx, err)
	}
	return nil
}

// explainRun reports damage to the save, if that is the cause: its error names an earlier save to use.
func (f *File) explainRun(ctx context.Context, symptom error) error {
	if damage, ok := errors.AsType[*runstore.DamagedError](symptom); ok {
		return damage
	}
	if err := f.save.Verify(ctx, runstore.ModelFile); err != nil {
		return err
	}
	return withPath(f.Path, symptom)
}

type interruptible struct {
	ctx context.Context
	r   io.Reader
}

// Read takes small steps, which also keeps the bytes in cache for the checksum.
func (i interruptible) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p[:min(len(p), 256<<10)])
}
