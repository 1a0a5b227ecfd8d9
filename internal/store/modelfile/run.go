package modelfile

import (
	"context"
	"errors"
	"io"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/format/numio"
	"github.com/gradus-ml/gradus/internal/format/safetensors"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/store/weightio"
	"github.com/gradus-ml/gradus/nn"
)

// openRun opens the newest save of a run, or the save that dir is.
func (f *File) openRun(dir string) (err error) {
	if f.save, err = runstore.Open(dir); err != nil {
		return err
	}
	f.Format, f.Version, f.Path, f.Step = Run, runstore.Version, f.save.Dir, f.save.Step
	if f.Recipe, err = arch.Parse(f.save.Model); err != nil {
		return blame(f.Path, err)
	}
	weights, err := f.save.Section(runstore.ModelFile)
	if err != nil {
		return err
	}
	if err := f.Recipe.CheckStored(weights.Size()); err != nil {
		return blame(f.Path, err)
	}
	header, err := safetensors.ReadHeader(weights, weights.Size())
	if err != nil {
		return f.explainRun(context.Background(), err)
	}
	f.savedTensors = map[string]weightio.Stored{}
	for _, e := range header.Entries {
		if numio.Encoding(e.DType).IsFloat() { // the rest are sparse patterns
			f.count(e.Len(), e.DType)
			f.savedTensors[e.Name] = weightio.Stored{File: weights, Position: header.DataStart + e.Begin, Encoding: numio.Encoding(e.DType), Shape: e.Shape}
		}
	}
	return nil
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

// explainRun prefers the news that the save is damaged, which offers an earlier one, to a symptom of it.
func (f *File) explainRun(ctx context.Context, symptom error) error {
	if damage, ok := errors.AsType[*runstore.DamagedError](symptom); ok {
		return damage
	}
	if err := f.save.Verify(ctx, runstore.ModelFile); err != nil {
		return err
	}
	return blame(f.Path, symptom)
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
