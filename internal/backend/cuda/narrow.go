package cuda

import (
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// narrowedKept is enough for both products of a layer's backward to share the output's gradient,
// and for all the chunks of a head to share its weight.
const narrowedKept = 4

// narrowCache holds the latest bfloat16 copies of matrices, the oldest first.
type narrowCache []narrowed

type narrowed struct {
	of      source
	from    *allocation
	version uint64
	copied  *allocation
}

// narrow returns m as a row-major bfloat16 matrix, padded with zeros to aligned sizes.
func (g *gpu) narrow(m backend.Matrix) backend.Matrix {
	if m.Data.DType() == array.BFloat16 && g.aligned(m) && m.Rows%alignedValues == 0 {
		return m
	}
	rows, cols := roundUp(m.Rows, alignedValues), roundUp(m.Cols, alignedValues)
	from, _ := g.allocationOf(m.Data)
	entry := narrowed{of: g.sourceOf(m), from: from, version: from.version}
	at := slices.IndexFunc(g.narrowed, func(n narrowed) bool { return n.of == entry.of && n.from == from && n.version == from.version })
	if at >= 0 {
		entry.copied = g.narrowed[at].copied
		g.narrowed = slices.Delete(g.narrowed, at, at+1)
	} else {
		g.dropNarrowed(narrowedKept - 1)
		entry.copied = g.get(2 * rows * cols)
	}
	g.narrowed = append(g.narrowed, entry)
	copied := array.OnDevice(entry.copied, array.BFloat16, rows*cols)
	if at < 0 {
		g.launchEach("narrowMatrix", rows*cols/2, copied, rows*cols/2, cols/2, entry.of)
	}
	return backend.RowMajor(copied, rows, cols)
}

// dropNarrowed frees the copies that are out of date, and all but the newest keep of the rest.
func (g *gpu) dropNarrowed(keep int) {
	for i, n := range slices.Backward(g.narrowed) {
		if n.version == n.from.version && keep > 0 {
			keep--
			continue
		}
		g.put(n.copied)
		g.narrowed = slices.Delete(g.narrowed, i, i+1)
	}
}
