package modelfile

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/arch"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/sys/disk"
)

var errNestedAdapter = errors.New("it is an adapter itself, and can't be the base of another: merge it with ckpt convert")

// AsBase returns what an adapter must keep to find these weights again. It reads them all.
func (f *File) AsBase(ctx context.Context) (base arch.Base, err error) {
	if f.Commit != "" {
		base.Name, _ = hub.SplitName(f.Name)
		base.Revision = f.Commit
	} else {
		base.Name = f.Path // of a run, the very save
		base.Path, err = filepath.Abs(f.Path)
		if err != nil {
			return base, err
		}
	}
	sum, buffer := crc32.New(crc32.MakeTable(crc32.Castagnoli)), make([]byte, 256<<10)
	for _, name := range slices.Sorted(maps.Keys(f.tensors)) {
		t := f.tensors[name]
		section := io.NewSectionReader(t.File, t.Position, int64(array.Size(t.Shape))*t.Encoding.Size())
		if _, err := io.CopyBuffer(sum, interruptible{ctx, section}, buffer); err != nil {
			return base, withPath(f.Name, err)
		}
	}
	base.Checksum, base.BFloat16 = fmt.Sprintf("%08x", sum.Sum32()), f.WeightBytes() < 2.5*float64(f.Parameters())
	return base, nil
}

// OpenBase opens the model under a recipe's adapter, and fails if it is not what the adapter was trained on.
func OpenBase(ctx context.Context, table arch.Table, recipe arch.Recipe, options Options) (*File, error) {
	want := recipe.LoRA.Base
	name := want.Name + "@" + want.Revision
	switch {
	case want.Revision != "":
	case disk.Exists(runstore.PinnedPath(want.Path, want.Checksum)):
		name = runstore.PinnedPath(want.Path, want.Checksum)
	case disk.Exists(want.Path):
		name = want.Path
	case disk.Exists(runstore.PinnedPath(want.Name, want.Checksum)): // The run and its base have moved together.
		name = runstore.PinnedPath(want.Name, want.Checksum)
	case disk.Exists(want.Name):
		name = want.Name
	default:
		return nil, fmt.Errorf("its base %s is missing, and the run has only the adapter; put it back there, or at %s: %w", want.Path, want.Name, fs.ErrNotExist)
	}
	base, got, err := openAsBase(ctx, table, name, options)
	if err != nil {
		return nil, err
	}
	stored := base.Recipe.Resize(func(s *arch.Sizes) { s.Dropout = recipe.Sizes().Dropout })
	var changed string
	switch {
	case got.Checksum != want.Checksum:
		changed = fmt.Sprintf("weights (checksum %s, now %s)", want.Checksum, got.Checksum)
	case stored.Config != recipe.Config:
		changed = "config"
	default:
		return base, nil
	}
	base.Close()
	return nil, fmt.Errorf("its base %s has changed since the adapter was trained on it; restore its %s", name, changed)
}

func openAsBase(ctx context.Context, table arch.Table, name string, options Options) (*File, arch.Base, error) {
	base := &File{Name: name, table: table, options: options, isBase: true}
	if err := base.openModel(ctx); err != nil {
		return nil, arch.Base{}, fmt.Errorf("its base: %w", err)
	}
	id, err := base.AsBase(ctx)
	if err != nil {
		base.Close()
		return nil, id, err
	}
	return base, id, nil
}

// LoadBase is [File.Load] for all of a model but its adapter, which it leaves as it is.
func (f *File) LoadBase(ctx context.Context, model any) error {
	if f.base != nil {
		return f.base.LoadBase(ctx, model)
	}
	_, base := arch.SplitAdapter(model)
	return f.Load(ctx, base)
}

// parts returns f and its base, if it has one.
func (f *File) parts() []*File {
	if f.base == nil {
		return []*File{f}
	}
	return []*File{f, f.base}
}
