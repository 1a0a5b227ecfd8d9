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
	at                 []int32 // where each block of the lines begins among the values
	rowStep, depthStep int     // from a value to its neighbours in the block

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
	return Range{lines.Start * m.shape.BlockRows, lines.End * m.shape.BlockRows}
}

// together is how many panels meet each block row before the next is fetched. Elements use their values too
// briefly to gain by that, and their one panel fills the cache.
func together(s Shape) int {
	if s.Area() == 1 {
		return 1
	}
	return 2
}

// taskScratch holds a span of sums for each of two panels, and one more for their way out.
func taskScratch(width int) int { return 3 * span * width }

func (m *product) byPanels(out, in Matrix) {
	width, _ := m.Kernels.panel(m.shape)
	height := width * together(m.shape)
	round := roundRows(in.Rows, in.Cols, height)
	panels := m.get(round * in.Cols)
	defer m.put(panels)
	for top := 0; top < in.Rows; top += round {
		rows := min(round, in.Rows-top)
		m.toPanels(panels, in.Sub(top, 0, rows, in.Cols), width)
		count := ceilDiv(rows, height)
		slices := min(m.BatchSlices, count)
		m.Engine.Run(slices*m.buckets, func(task int) {
			own, results := part(count, task/m.buckets, slices), m.results(task%m.buckets)
			for first := own.Start * height; first < own.End*height; first += height {
				to := out.Sub(top+first, 0, min(height, rows-first), out.Cols)
				m.multiply(to, results, panels[first*in.Cols:], width)
			}
		})
	}
}

// multiply computes a range of the features of out, whose rows are those of the first one or two panels.
func (m *product) multiply(out Matrix, results Range, panels []float32, width int) {
	sums, count := m.get(taskScratch(width)), ceilDiv(out.Rows, width)
	defer m.put(sums)
	for begin := results.Start; begin < results.End; begin += span {
		features := Range{begin, min(begin+span, results.End)}
		if m.shape.Area() == 1 {
			m.sumElements(sums, panels, features)
		} else {
			m.sumBlocks(sums, panels, count, features)
		}
		for i := range count {
			rows := out.Sub(i*width, 0, min(width, out.Rows-i*width), out.Cols)
			m.store(rows, features, sums[i*span*width:], sums[count*span*width:], width)
		}
	}
}

// sumElements computes a span of the result's features for one panel, as [feature][width].
func (m *product) sumElements(sums, panel []float32, features Range) {
	v := &m.Kernels.elements
	for row := features.Start; row < features.End; row++ {
		line := m.lines.Line(row)
		v.run(sums[(row-features.Start)*v.width:], panel, m.values[line.Start:line.End], m.lines.First[line.Start:line.End])
	}
}

// runValues bounds a run of blocks, and its part of a panel, so that both stay in the first-level cache for all its tiles.
const runValues = 3 << 10

// sumBlocks is sumElements for count panels. Between them, the tiles of a run of blocks prefetch the values of the next.
func (m *product) sumBlocks(sums, panels []float32, count int, features Range) {
	s, v := m.shape, m.Kernels.tile(m.shape)
	longest := max(1, runValues/(s.BlockCols*max(s.BlockRows, v.width)))
	if s.BlockRows == v.rows {
		longest = s.Across() // there is no second tile
	}
	from := func(offset int) []float32 { return m.values[min(offset, len(m.values)):] }
	for top := features.Start / s.BlockRows * s.BlockRows; top < features.End; top += s.BlockRows {
		line := m.lines.Line(top / s.BlockRows)
		runs := max(1, ceilDiv(line.Len(), longest))
		for r := range runs {
			run := part(line.Len(), r, runs)
			first, at := m.lines.First[line.Start:][run.Start:run.End], m.at[line.Start:][run.Start:run.End]
			aheadAt := m.at[min(line.Start+run.End, len(m.at)-len(at)):]
			for i := range count {
				for row := max(top, features.Start); row < min(top+s.BlockRows, features.End); row += v.rows {
					values, ahead := from((row-top)*m.rowStep), from((i*s.BlockRows+row-top)*s.BlockCols/2)
					v.run(sums[(i*span+row-features.Start)*v.width:], panels[i*v.width*s.Cols:], values, ahead,
						first, at, aheadAt, m.rowStep, m.depthStep, s.BlockCols, r > 0)
				}
			}
		}
	}
}

// store transposes the sums into their place in out.
func (m *product) store(out Matrix, features Range, sums, scratch []float32, width int) {
	// Rows of out may all fall in one set of the cache, so finish a few before starting more.
	const band = strip
	set, n := m.Engine.Set(), features.Len()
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
		set.Add(out, sums, m.bias[features.Start:features.End])
	default:
		copy(out, sums)
	}
}

// byRows multiplies each row of a small batch where it lies. It needs the values in the order of the lines.
func (m *product) byRows(v *variant[vectorFunc], out, in Matrix) {
	s, area := m.shape, m.shape.Area()
	m.Engine.Run(m.buckets, func(bucket int) {
		results := m.results(bucket)
		for row := results.Start; row < results.End; row += v.rows {
			line := m.lines.Line(row / s.BlockRows)
			values := m.values[min(line.Start*area+row%s.BlockRows*s.BlockCols, len(m.values)):]
			for i := range in.Rows {
				v.run(rowOf(out, i, Range{row, row + v.rows}), rowOf(in, i, Range{0, in.Cols}), values,
					m.lines.First[line.Start:line.End], area, s.BlockCols)
			}
		}
		for i := 0; i < in.Rows && m.bias != nil; i++ {
			sums := rowOf(out, i, results)
			m.finish(sums, sums, results)
		}
	})
}
