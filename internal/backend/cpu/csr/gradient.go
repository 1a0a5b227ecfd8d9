package csr

import (
	"math/bits"

	"github.com/gradus-ml/gradus/internal/core/pool"
)

// The weight gradient's sums run over the batch, sumRows rows at a time. Within those, a bucket visits its blocks
// one band of columns after another, so that the band's inputs stay in the second-level cache.
const (
	sumRows    = 256
	bandValues = 1 << 16
)

// sampledProduct adds dyᵀ·x at the stored positions to grad.
func (p *Plan) sampledProduct(grad []float32, dy, x Matrix, index *Index) {
	if len(grad) == 0 {
		return
	}
	if index.shape.Area() == 1 {
		p.addSamples(grad, dy, x, index)
		return
	}
	left, right := p.get(gradientScratch(dy.Rows, dy.Cols)), p.get(gradientScratch(x.Rows, x.Cols))
	defer p.put(left)
	defer p.put(right)
	outer := p.Kernels.outerTile(index.shape)
	for top := 0; top < x.Rows; top += sumRows {
		rows := min(sumRows, x.Rows-top)
		dy, x := dy.Sub(top, 0, rows, dy.Cols), x.Sub(top, 0, rows, x.Cols)
		if outer != nil {
			p.toStrips(left, dy)
			p.toStrips(right, x)
			p.addOuterProducts(outer, grad, left, right, index, rows)
			continue
		}
		// The extra line keeps successive features out of each other's sets in the cache.
		n := roundUp(rows, strip)
		p.toFeatures(left, dy, n, n+strip)
		p.toFeatures(right, x, n, n+strip)
		p.addDotProducts(grad, left, right, index, n, n+strip)
	}
}

// addSamples is sampledProduct for single elements. As in a [product], a bucket passes over one panel of x at a time.
func (p *Plan) addSamples(grad []float32, dy, x Matrix, index *Index) {
	v, lines := &p.Kernels.samples, index.ByRow()
	round := sampleRows(x.Rows, index.shape, v.width)
	left, right := p.get(round*dy.Cols), p.get(round*x.Cols)
	defer p.put(left)
	defer p.put(right)
	for top := 0; top < x.Rows; top += round {
		rows := min(round, x.Rows-top)
		p.toPanels(left, dy.Sub(top, 0, rows, dy.Cols), v.width)
		p.toPanels(right, x.Sub(top, 0, rows, x.Cols), v.width)
		p.Engine.Run(p.RowBuckets, func(bucket int) {
			own := lines.Bucket(bucket, p.RowBuckets)
			for first := 0; first < rows; first += v.width {
				outputs, inputs := left[first*dy.Cols:], right[first*x.Cols:]
				for row := own.Start; row < own.End; row++ {
					line := lines.Line(row)
					v.run(grad[line.Start:line.End], outputs[row*v.width:], inputs, lines.First[line.Start:line.End])
				}
			}
		})
	}
}

func sampleRows(batch int, s Shape, width int) int {
	return roundRows(batch, max(s.Rows, s.Cols), width)
}

// gradientScratch is the room that either layout of an operand needs.
func gradientScratch(batch, features int) int {
	return (roundUp(min(batch, sumRows), strip) + strip) * roundUp(features, strip)
}

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// forBands calls fn with the blocks of each of a bucket's block rows that begin in one band of columns, band after
// band. The width is a power of two. next is the first block of the following call, as a hint.
func (p *Plan) forBands(index *Index, bucket, width int, fn func(row int, blocks Range, next int)) {
	lines, shift := index.ByRow(), bits.TrailingZeros(uint(width))
	rows, bands := lines.Bucket(bucket, p.RowBuckets), ceilDiv(index.shape.Cols, width)
	// For each row: where its first band begins, and where each band ends.
	cuts, stride := pool.Get[int32](p.Engine.Pool(), rows.Len()*(bands+1)), bands+1
	defer pool.Put(p.Engine.Pool(), cuts)
	clear(cuts)
	for i := range rows.Len() {
		line, cut := lines.Line(rows.Start+i), cuts[i*stride:][:stride]
		cut[0] = int32(line.Start)
		for k, column := range lines.First[line.Start:line.End] {
			cut[1+column>>shift] = int32(line.Start + k + 1)
		}
		for b := range bands {
			cut[b+1] = max(cut[b+1], cut[b])
		}
	}
	for b := range bands {
		for i := range rows.Len() {
			if begin, end := cuts[i*stride+b], cuts[i*stride+b+1]; begin < end {
				fn(rows.Start+i, Range{int(begin), int(end)}, int(cuts[min(i+1, rows.Len()-1)*stride+b]))
			}
		}
	}
}

// bandWidth is the number of columns in a band whose sums have n terms: a power of two.
func bandWidth(index *Index, n int) int {
	// A band must hold a few columns of each block row, or walking the rows costs more than the cache saves.
	const columnsPerRow = 4
	s := index.shape
	sparse := columnsPerRow * int64(s.Rows) * int64(s.Cols) / int64(index.Values())
	width := min(2*int64(s.Cols), max(int64(bandValues/n), int64(s.BlockCols), sparse))
	return 1 << (bits.Len64(uint64(width)) - 1)
}

// addOuterProducts takes dy and x in strips.
func (p *Plan) addOuterProducts(v *variant[outerFunc], grad, dy, x []float32, index *Index, n int) {
	s, lines, band := index.shape, index.ByRow(), bandWidth(index, n)
	p.Engine.Run(p.RowBuckets, func(bucket int) {
		p.forBands(index, bucket, band, func(row int, blocks Range, _ int) {
			for k := blocks.Start; k < blocks.End; k++ {
				for j := 0; j < s.BlockCols; j += strip {
					inputs := x[(int(lines.First[k])+j)*n:]
					for i := 0; i < s.BlockRows; i += v.rows {
						output := row*s.BlockRows + i
						v.run(grad[int(lines.At[k])+i*s.BlockCols+j:], dy[output/strip*strip*n+output%strip:], inputs, s.BlockCols, n)
					}
				}
			}
		})
	})
}

// addDotProducts takes dy and x by features.
func (p *Plan) addDotProducts(grad, dy, x []float32, index *Index, n, stride int) {
	s, lines, band := index.shape, index.ByRow(), bandWidth(index, n)
	v, area := p.Kernels.dot(s), s.Area()
	p.Engine.Run(p.RowBuckets, func(bucket int) {
		// For each element column of a run of blocks: where its first value is, and which column it is.
		most := roundUp(band, s.BlockCols)
		lists := pool.Get[int32](p.Engine.Pool(), 2*most)
		defer pool.Put(p.Engine.Pool(), lists)
		at, expanded := lists[:most], lists[most:]
		for k := range at {
			at[k] = int32(k/s.BlockCols*area + k%s.BlockCols)
		}
		p.forBands(index, bucket, band, func(row int, blocks Range, next int) {
			columns := lines.First[blocks.Start:blocks.End]
			if s.BlockCols > 1 {
				columns = expandColumns(expanded[:0], columns, s.BlockCols)
			}
			for i := 0; i < s.BlockRows; i += v.rows {
				v.run(grad[blocks.Start*area+i*s.BlockCols:], dy[(row*s.BlockRows+i)*stride:], x,
					columns, at[:len(columns)], s.BlockCols, stride, n, (next-blocks.Start)*area)
			}
		})
	})
}

func expandColumns(columns, firsts []int32, width int) []int32 {
	for _, first := range firsts {
		for j := range int32(width) {
			columns = append(columns, first+j)
		}
	}
	return columns
}
