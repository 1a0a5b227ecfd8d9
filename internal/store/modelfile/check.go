package modelfile

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/store/hub"
	"github.com/gradus-ml/gradus/internal/store/weightio"
)

// Check reads all the weights. It fails if a run's or a download's files differ from their
// checksums, or if a weight is NaN or infinite, which is all that other files can show of damage.
func (f *File) Check(ctx context.Context) error {
	if f.base != nil {
		if err := f.base.Check(ctx); err != nil {
			return err
		}
	}
	if f.save != nil {
		if err := f.save.Verify(ctx); err != nil {
			return err
		}
	}
	for _, file := range f.open {
		if err := hub.CheckCached(file.Name()); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.tensors)) {
		if err := checkFinite(ctx, name, f.tensors[name]); err != nil {
			return withPath(f.Name, err)
		}
	}
	return nil
}

func checkFinite(ctx context.Context, name string, t weightio.Stored) error {
	t.Transposed = false // the file's own order needs no buffer for the whole matrix
	return t.Source().Scan(func(_ int, piece array.Buffer) error {
		for _, v := range array.Elements[float32](piece) {
			if !(v >= -math.MaxFloat32 && v <= math.MaxFloat32) {
				return fmt.Errorf("its weights are damaged, or its training diverged: %.80q holds %v; get the model again, or use an earlier save", name, v)
			}
		}
		return ctx.Err()
	})
}
