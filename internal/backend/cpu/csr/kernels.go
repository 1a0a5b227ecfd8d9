package csr

// A tileFunc sums blocks times rows of a panel, for one tile of rows×width results that stays in registers:
//
//	out[i·width + j] = Σ values[at[k] + i·rowStep + t·depthStep] · panel[(first[k]+t)·width + j]
//
// over each block k, and each t below depth. With resume, the sums go on from what is in out.
// Meanwhile it prefetches rows·depth/2 values from each ahead[aheadAt[k]].
type tileFunc = func(out, panel, values, ahead []float32, first, at, aheadAt []int32, rowStep, depthStep, depth int, resume bool)

// An elementsFunc is a tileFunc for one row of 1×1 blocks: out[j] = Σ values[k] · panel[first[k]·width + j].
type elementsFunc = func(out, panel, values []float32, first []int32)

// A samplesFunc adds one panel's share of the gradient of a row of 1×1 blocks: out[k] += dy[:width]·panel[first[k]·width:].
type samplesFunc = func(out, dy, panel []float32, first []int32)

// A gatherFunc sets dst[k] = values[at[k]].
type gatherFunc = func(dst, values []float32, at []int32)

// An outerFunc adds n outer products of operands in strips to a tile that is one strip wide:
//
//	out[i·outStride + j] += Σ dy[t·strip + i] · x[t·strip + j]
type outerFunc = func(out, dy, x []float32, outStride, n int)

// A dotsFunc adds dot products of n terms, a multiple of [strip], between some rows of dy and chosen rows of x:
//
//	out[at[k] + i·outStride] += dy[i·stride:]·x[first[k]·stride:]
//
// Meanwhile it prefetches what lies ahead elements further on in out and first.
type dotsFunc = func(out, dy, x []float32, first, at []int32, outStride, stride, n, ahead int)

// A vectorFunc multiplies some rows of a run of blocks by one vector:
//
//	out[i] = Σ values[k·area + i·depth + t] · x[first[k]+t]
//
// over each block k, and each t below depth.
type vectorFunc = func(out, x, values []float32, first []int32, area, depth int)

// A variant is a kernel for one shape.
type variant[F any] struct {
	rows  int     // of a block, that one call computes
	width int     // of its tile; for a vectorFunc, what the depth must be a multiple of
	rate  float64 // benchmarked multiply-adds a nanosecond, on one core
	run   F
}

// Kernels is the table of one kind of processor. Each list has the fastest first, and ends with one that fits all blocks.
type Kernels struct {
	tiles    []variant[tileFunc]
	elements variant[elementsFunc]
	samples  variant[samplesFunc] // as wide as elements
	gather   gatherFunc
	outer    variant[outerFunc] // optional
	dots     []variant[dotsFunc]
	vectors  []variant[vectorFunc]
	// denseRate is that of the engine's matrix product beside these kernels.
	denseRate float64
}

// strip is the number of values in a cache line, and a multiple of every vector's length.
const strip = 16

// first returns the first variant that satisfies fits.
func first[F any](list []variant[F], fits func(*variant[F]) bool) *variant[F] {
	for i := range list {
		if fits(&list[i]) {
			return &list[i]
		}
	}
	return nil
}

func (k *Kernels) tile(s Shape) *variant[tileFunc] {
	return first(k.tiles, func(v *variant[tileFunc]) bool { return s.BlockRows%v.rows == 0 })
}

// panel returns the width of the panels in which a matrix of this shape is multiplied, and the rate.
func (k *Kernels) panel(s Shape) (width int, rate float64) {
	if s.Area() == 1 {
		return k.elements.width, k.elements.rate
	}
	tile := k.tile(s)
	// Finding each block costs about as much as one step of its depth.
	return tile.width, tile.rate / (1 + 1/float64(s.BlockCols))
}

// outerTile is the tile that sums a block's gradient as outer products, or nil if none fits.
func (k *Kernels) outerTile(s Shape) *variant[outerFunc] {
	if k.outer.run == nil || s.BlockCols%strip != 0 || s.BlockRows%k.outer.rows != 0 {
		return nil
	}
	return &k.outer
}

func (k *Kernels) dot(s Shape) *variant[dotsFunc] {
	return first(k.dots, func(v *variant[dotsFunc]) bool { return s.BlockRows%v.rows == 0 })
}

// vector is the kernel that multiplies a batch row by row, or nil if filling a panel is faster.
func (k *Kernels) vector(s Shape, batch int) *variant[vectorFunc] {
	v := first(k.vectors, func(v *variant[vectorFunc]) bool { return s.BlockRows%v.rows == 0 && s.BlockCols%v.width == 0 })
	if width, rate := k.panel(s); v == nil || float64(batch)/v.rate > float64(width)/rate {
		return nil
	}
	return v
}
