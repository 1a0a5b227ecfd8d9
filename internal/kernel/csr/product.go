package csr

// product multiplies activations by a sparse matrix: by W for the forward pass, by its transpose for the input gradient.
//
// The activations are transposed into panels, each a few batch rows wide, so that a stored value meets a run of
// consecutive numbers and one panel stays in the cache while all of a bucket passes over it.
type product struct {
	*Plan
	shape   Shape // with a row for each feature of the result
	lines   *Lines
	buckets int

	values             []float32
	rowStep, depthStep int // from a value to its neighbours in the block

	bias []float32
	add  bool
}

// roundValues bounds the panels that exist at once, so that they stay in the last cache.
const roundValues = 1 << 20

// roundRows is how many batch rows are multiplied at a time.
func roundRows(batch, features, width int) int {
	return width * min(ceilDiv(batch, width), max(1, roundValues/max(features, 1)/width))
}

// results is the range of the result's features that a bucket owns.
func (m *product) results(bucket int) Range {
	lines := m.lines.Bucket(bucket, m.buckets)
	return Range{lines.Begin * m.shape.BlockRows, lines.End * m.shape.BlockRows}
}

func (m *product) byPanels(out, in Matrix) {
	width, _ := m.Kernels.panel(m.shape)
	round, size := roundRows(in.Rows, in.Cols, width), width*in.Cols
	panels := m.get(round * in.Cols)
	defer m.put(panels)
	for top := 0; top < in.Rows; top += round {
		rows := min(round, in.Rows-top)
		m.toPanels(panels, in.Sub(top, 0, rows, in.Cols), width)
		count := ceilDiv(rows, width)
		slices := min(m.BatchSlices, count)
		m.Engine.Run(slices*m.buckets, func(task int) {
			sums := m.get(2 * span * width)
			defer m.put(sums)
			own, results := part(count, task/m.buckets, slices), m.results(task%m.buckets)
			for i := own.Begin; i < own.End; i++ {
				to := out.Sub(top+i*width, 0, min(width, rows-i*width), out.Cols)
				for begin := results.Begin; begin < results.End; begin += span {
					features := Range{begin, min(begin+span, results.End)}
					m.sum(sums, panels[i*size:][:size], features)
					m.store(to, features, sums, width)
				}
			}
		})
	}
}

// sum computes a span of the result's features for one panel, as [feature][width].
func (m *product) sum(sums, panel []float32, features Range) {
	s, lines := m.shape, m.lines
	if s.Area() == 1 {
		v := &m.Kernels.elements
		for row := features.Begin; row < features.End; row++ {
			line := lines.Line(row)
			v.run(sums[(row-features.Begin)*v.width:], panel, m.values[line.Begin:line.End], lines.First[line.Begin:line.End])
		}
		return
	}
	v := m.Kernels.tile(s)
	for row := features.Begin; row < features.End; row += v.rows {
		line := lines.Line(row / s.BlockRows)
		values := m.values[min(row%s.BlockRows*m.rowStep, len(m.values)):]
		v.run(sums[(row-features.Begin)*v.width:], panel, values, lines.First[line.Begin:line.End], lines.At[line.Begin:line.End],
			m.rowStep, m.depthStep, s.BlockCols)
	}
}

// store transposes the sums into their place in out. The second half of sums is scratch.
func (m *product) store(out Matrix, features Range, sums []float32, width int) {
	// Rows of out may all fall in one set of the cache, so finish a few before starting more.
	const band = 8
	set, n, scratch := m.Engine.Set(), features.Len(), sums[span*width:]
	for top := 0; top < out.Rows; top += band {
		rows := min(band, out.Rows-top)
		set.Transpose(scratch, span, sums[top:], width, n, rows)
		for i := range rows {
			m.finish(rowOf(out, top+i, features), scratch[i*span:][:n], features)
		}
	}
}

func (m *product) finish(out, sums []float32, features Range) {
	switch set := m.Engine.Set(); {
	case m.add:
		set.Add(out, out, sums)
	case m.bias != nil:
		set.Add(out, sums, m.bias[features.Begin:features.End])
	default:
		copy(out, sums)
	}
}

// byRows multiplies each row of a small batch where it lies. It needs the values in the order of the lines.
func (m *product) byRows(v *variant[vectorFunc], out, in Matrix) {
	s, area := m.shape, m.shape.Area()
	m.Engine.Run(m.buckets, func(bucket int) {
		results := m.results(bucket)
		for row := results.Begin; row < results.End; row += v.rows {
			line := m.lines.Line(row / s.BlockRows)
			values := m.values[min(line.Begin*area+row%s.BlockRows*s.BlockCols, len(m.values)):]
			for i := range in.Rows {
				v.run(rowOf(out, i, Range{row, row + v.rows}), rowOf(in, i, Range{0, in.Cols}), values,
					m.lines.First[line.Begin:line.End], area, s.BlockCols)
			}
		}
		for i := 0; i < in.Rows && m.bias != nil; i++ {
			sums := rowOf(out, i, results)
			m.finish(sums, sums, results)
		}
	})
}
