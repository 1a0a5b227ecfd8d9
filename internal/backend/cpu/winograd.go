package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
	"github.com/gradus-ml/gradus/internal/core/pool"
)

// Winograd's F(2×2, 3×3) (Lavin and Gray, 2016) makes a tile of 2×2 outputs from its 4×4 inputs with 16 multiplications
// for each pair of channels, not 36. Inputs and kernels are transformed to 16 points, and each point is one product:
//
//	y  ← inputs[tiles, in] · kernelsᵀ
//	dw ← dy[tiles, out]ᵀ · inputs
//	dx   is the convolution of dy with the kernels transposed and turned by half a circle
//
// Larger tiles would save more, but lose a digit of accuracy.
const (
	winogradPoints = 16
	winogradBlock  = 256 // tiles
	// The transforms weigh more as these shrink. They are the least that were measured, and still gain in float32.
	leastWinogradChannels, leastWinogradTiles = 32, 64
)

func (c *Conv) suitsWinograd() bool {
	plain := func(a ConvAxis) bool { return a.Kernel == 3 && a.Stride == 1 && a.Dilation == 1 && a.Padding <= 2 }
	tiles := c.Images * ceilDiv(c.Y.Out, 2) * ceilDiv(c.X.Out, 2)
	filled := float64(c.Images*c.positions()) / float64(4*tiles) // The last tiles of an odd size lie partly outside.
	return c.Groups == 1 && plain(c.Y) && plain(c.X) &&
		min(c.In, c.Out) >= leastWinogradChannels && tiles >= leastWinogradTiles && filled >= 2.0/3
}

// points holds a matrix for each point.
type points[T Float] struct {
	data               []T
	rows, cols, stride int
}

func newPoints[T Float](e *Engine, rows, cols int) points[T] {
	stride := oddLines(rows * cols)
	return points[T]{pool.Get[T](e.pool, winogradPoints*stride), rows, cols, stride}
}

func (p points[T]) at(point int) Matrix[T] { return RowMajor(p.data[point*p.stride:], p.rows, p.cols) }

// line returns the values from lo up to hi of the four points in row i.
func (p points[T]) line(i, lo, hi int) [4][]T {
	return spaced(p.data[4*i*p.stride+lo:], 4, p.stride, hi-lo)
}

// winograd is a convolution of x into y. A strip is one row of tiles of one image, and a block is some strips.
type winograd[T Float] struct {
	loops        *simd.Loops[T]
	x, y         images[T]
	down, across int // the tiles of an image
	blocks       cut
}

func newWinograd[T Float](e *Engine, x, y images[T]) *winograd[T] {
	down, across := ceilDiv(y.height, 2), ceilDiv(y.width, 2)
	return &winograd[T]{simd.For[T](e.set), x, y, down, across, cutAtMost(y.count*down, 1, max(winogradBlock/across, 1))}
}

// eachStrip visits the strips from first up to end on all threads, with the place of each in p, and scratch memory.
func (v *winograd[T]) eachStrip(e *Engine, p points[T], first, end int, visit func(s strip[T])) {
	size := v.across * p.cols
	e.Run(end-first, func(i int) {
		room := pool.Get[T](e.pool, stripRoom*(size+p.cols))
		defer pool.Put(e.pool, room)
		visit(strip[T]{
			loops: v.loops, image: (first + i) / v.down, top: (first + i) % v.down * 2, across: v.across,
			points: p, lo: i * size, hi: (i + 1) * size, room: room,
		})
	})
}

// transform returns the points of a block. Their data goes back to the pool.
func (v *winograd[T]) transform(e *Engine, m images[T], first, end int, how func(strip[T], images[T])) points[T] {
	p := newPoints[T](e, (end-first)*v.across, m.channels)
	v.eachStrip(e, p, first, end, func(s strip[T]) { how(s, m) })
	return p
}

// convolve computes y, given each point's kernels [x's channels, y's channels].
func (v *winograd[T]) convolve(e *Engine, kernels func(point int) Matrix[T], bias []T, add bool) {
	var packed [winogradPoints]*Packed[T]
	if v.blocks.parts > 1 {
		e.runEach(winogradPoints, func(e *Engine, point int) { packed[point] = Pack(e, kernels(point)) })
		for _, p := range packed {
			defer p.Release()
		}
	}
	e.runEach(v.blocks.parts, func(e *Engine, block int) {
		first, end := v.blocks.part(block)
		in := v.transform(e, v.x, first, end, strip[T].fromInputs)
		out := newPoints[T](e, in.rows, v.y.channels)
		e.runEach(winogradPoints, func(e *Engine, point int) {
			if packed[point] != nil {
				MultiplyPacked(e, out.at(point), in.at(point), packed[point], Epilogue[T]{})
			} else {
				Multiply(e, out.at(point), in.at(point), kernels(point), Epilogue[T]{})
			}
		})
		pool.Put(e.pool, in.data)
		v.eachStrip(e, out, first, end, func(s strip[T]) { s.toOutputs(v.y, bias, add) })
		pool.Put(e.pool, out.data)
	})
}

func inputImages[T Float](c Conv, x []T) images[T] {
	return images[T]{x, c.Images, c.In, c.Y.In, c.X.In, c.Y.Padding, c.X.Padding}
}

func outputImages[T Float](c Conv, y []T) images[T] {
	return images[T]{y, c.Images, c.Out, c.Y.Out, c.X.Out, 2 - c.Y.Padding, 2 - c.X.Padding}
}

func winogradForward[T Float](e *Engine, c Conv, y, x, w, bias []T) {
	kernels := kernelPoints(e, w, c.Out, c.In)
	defer pool.Put(e.pool, kernels.data)
	transposed := func(point int) Matrix[T] { return kernels.at(point).T() }
	newWinograd(e, inputImages(c, x), outputImages(c, y)).convolve(e, transposed, bias, false)
}

func winogradGrad[T Float](e *Engine, c Conv, dx, dw, dy, x, w []T, addX, addW bool) {
	if len(dw) > 0 {
		winogradWeightGrad(e, c, dw, dy, x, addW)
	}
	if len(dx) > 0 {
		winogradInputGrad(e, c, dx, dy, w, addX)
	}
}

func winogradInputGrad[T Float](e *Engine, c Conv, dx, dy, w []T, add bool) {
	kernels := kernelPoints(e, w, c.Out, c.In)
	defer pool.Put(e.pool, kernels.data)
	mirror := [4]int{3, 1, 2, 0} // Reversing a kernel swaps its first and last points.
	turned := func(point int) Matrix[T] { return kernels.at(4*mirror[point/4] + mirror[point%4]) }
	newWinograd(e, outputImages(c, dy), inputImages(c, dx)).convolve(e, turned, nil, add)
}

func winogradWeightGrad[T Float](e *Engine, c Conv, dw, dy, x []T, add bool) {
	v, sums := newWinograd(e, inputImages(c, x), outputImages(c, dy)), newPoints[T](e, c.Out, c.In)
	defer pool.Put(e.pool, sums.data)
	for block := range v.blocks.parts {
		first, end := v.blocks.part(block)
		in, out := v.transform(e, v.x, first, end, strip[T].fromInputs), v.transform(e, v.y, first, end, strip[T].fromOutputs)
		e.runEach(winogradPoints, func(e *Engine, point int) {
			Multiply(e, sums.at(point), out.at(point).T(), in.at(point), Epilogue[T]{Add: block > 0})
		})
		pool.Put(e.pool, in.data)
		pool.Put(e.pool, out.data)
	}
	kernelsFromPoints(e, dw, sums, add)
}
