package cpu

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// Each of Winograd's transforms is a few sums down the columns, and the same along the rows. With the channels last,
// and even columns apart from odd ones, each sum is one vector loop over a whole strip.

// spaced returns count vectors of n values, which begin a stride apart.
func spaced[T Float](data []T, count, stride, n int) (vectors [4][]T) {
	for i := range count {
		vectors[i] = data[i*stride:][:n]
	}
	return vectors
}

// inputsToPoints is the paper's Bᵀ.
func inputsToPoints[T Float](l *simd.Loops[T], p, x [4][]T) {
	l.Sub(p[0], x[0], x[2])
	l.Add(p[1], x[1], x[2])
	l.Sub(p[2], x[2], x[1])
	l.Sub(p[3], x[1], x[3])
}

// pointsToOutputs is Aᵀ.
func pointsToOutputs[T Float](l *simd.Loops[T], y, p [4][]T) {
	l.Add(y[0], p[0], p[1])
	l.Add(y[0], y[0], p[2])
	l.Sub(y[1], p[1], p[2])
	l.Sub(y[1], y[1], p[3])
}

// outputsToPoints is A.
func outputsToPoints[T Float](l *simd.Loops[T], p, y [4][]T) {
	copy(p[0], y[0])
	l.Add(p[1], y[0], y[1])
	l.Sub(p[2], y[0], y[1])
	l.Scale(p[3], y[1], -1)
}

// tapsToPoints is G.
func tapsToPoints[T Float](l *simd.Loops[T], p, w [4][]T) {
	l.Add(p[1], w[0], w[2])
	l.Add(p[1], p[1], w[1])
	l.Scale(p[1], p[1], 0.5)
	l.Sub(p[2], p[1], w[1])
	copy(p[0], w[0])
	copy(p[3], w[2])
}

// pointsToTaps is Gᵀ.
func pointsToTaps[T Float](l *simd.Loops[T], w, p [4][]T) {
	l.Sub(w[1], p[1], p[2])
	l.Scale(w[1], w[1], 0.5)
	l.Add(w[2], w[1], p[2])
	l.Add(w[0], w[2], p[0])
	l.Add(w[2], w[2], p[3])
}

// eachKernels visits pieces of n kernels on all threads, with room for their 3×3 taps, and for 4×3 between those and points.
func eachKernels[T Float](e *Engine, n int, visit func(l *simd.Loops[T], lo, hi int, taps, between []T)) {
	const piece = 272 // an odd number of cache lines
	loops, room := simd.For[T](e.set), newScratch[T](e, (9+12)*piece)
	defer room.release(e)
	e.team.Run(ceilDiv(n, piece), func(worker, i int) {
		own := room.of(worker)
		visit(loops, i*piece, min((i+1)*piece, n), own[:9*piece], own[9*piece:])
	})
}

// kernelPoints transforms w [out, in, 3, 3]. The points' data goes back to the pool.
func kernelPoints[T Float](e *Engine, w []T, out, in int) points[T] {
	p := newPoints[T](e, out, in)
	eachKernels(e, out*in, func(l *simd.Loops[T], lo, hi int, taps, between []T) {
		n := hi - lo
		l.Transpose(taps, n, w[9*lo:], 9, n, 9)
		rows := spaced(between, 4, 3*n, 3*n)
		tapsToPoints(l, rows, spaced(taps, 3, 3*n, 3*n))
		for i, row := range rows {
			tapsToPoints(l, p.line(i, lo, hi), spaced(row, 3, n, n))
		}
	})
	return p
}

// kernelsFromPoints is the gradient of kernelPoints.
func kernelsFromPoints[T Float](e *Engine, dw []T, p points[T], add bool) {
	eachKernels(e, p.rows*p.cols, func(l *simd.Loops[T], lo, hi int, taps, between []T) {
		n, dw := hi-lo, dw[9*lo:9*hi]
		rows := spaced(between, 4, 3*n, 3*n)
		for i, row := range rows {
			pointsToTaps(l, spaced(row, 3, n, n), p.line(i, lo, hi))
		}
		pointsToTaps(l, spaced(taps, 3, 3*n, 3*n), rows)
		if !add {
			l.Transpose(dw, 9, taps, n, 9, n)
			return
		}
		l.Transpose(between, 9, taps, n, 9, n)
		l.Add(dw, dw, between[:9*n])
	})
}

// images is data [count, channels, height, width], and the padding that it has as an input.
type images[T Float] struct {
	data                           []T
	count, channels, height, width int
	above, left                    int
}

// A strip is a row of tiles whose first row of outputs is top. They are the values from lo up to hi of each point.
type strip[T Float] struct {
	loops              *simd.Loops[T]
	image, top, across int
	points             points[T]
	lo, hi             int
	room               []T
}

// stripRoom is two buffers of four rows, in values for each tile and channel.
const stripRoom = 2 * 4 * 2

func (s strip[T]) buffers() (a, b []T) { return s.room[:len(s.room)/2], s.room[len(s.room)/2:] }

// rowsOf returns the strip's image from row lo on, and the distance between its channels.
func (s strip[T]) rowsOf(m images[T], lo int) (data []T, plane int) {
	plane = m.height * m.width
	return m.data[s.image*m.channels*plane+lo*m.width:], plane
}

// load sets the first buffer to [rows, even or odd, pairs, channels] from (top, left) on, with zeros outside the image.
func (s strip[T]) load(m images[T], top, left, rows, pairs int) {
	dst, last := s.buffers()
	lo, hi, n := max(top, 0), min(top+rows, m.height), m.channels
	data, plane := s.rowsOf(m, lo)
	s.loops.Transpose(last, n, data, plane, n, (hi-lo)*m.width)
	for i := range rows {
		for j := range 2 * pairs {
			to := dst[((2*i+j%2)*pairs+j/2)*n:][:n]
			if row, col := top+i, left+j; lo <= row && row < hi && 0 <= col && col < m.width {
				copy(to, last[((row-lo)*m.width+col)*n:])
			} else {
				clear(to)
			}
		}
	}
}

func (s strip[T]) fromInputs(x images[T]) {
	s.load(x, s.top-x.above, -x.left, 4, s.across+1)
	a, b := s.buffers()
	n, next := s.hi-s.lo, x.channels
	half := n + next
	rows := spaced(b, 4, 2*half, 2*half)
	inputsToPoints(s.loops, rows, spaced(a, 4, 2*half, 2*half))
	for i, row := range rows {
		even, odd := row[:half], row[half:]
		inputsToPoints(s.loops, s.points.line(i, s.lo, s.hi), [4][]T{even[:n], odd[:n], even[next:], odd[next:]})
	}
}

// fromOutputs is the gradient of toOutputs.
func (s strip[T]) fromOutputs(dy images[T]) {
	s.load(dy, s.top, 0, 2, s.across)
	a, b := s.buffers()
	n := s.hi - s.lo
	rows := spaced(b, 4, 2*n, 2*n)
	outputsToPoints(s.loops, rows, spaced(a, 2, 2*n, 2*n))
	for i, row := range rows {
		outputsToPoints(s.loops, s.points.line(i, s.lo, s.hi), spaced(row, 2, n, n))
	}
}

// toOutputs stores the strip's part of y. It adds either the bias, if there is one, or what y holds.
func (s strip[T]) toOutputs(y images[T], bias []T, add bool) {
	a, b := s.buffers()
	n := s.hi - s.lo
	rows := spaced(b, 4, 2*n, 2*n)
	for i, row := range rows {
		pointsToOutputs(s.loops, spaced(row, 2, n, n), s.points.line(i, s.lo, s.hi))
	}
	pointsToOutputs(s.loops, spaced(a, 2, 2*n, 2*n), rows)

	height, channels := min(2, y.height-s.top), y.channels
	data, plane := s.rowsOf(y, s.top)
	if add {
		s.loops.Transpose(b, channels, data, plane, channels, height*y.width)
	}
	for i := range height {
		for j := range y.width {
			switch to, from := b[(i*y.width+j)*channels:][:channels], a[(2*i+j%2)*n+j/2*channels:][:channels]; {
			case add:
				s.loops.Add(to, to, from)
			case len(bias) > 0:
				s.loops.Add(to, bias, from)
			default:
				copy(to, from)
			}
		}
	}
	s.loops.Transpose(data, plane, b, channels, height*y.width, channels)
}
