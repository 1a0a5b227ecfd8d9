package cpu

import "github.com/gradus-ml/gradus/internal/backend/cpu/simd"

// A patch matrix has a row for each channel and tap of a kernel, in the order of the weights, and a column for
// each output position. It holds the inputs that meet there. Only a block of it ever exists.

const (
	// patchValues is the size of a block, which stays in the second-level cache.
	patchValues = 1 << 16
	patchRows   = 256
	// A block with few rows is wider, up to mostPatchCols.
	mostPatchCols = 2048
)

// A tile is the columns of a block: the output positions from lo up to hi in each of some images.
type tile struct{ image, images, lo, hi int }

func (t tile) cols() int { return t.images * (t.hi - t.lo) }

// inside returns the outputs from lo up to hi for which a tap misses the padding. Output i reads input i·Stride + shift.
func (a ConvAxis) inside(tap int) (lo, hi, shift int) {
	shift = tap*a.Dilation - a.Padding
	lo = min(ceilDiv(-shift, a.Stride), a.Out)
	return lo, max(min(ceilDiv(a.In-shift, a.Stride), a.Out), lo), shift
}

// A stretch is n neighbouring columns from at on, whose inputs are a stride apart, starting at from.
type stretch struct{ at, from, n int }

// trace appends where one tap reads a plane for a tile, and the columns at which it meets padding.
// Where the rows of input and output are equally long, one stretch covers them all, and some padding with them.
func (c *Conv) trace(stretches []stretch, padding []uint16, tap int, t tile) ([]stretch, []uint16) {
	top, bottom, down := c.Y.inside(tap / c.X.Kernel)
	left, right, across := c.X.inside(tap % c.X.Kernel)
	width, done := c.X.Out, 0
	for row, last := max(t.lo/width, top), min((t.hi-1)/width, bottom-1); row <= last; row++ {
		lo, hi := max(row*width+left, t.lo), min(row*width+right, t.hi)
		if lo >= hi {
			continue
		}
		s := stretch{lo - t.lo, (row*c.Y.Stride+down)*c.X.In + (lo-row*width)*c.X.Stride + across, hi - lo}
		for ; done < s.at; done++ {
			padding = append(padding, uint16(done))
		}
		done += s.n
		if n := len(stretches); n > 0 && c.X.Stride == 1 && stretches[n-1].from-stretches[n-1].at == s.from-s.at {
			stretches[n-1].n = done - stretches[n-1].at
		} else {
			stretches = append(stretches, s)
		}
	}
	for ; done < t.hi-t.lo; done++ {
		padding = append(padding, uint16(done))
	}
	return stretches, padding
}

// movePatches fills block with the rows of the patch matrix from first on, or with back adds it to x and spoils it.
// x begins at the first channel of a group in the first image.
func movePatches[T Float](loops *simd.Loops[T], c *Conv, block Matrix[T], x []T, first int, t tile, back bool) {
	var stretchRoom [64]stretch
	var paddingRoom [256]uint16
	taps, plane, width := c.taps(), c.Y.In*c.X.In, t.hi-t.lo
	imageSize := c.Groups * c.In * plane
	stretches, padding := stretchRoom[:], paddingRoom[:]
	for start := range min(taps, block.Rows) {
		stretches, padding = c.trace(stretches[:0], padding[:0], (first+start)%taps, t)
		at := t.image*imageSize + (first+start)/taps*plane
		for i := start; i < block.Rows; i, at = i+taps, at+plane {
			row := block.row(i)
			if back {
				clearPadding(row, padding, width)
				addStretches(loops, x[at:], row, stretches, width, imageSize, c.X.Stride)
			} else {
				copyStretches(row, x[at:], stretches, width, imageSize, c.X.Stride)
				clearPadding(row, padding, width)
			}
		}
	}
}

func clearPadding[T Float](row []T, padding []uint16, width int) {
	for _, col := range padding {
		for at := int(col); at < len(row); at += width {
			row[at] = 0
		}
	}
}

func copyStretches[T Float](row, x []T, stretches []stretch, width, imageSize, stride int) {
	for _, s := range stretches {
		for at, from := s.at, s.from; at < len(row); at, from = at+width, from+imageSize {
			to, inputs := row[at:][:s.n], x[from:]
			if stride == 1 {
				copy(to, inputs)
				continue
			}
			for i := range to {
				to[i] = inputs[i*stride]
			}
		}
	}
}

func addStretches[T Float](loops *simd.Loops[T], x, row []T, stretches []stretch, width, imageSize, stride int) {
	for _, s := range stretches {
		for at, from := s.at, s.from; at < len(row); at, from = at+width, from+imageSize {
			values, inputs := row[at:][:s.n], x[from:]
			if stride == 1 {
				loops.Add(inputs[:s.n], inputs[:s.n], values)
				continue
			}
			for i, value := range values {
				inputs[i*stride] += value
			}
		}
	}
}
