package cuda

import (
	"strconv"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/backend/cuda/driver"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// These are as in the kernels.
const (
	flashTile, flashThreads = 64, 128
	flashDepth              = 128 // the greatest
	sightWords              = 4
)

type heads struct {
	Data                               driver.Pointer
	BatchStride, HeadStride, RowStride int64
}

type attention struct {
	Q, K, V, Out, Mask                                    heads
	Stats, Sights                                         driver.Pointer
	Dropout                                               dropout
	Batch, Heads, Group, Queries, Keys, Depth, ValueDepth int32
	Scale                                                 float32
}

type gradients struct {
	DOut, DQ, DK, DV heads
	Dots             driver.Pointer
}

type narrowedHeads struct{ Q, K, V, DOut driver.Pointer }

func (g *gpu) headsOf(h backend.Heads) heads {
	return heads{g.pointer(h.Data), int64(h.BatchStride), int64(h.HeadStride), int64(h.RowStride)}
}

// describe also works out which keys each query sees.
func (g *gpu) describe(a backend.Attention) attention {
	described := attention{
		g.headsOf(a.Q), g.headsOf(a.K), g.headsOf(a.V), g.headsOf(a.Out), g.headsOf(a.Mask),
		g.pointer(a.Stats), g.pointer(g.temp(array.Int32, sightWords*a.Batch*a.Heads*a.Queries)), dropoutOf(a.Dropout),
		int32(a.Batch), int32(a.Heads), int32(max(a.Group, 1)), int32(a.Queries), int32(a.Keys), int32(a.Depth), int32(a.ValueDepth), float32(a.Scale),
	}
	g.launchThreads("findSights", a.Batch*a.Queries, described, a.Segments, a.Causal)
	return described
}

// flashDepthFor returns the depth of the flash kernels that suit a, or 0 if it is left to those in float32.
func (m arithmetic) flashDepthFor(a backend.Attention) int {
	depth := max(a.Depth, a.ValueDepth)
	if !m.mixed || a.Mask.Data.Len() > 0 || depth > flashDepth || min(a.Queries, a.Keys, a.Depth, a.ValueDepth) < leastMixedSide {
		return 0
	}
	return threadsFor(depth, flashDepth)
}

// narrowHeads copies the inputs for the flash kernels of that depth. dOut may be left out.
func (g *gpu) narrowHeads(a backend.Attention, dOut backend.Heads, depth int) narrowedHeads {
	narrow := func(x backend.Heads, count, rows, cols int) driver.Pointer {
		if x.Data.Len() == 0 {
			return 0
		}
		pairs := g.temp(array.Int32, a.Batch*count*roundUp(rows, flashTile)*depth/2)
		g.launchEach("narrowHeads", pairs.Len(), pairs, g.headsOf(x), pairs.Len(), depth/2, count, rows, cols)
		return g.pointer(pairs)
	}
	shared := a.Heads / max(a.Group, 1)
	return narrowedHeads{
		narrow(a.Q, a.Heads, a.Queries, a.Depth), narrow(a.K, shared, a.Keys, a.Depth),
		narrow(a.V, shared, a.Keys, a.ValueDepth), narrow(dOut, a.Heads, a.Queries, a.ValueDepth),
	}
}

func (m arithmetic) Attend(a backend.Attention) {
	defer m.writing(a.Out.Data, a.Stats)()
	described, count := m.describe(a), a.Batch*a.Heads
	if depth := m.flashDepthFor(a); depth > 0 {
		m.launch("flash"+strconv.Itoa(depth), count*ceilDiv(a.Queries, flashTile), flashThreads, described, m.narrowHeads(a, backend.Heads{}, depth))
		return
	}
	m.launchThreads("attend", count*a.Queries*warp, described)
}

func (m arithmetic) AttendGrad(a backend.Attention, dOut, dQ, dK, dV backend.Heads) {
	defer m.writing(dQ.Data, dK.Data, dV.Data)()
	described, count := m.describe(a), a.Batch*a.Heads
	shared := count / max(a.Group, 1)
	grads := gradients{m.headsOf(dOut), m.headsOf(dQ), m.headsOf(dK), m.headsOf(dV), m.pointer(m.temp(array.Float32, count*a.Queries))}
	m.launchThreads("findDots", count*a.Queries*warp, described, grads)
	if depth := m.flashDepthFor(a); depth > 0 {
		narrowed := m.narrowHeads(a, dOut, depth)
		m.launch("flashGradQueries"+strconv.Itoa(depth), count*ceilDiv(a.Queries, flashTile), flashThreads, described, narrowed, grads)
		m.launch("flashGradKeys"+strconv.Itoa(depth), shared*ceilDiv(a.Keys, flashTile), flashThreads, described, narrowed, grads)
		return
	}
	m.launchThreads("attendGradQueries", count*a.Queries*warp, described, grads)
	m.launchThreads("attendGradKeys", shared*a.Keys*warp, described, grads)
}
