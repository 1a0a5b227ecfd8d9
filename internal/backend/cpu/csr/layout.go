package csr

import "github.com/gradus-ml/gradus/internal/core/pool"

// span is how many features change layout at a time: few enough that a panel's worth stays in the first-level cache.
const span = 128

func (p *Plan) get(n int) []float32 { return pool.Get[float32](p.Engine.Pool(), n) }

func (p *Plan) put(s []float32) { pool.Put(p.Engine.Pool(), s) }

// rowOf is row i of m, within a range of columns.
func rowOf(m Matrix, i int, cols Range) []float32 {
	return m.Data[i*m.RowStride+cols.Start:][:cols.Len()]
}

// transposeSpan sets dst[f·stride + i] = m(i, f) for a range of features, and pads each feature with zeros to width.
func (p *Plan) transposeSpan(dst []float32, stride, width int, m Matrix, features Range) {
	dst = dst[features.Start*stride:]
	if m.Rows < width {
		clear(dst[:features.Len()*stride])
	}
	p.Engine.Set().Transpose(dst, stride, m.Data[features.Start:], m.RowStride, m.Rows, features.Len())
}

// forSpans calls fn, in parallel, for each of count items and each span of the features.
func (p *Plan) forSpans(count, features int, fn func(item int, features Range)) {
	const spansPerTask = 4
	spans := ceilDiv(features, span)
	p.Engine.Split(count*spans, spansPerTask, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			begin := i % spans * span
			fn(i/spans, Range{begin, min(begin+span, features)})
		}
	})
}

// toPanels lays m out as [panel][feature][width], where a panel is width of its rows.
func (p *Plan) toPanels(dst []float32, m Matrix, width int) {
	p.forSpans(ceilDiv(m.Rows, width), m.Cols, func(panel int, features Range) {
		rows := m.Sub(panel*width, 0, min(width, m.Rows-panel*width), m.Cols)
		p.transposeSpan(dst[panel*width*m.Cols:], width, width, rows, features)
	})
}

// toFeatures lays m out as [feature][stride], with zeros after its rows up to width.
func (p *Plan) toFeatures(dst []float32, m Matrix, width, stride int) {
	p.forSpans(1, m.Cols, func(_ int, features Range) { p.transposeSpan(dst, stride, width, m, features) })
}

// toStrips lays m out as [feature/strip][row][strip].
func (p *Plan) toStrips(dst []float32, m Matrix) {
	p.forSpans(1, m.Cols, func(_ int, features Range) {
		for i := range m.Rows {
			src, to := rowOf(m, i, features), features.Start*m.Rows+i*strip
			for ; len(src) >= strip; src, to = src[strip:], to+m.Rows*strip {
				line := [strip]float32(src) // by way of a local, the compiler moves it in registers
				*(*[strip]float32)(dst[to:]) = line
			}
			if len(src) > 0 {
				copy(dst[to:], src)
			}
		}
	})
}

// gather strings together the blocks that begin at the given offsets, in a buffer from the pool.
func (p *Plan) gather(values []float32, at []int32, area int) []float32 {
	gathered := p.get(len(at) * area)
	// Long pieces, as the columns of one share the cache lines of the values.
	p.Engine.Split(len(at), max(1<<15, ceilDiv(len(at), p.ColumnBuckets)), func(lo, hi int) {
		to := gathered[lo*area : hi*area]
		if area == 1 {
			p.Kernels.gather(to, values, at[lo:hi])
			return
		}
		for k, from := range at[lo:hi] {
			for i := range area {
				to[k*area+i] = values[int(from)+i]
			}
		}
	})
	return gathered
}
