package cuda

import (
	"slices"
	"strconv"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

const maxAxes = 6

// walk is the kernels' Walk.
type walk struct {
	Axes                 int64
	Sizes, First, Second [maxAxes]int64
}

// eachWalk covers two views of one shape, in one part unless they have more axes than a kernel takes.
// A part is n elements, after those that are done.
func eachWalk(x, y backend.View, visit func(w walk, first, second buffer, done, n int)) {
	if x.Size() == 0 {
		return
	}
	all := array.NewWalk(x.Layout, y.Layout)
	sizes, strides := all.Axes()
	w, n := walk{}, 1
	for axis, size := range slices.Backward(sizes) {
		if w.Axes < maxAxes {
			w.Sizes[w.Axes], w.First[w.Axes], w.Second[w.Axes] = int64(size), int64(strides[axis][0]), int64(strides[axis][1])
			w.Axes, n = w.Axes+1, n*size
		}
	}
	for done := 0; done < x.Size(); done += n {
		at := all.At(done)
		visit(w, x.Data.From(at[0]), y.Data.From(at[1]), done, n)
	}
}

// Copy copies between two views.
func (g *gpu) Copy(dst, src backend.View) {
	defer g.writing(dst.Data)()
	g.copy(dst, src)
}

func (g *gpu) copy(dst, src backend.View) {
	eachWalk(dst, src, func(w walk, to, from buffer, _, n int) {
		g.launchEach("copy"+strconv.Itoa(from.DType().Size()), n, to, from, n, w)
	})
}

func (m arithmetic) Combine(op backend.Binary, z buffer, x, y backend.View, add bool) {
	defer m.writing(z)()
	eachWalk(x, y, func(w walk, first, second buffer, done, n int) {
		m.launchEach("combine", n, z.From(done), first, second, n, w, int(op), add)
	})
}

func (m arithmetic) PadColumns(y, x buffer, cols, start, end int, add bool) {
	defer m.writing(y)()
	m.launchEach("padColumns", y.Len(), y, x, y.Len(), cols, start, end, add)
}
