package simd

const portableRows, portableCols = 2, 4

func tilePortable[T Float](rows int, byRow bool) tileFunc[T] {
	return func(c, a, b, bias []T, cStride, aStride, bStride, bPanel, depth, cols int, add bool) {
		rowStride, depthStride := 1, aStride
		if byRow {
			rowStride, depthStride = aStride, 1
		}
		last := (rows - 1) * rowStride // a tile of one row computes it twice
		for col, panel := 0, 0; col < cols; col, panel = col+portableCols, panel+bPanel {
			var s0, s1, s2, s3, t0, t1, t2, t3 T
			for k := range depth {
				u, v, w := a[k*depthStride], a[k*depthStride+last], (*[portableCols]T)(b[panel+k*bStride:])
				s0, s1, s2, s3 = s0+u*w[0], s1+u*w[1], s2+u*w[2], s3+u*w[3]
				t0, t1, t2, t3 = t0+v*w[0], t1+v*w[1], t2+v*w[2], t3+v*w[3]
			}
			sums := [portableRows][portableCols]T{{s0, s1, s2, s3}, {t0, t1, t2, t3}}
			for i := range rows {
				for j, sum := range sums[i][:min(portableCols, cols-col)] {
					if len(bias) > 0 {
						sum += bias[col+j]
					}
					put(&c[i*cStride+col+j], sum, add)
				}
			}
		}
	}
}

func peakPortable[T Float](steps int) T {
	var s0, s1, s2, s3, s4, s5, s6, s7 T = 0, 1, 2, 3, 4, 5, 6, 7
	for range steps {
		s0, s1, s2, s3 = s0*0.5+1, s1*0.5+1, s2*0.5+1, s3*0.5+1
		s4, s5, s6, s7 = s4*0.5+1, s5*0.5+1, s6*0.5+1, s7*0.5+1
	}
	return s0 + s1 + s2 + s3 + s4 + s5 + s6 + s7
}

func copyPanelsPortable[T Float](width int) func(dst, src []T, count, depth, stride int) {
	return func(dst, src []T, count, depth, stride int) {
		for k := range depth {
			for p := range count {
				copy(dst[(p*depth+k)*width:][:width], src[k*stride+p*width:])
			}
		}
	}
}

func transposePortable[T Float](dst, src []T, rows, cols, dstStride, srcStride int) {
	for i := range rows {
		for j, v := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = v
		}
	}
}

func dotRowsPortable[T Float](y, a, x []T, stride int, add bool) {
	for i := range y {
		var dot T
		if len(x) > 0 {
			dot = dotPortable(x, a[i*stride:])
		}
		put(&y[i], dot, add)
	}
}

func axpyRowsPortable[T Float](y, a, x []T, stride int) {
	for i := 0; i < len(x) && len(y) > 0; i++ {
		axpyPortable(y, a[i*stride:], x[i])
	}
}

func addRowsPortable[T Float](y, a []T, rows, stride int) {
	for i := 0; i < rows && len(y) > 0; i++ {
		addPortable(y, y, a[i*stride:])
	}
}
