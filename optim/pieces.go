package optim

import (
	"sort"

	"github.com/gradus-ml/gradus/internal/array"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/param"
)

// pieces cuts many parts into equal tasks, so that one parallel loop serves
// a whole model, its small parameters too.
type pieces struct {
	parts  []param.Part
	starts []int // the number of each part's first piece, and then the count
}

func cutPieces(parts []param.Part) pieces {
	starts := make([]int, len(parts)+1)
	for i, part := range parts {
		starts[i+1] = starts[i] + (part.Gradient.Len()+param.PartAlignment-1)/param.PartAlignment
	}
	return pieces{parts, starts}
}

func (p pieces) count() int { return p.starts[len(p.parts)] }

func (p pieces) each(e *kernel.Engine, visit func(i int, part *param.Part, lo, hi int)) {
	e.Run(p.count(), func(i int) {
		owner := sort.SearchInts(p.starts, i+1) - 1
		part, lo := &p.parts[owner], (i-p.starts[owner])*param.PartAlignment
		visit(i, part, lo, min(lo+param.PartAlignment, part.Gradient.Len()))
	})
}

// piece is elements lo to hi of a part.
type piece struct {
	*param.Part
	lo, hi int
}

// slicesOf returns a piece's weights, gradient and up to two arrays of state.
func slicesOf[T kernel.Float](p piece) (w, g []T, state [2][]T) {
	for i, buffer := range p.State {
		state[i] = array.Elements[T](buffer)[p.lo:p.hi]
	}
	return array.Elements[T](p.Values)[p.lo:p.hi], array.Elements[T](p.Gradient)[p.lo:p.hi], state
}
