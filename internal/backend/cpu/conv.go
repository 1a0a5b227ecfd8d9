package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/mixed"
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// ConvAxis describes how a kernel slides along the height or the width.
type ConvAxis struct{ In, Out, Kernel, Stride, Padding, Dilation int }

// Conv describes the convolution of x [Images, Groups·In, Y.In, X.In] by weights [Groups·Out, In, Y.Kernel, X.Kernel]
// into y [Images, Groups·Out, Y.Out, X.Out]. Only Images may be 0.
type Conv struct {
	Images, Groups int
	In, Out        int // the channels of one group
	Y, X           ConvAxis
}

func (c *Conv) taps() int      { return c.Y.Kernel * c.X.Kernel }
func (c *Conv) depth() int     { return c.In * c.taps() }
func (c *Conv) positions() int { return c.Y.Out * c.X.Out }

// Flops returns the work of forward by its definition, which is also that of the input's gradient and of the weights'.
func (c *Conv) Flops() float64 {
	return 2 * float64(c.Images*c.Groups*c.Out*c.positions()) * float64(c.depth())
}

// Unless it suits Winograd's method, a convolution is three products with blocks of each group's patch matrix:
//
//	y  = w·patches     a task for each tile
//	dw = dy·patchesᵀ   a task for each block of rows and band of tiles
//	dx ← wᵀ·dy         a task for each set of images, since the tiles of one image overlap in x
//
// All cuts depend on the shape alone.
type convolution[T Float] struct {
	Conv
	loops *simd.Loops[T]
	// A tile is one of the sets of images, and one of the pieces of their positions. Only a single image is in several pieces.
	sets, pieces, rows cut
	// joined says that some tile has several images. The products then need y as [channels, images, positions].
	joined bool
}

func newConvolution[T Float](e *Engine, c Conv) *convolution[T] {
	v := &convolution[T]{Conv: c, loops: simd.For[T](e.set), rows: cutAtMost(c.depth(), mixed.RunUnit, patchRows)}
	cols := min(patchValues/min(max(c.depth(), c.Out), patchRows)/mixed.RunUnit*mixed.RunUnit, mostPatchCols)
	v.sets, v.pieces = cutAtMost(c.Images, 1, max(cols/c.positions(), 1)), cutAtMost(c.positions(), mixed.RunUnit, cols)
	v.joined = v.sets.parts < c.Images
	return v
}

// check panics unless the slices that are there have the lengths of x, w and y.
func (v *convolution[T]) check(op string, x, w, y []T) {
	optionalLength(op, v.Images*v.Groups*v.In*v.Y.In*v.X.In, len(x))
	optionalLength(op, v.Groups*v.Out*v.depth(), len(w))
	sameLength(op, v.Images*v.Groups*v.Out*v.positions(), len(y))
}

func (v *convolution[T]) tiles() int { return v.sets.parts * v.pieces.parts }

func (v *convolution[T]) tile(i int) tile {
	first, end := v.sets.part(i / v.pieces.parts)
	lo, hi := v.pieces.part(i % v.pieces.parts)
	return tile{first, end - first, lo, hi}
}

// inputs returns x from a group's first channel on.
func (v *convolution[T]) inputs(x []T, group int) []T { return x[group*v.In*v.Y.In*v.X.In:] }

// weights returns the columns from lo up to hi of a group's weights.
func (v *convolution[T]) weights(w []T, group, lo, hi int) Matrix[T] {
	return Matrix[T]{w[group*v.Out*v.depth()+lo:], v.Out, hi - lo, v.depth(), 1}
}

// outputs returns a group's part of a tile of y.
func (v *convolution[T]) outputs(y []T, group int, t tile) Matrix[T] {
	channelStride, imageStride := v.positions(), v.Groups*v.Out*v.positions()
	if v.joined {
		channelStride, imageStride = v.Images*v.positions(), v.positions()
	}
	return Matrix[T]{y[group*v.Out*channelStride+t.image*imageStride+t.lo:], v.Out, t.cols(), channelStride, 1}
}

// block returns room for a block of patches, whose Data goes back to the pool.
func (v *convolution[T]) block(e *Engine, rows int, t tile) Matrix[T] {
	stride := oddLines(t.cols())
	return Matrix[T]{pool.Get[T](e.pool, rows*stride), rows, t.cols(), stride, 1}
}

// patches returns a block with the rows from lo up to hi.
func (v *convolution[T]) patches(e *Engine, x []T, lo, hi int, t tile) Matrix[T] {
	block := v.block(e, hi-lo, t)
	if e.Threads() == 1 {
		movePatches(v.loops, &v.Conv, block, x, lo, t, false)
		return block
	}
	parts := cutInto(block.Rows, 1, e.wantTasks(1, float64(block.Rows*block.Cols)/lightGrain))
	e.Run(parts.parts, func(task int) {
		top, bottom := parts.part(task)
		movePatches(v.loops, &v.Conv, block.Sub(top, 0, bottom-top, block.Cols), x, lo+top, t, false)
	})
	return block
}

// Convolve computes y. bias is nil, or has a value for each channel of y.
func Convolve[T Float](e *Engine, c Conv, y, x, w, bias []T) {
	v := newConvolution[T](e, c)
	v.check("Convolve", x, w, y)
	optionalLength("Convolve", c.Groups*c.Out, len(bias))
	if len(y) == 0 {
		return
	}
	if c.suitsWinograd() {
		winogradForward(e, c, y, x, w, bias)
		return
	}
	result := y
	if v.joined {
		result = pool.Get[T](e.pool, len(y))
		defer pool.Put(e.pool, result)
	}
	e.runEach(v.tiles()*c.Groups, func(e *Engine, task int) {
		group, t := task%c.Groups, v.tile(task/c.Groups)
		out := v.outputs(result, group, t)
		for part := range v.rows.parts {
			lo, hi := v.rows.part(part)
			patches := v.patches(e, v.inputs(x, group), lo, hi, t)
			Multiply(e, out, v.weights(w, group, lo, hi), patches, Epilogue[T]{Add: part > 0})
			pool.Put(e.pool, patches.Data)
		}
		for i, b := range window(bias, group*c.Out, (group+1)*c.Out) {
			v.loops.Shift(out.row(i), out.row(i), b)
		}
	})
	if v.joined {
		swapAxes(e, y, result, c.Groups*c.Out, c.Images)
	}
}

// ConvolveGrad sets the gradients of [Convolve] for x and w, and adds to that for the bias. Any of the three may be nil.
// Only dx needs w, and only dw needs x.
func ConvolveGrad[T Float](e *Engine, c Conv, dx, dw, dBias, dy, x, w []T, addX, addW bool) {
	const op = "ConvolveGrad"
	v, channels := newConvolution[T](e, c), c.Groups*c.Out
	v.check(op, x, w, dy)
	v.check(op, dx, dw, dy)
	optionalLength(op, channels, len(dBias))
	if len(dy) == 0 {
		if !addW {
			clear(dw)
		}
		return
	}
	e.Split(len(dBias), rowGrain(lightGrain, len(dy)/channels), func(lo, hi int) {
		for channel := lo; channel < hi; channel++ {
			sum := 0.0
			planes{c.Images, channels, c.positions()}.each(channel, func(from, to int) { sum += float64(v.loops.Sum(dy[from:to])) })
			dBias[channel] += T(sum)
		}
	})
	if c.suitsWinograd() {
		winogradGrad(e, c, dx, dw, dy, x, w, addX, addW)
		return
	}
	if v.joined {
		swapped := pool.Get[T](e.pool, len(dy))
		defer pool.Put(e.pool, swapped)
		swapAxes(e, swapped, dy, c.Images, channels)
		dy = swapped
	}
	if len(dw) > 0 {
		v.weightGrad(e, dw, dy, x, addW)
	}
	if len(dx) > 0 {
		v.inputGrad(e, dx, dy, w, addX)
	}
}

func (v *convolution[T]) weightGrad(e *Engine, dw, dy, x []T, add bool) {
	// Small weights have too few blocks to share out, so bands of tiles get sums of their own.
	const wantedTasks, leastBand = 64, 4
	blocks := v.Groups * v.rows.parts
	bands := cutInto(v.tiles(), 1, min(wantedTasks/blocks, v.tiles()/leastBand, sharedCache/len(dw)))
	sums := dw
	if bands.parts > 1 {
		sums = pool.Get[T](e.pool, bands.parts*len(dw))
		defer pool.Put(e.pool, sums)
	}
	e.runEach(bands.parts*blocks, func(e *Engine, task int) {
		band, group := task/blocks, task%blocks/v.rows.parts
		lo, hi := v.rows.part(task % v.rows.parts)
		first, end := bands.part(band)
		sum := v.weights(sums[band*len(dw):], group, lo, hi)
		for i := first; i < end; i++ {
			t := v.tile(i)
			patches := v.patches(e, v.inputs(x, group), lo, hi, t)
			Multiply(e, sum, v.outputs(dy, group, t), patches.T(), Epilogue[T]{Add: i > first || add && bands.parts == 1})
			pool.Put(e.pool, patches.Data)
		}
	})
	if bands.parts > 1 {
		SumRows(e, dw, sums, add)
	}
}

func (v *convolution[T]) inputGrad(e *Engine, dx, dy, w []T, add bool) {
	// A block has whole channels, so that no two add to the same inputs.
	taps, plane := v.taps(), v.Y.In*v.X.In
	most := max(patchRows/taps, 1)
	unit := min(most, 8) // which leaves a 3×3 kernel's blocks whole panels
	channels := cutAtMost(v.In, unit, most/unit*unit)
	e.runEach(v.sets.parts*v.Groups, func(e *Engine, task int) {
		set, group := task/v.Groups, task%v.Groups
		inputs := v.inputs(dx, group)
		for piece := range v.pieces.parts {
			t := v.tile(set*v.pieces.parts + piece)
			packed := Pack(e, v.outputs(dy, group, t))
			e.runEach(channels.parts, func(e *Engine, part int) {
				lo, hi := channels.part(part)
				block := v.block(e, (hi-lo)*taps, t)
				MultiplyPacked(e, block, v.weights(w, group, lo*taps, hi*taps).T(), packed, Epilogue[T]{})
				for i := 0; i < t.images && piece == 0 && !add; i++ {
					clear(inputs[(t.image+i)*v.Groups*v.In*plane:][lo*plane : hi*plane])
				}
				movePatches(v.loops, &v.Conv, block, inputs, lo*taps, t, true)
				pool.Put(e.pool, block.Data)
			})
			packed.Release()
		}
	})
}

// swapAxes copies src [outer, middle, rest] to dst [middle, outer, rest].
func swapAxes[T Float](e *Engine, dst, src []T, outer, middle int) {
	rest := len(src) / (outer * middle)
	e.Split(middle, rowGrain(lightGrain, outer*rest), func(lo, hi int) {
		for i := range outer {
			for j := lo; j < hi; j++ {
				copy(dst[(j*outer+i)*rest:][:rest], src[(i*middle+j)*rest:])
			}
		}
	})
}
