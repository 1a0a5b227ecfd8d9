package simd

// PackA copies the rows×depth matrix a[i·rowStride + k·depthStride] into panels of Tile.Rows rows, each laid out as
// [depth][Tile.Rows]. It pads the last panel with zeros, so dst needs depth values for each row, rounded up to a panel.
// It is fast when rowStride is 1. With a depthStride of 1, let [Loops.Multiply] read the matrix in place.
func (l *Loops[T]) PackA(dst, a []T, rows, depth, rowStride, depthStride int) {
	l.pack("PackA", l.copyPanelsA, l.Tile.Rows, dst, a, rows, depth, rowStride, depthStride)
}

// PackB copies the depth×cols matrix b[k·depthStride + j·colStride] into panels of Tile.Cols columns, each laid out as
// [depth][Tile.Cols]. It pads the last panel with zeros, so dst needs depth values for each column, rounded up to a
// panel. It is fast when either stride is 1.
func (l *Loops[T]) PackB(dst, b []T, depth, cols, depthStride, colStride int) {
	l.pack("PackB", l.copyPanelsB, l.Tile.Cols, dst, b, cols, depth, colStride, depthStride)
}

// pack deals n lines, each of depth values and stride apart, into panels of the given width.
func (l *Loops[T]) pack(op string, copyPanels func(dst, src []T, count, depth, stride int), width int,
	dst, src []T, n, depth, stride, depthStride int,
) {
	if n == 0 || depth == 0 {
		return
	}
	holds(op, len(dst), depth, (n+width-1)/width*width, (n+width-1)/width*width)
	if n < 0 || reach(n, stride)+reach(depth, depthStride) >= uint64(len(src)) {
		panic("simd: " + op + ": the source doesn't hold the matrix at its strides")
	}
	first := 0
	if stride == 1 {
		copyPanels(dst, src, n/width, depth, depthStride)
		first = n / width * width
	}
	for ; first < n; first += width {
		panel, from, lines := dst[first*depth:][:width*depth], src[first*stride:], min(width, n-first)
		if lines < width {
			clear(panel)
		}
		if depthStride == 1 {
			l.Transpose(panel, width, from, stride, lines, depth)
			continue
		}
		for k := range depth {
			if stride == 1 {
				copy(panel[k*width:][:lines], from[k*depthStride:])
				continue
			}
			for i := range lines {
				panel[k*width+i] = from[k*depthStride+i*stride]
			}
		}
	}
}

// Transpose sets dst[j·dstStride + i] = src[i·srcStride + j], where src is rows×cols. The two may not overlap.
// It walks src in bands of 8 or 16 rows, so a caller cuts a matrix that outgrows the cache into blocks.
func (l *Loops[T]) Transpose(dst []T, dstStride int, src []T, srcStride, rows, cols int) {
	holds("Transpose", len(src), rows, cols, srcStride)
	holds("Transpose", len(dst), cols, rows, dstStride)
	wholeRows, wholeCols := rows-rows%transposeSide, cols-cols%transposeSide
	switch {
	case wholeRows == 0 || wholeCols == 0:
	case l.transposeLines != nil && (wholeRows|wholeCols)%(2*transposeSide) == 0:
		l.transposeLines(dst, src, wholeRows, wholeCols, dstStride, srcStride)
	default:
		l.transposeBlocks(dst, src, wholeRows, wholeCols, dstStride, srcStride)
	}
	if wholeRows > 0 && wholeCols < cols {
		transposePortable(dst[wholeCols*dstStride:], src[wholeCols:], wholeRows, cols-wholeCols, dstStride, srcStride)
	}
	if wholeRows < rows && cols > 0 {
		transposePortable(dst[wholeRows:], src[wholeRows*srcStride:], rows-wholeRows, cols, dstStride, srcStride)
	}
}
