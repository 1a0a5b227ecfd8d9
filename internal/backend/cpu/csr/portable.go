package csr

const portableWidth = 32

var portableKernels = Kernels{
	tiles:     []variant[tileFunc]{{1, portableWidth, 2, portableTile(1, portableWidth)}},
	elements:  variant[elementsFunc]{1, portableWidth, 2, portableElements(portableWidth)},
	samples:   variant[samplesFunc]{1, portableWidth, 2, portableSamples(portableWidth)},
	gather:    portableGather,
	dots:      []variant[dotsFunc]{{1, 0, 2, portableDots(1)}},
	vectors:   []variant[vectorFunc]{scalarVector},
	denseRate: 7.5,
}

// scalarVector also serves the vector sets, for blocks too narrow to fill a register.
var scalarVector = variant[vectorFunc]{1, 1, 1.2, portableVector(1)}

// portableTile takes a width that is a multiple of 8.
func portableTile(rows, width int) tileFunc {
	return func(out, panel, values, _ []float32, first, at, _ []int32, rowStep, depthStep, depth int, resume bool) {
		for i := range rows {
			for j := 0; j < width; j += 8 {
				sums := (*[8]float32)(out[i*width+j:])
				if !resume {
					clear(sums[:])
				}
				s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
				for k, row := range first {
					value, from := int(at[k])+i*rowStep, int(row)*width+j
					for range depth {
						w, x := values[value], (*[8]float32)(panel[from:from+8])
						s0, s1, s2, s3 = s0+w*x[0], s1+w*x[1], s2+w*x[2], s3+w*x[3]
						s4, s5, s6, s7 = s4+w*x[4], s5+w*x[5], s6+w*x[6], s7+w*x[7]
						value, from = value+depthStep, from+width
					}
				}
				*sums = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
			}
		}
	}
}

func portableElements(width int) elementsFunc {
	return func(out, panel, values []float32, first []int32) {
		values = values[:len(first)]
		for j := 0; j < width; j += 8 {
			var s0, s1, s2, s3, s4, s5, s6, s7 float32
			for k, row := range first {
				from := int(row)*width + j
				w, x := values[k], (*[8]float32)(panel[from:from+8])
				s0, s1, s2, s3 = s0+w*x[0], s1+w*x[1], s2+w*x[2], s3+w*x[3]
				s4, s5, s6, s7 = s4+w*x[4], s5+w*x[5], s6+w*x[6], s7+w*x[7]
			}
			*(*[8]float32)(out[j:]) = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
		}
	}
}

// portableOuter is only a twin for checks: without vectors, dot products are faster.
func portableOuter(rows int) outerFunc {
	return func(out, dy, x []float32, outStride, n int) {
		for i := range rows {
			for j := range strip {
				var sum float32
				for t := range n {
					sum += dy[t*strip+i] * x[t*strip+j]
				}
				out[i*outStride+j] += sum
			}
		}
	}
}

func portableDots(rows int) dotsFunc {
	return func(out, dy, x []float32, first, at []int32, outStride, stride, n, _ int) {
		for i := range rows {
			for k, row := range first {
				out[int(at[k])+i*outStride] += portableDot(dy[i*stride:][:n], x[int(row)*stride:])
			}
		}
	}
}

func portableSamples(width int) samplesFunc {
	return func(out, dy, panel []float32, first []int32) {
		for k, row := range first {
			out[k] += portableDot(dy[:width], panel[int(row)*width:])
		}
	}
}

// portableDot takes a length that is a multiple of 8.
func portableDot(left, right []float32) float32 {
	var s0, s1, s2, s3 float32
	for t := 0; t < len(left); t += 8 {
		a, b := (*[8]float32)(left[t:t+8]), (*[8]float32)(right[t:t+8])
		s0, s1, s2, s3 = s0+a[0]*b[0], s1+a[1]*b[1], s2+a[2]*b[2], s3+a[3]*b[3]
		s0, s1, s2, s3 = s0+a[4]*b[4], s1+a[5]*b[5], s2+a[6]*b[6], s3+a[7]*b[7]
	}
	return (s0 + s1) + (s2 + s3)
}

func portableGather(dst, values []float32, at []int32) {
	for k, from := range at {
		dst[k] = values[from]
	}
}

func portableVector(rows int) vectorFunc {
	return func(out, x, values []float32, first []int32, area, depth int) {
		if area == 1 {
			out[0] = gatherDot(x, values, first)
			return
		}
		for i := range rows {
			var sum float32
			for k, column := range first {
				var block float32 // apart from sum, so that successive blocks overlap in the processor
				inputs := x[column:][:depth]
				for t, w := range values[k*area+i*depth:][:depth] {
					block += w * inputs[t]
				}
				sum += block
			}
			out[i] = sum
		}
	}
}

func gatherDot(x, values []float32, first []int32) float32 {
	var s0, s1, s2, s3 float32
	for ; len(first) >= 4 && len(values) >= 4; first, values = first[4:], values[4:] {
		s0, s1 = s0+values[0]*x[first[0]], s1+values[1]*x[first[1]]
		s2, s3 = s2+values[2]*x[first[2]], s3+values[3]*x[first[3]]
	}
	for k, column := range first {
		s0 += values[k] * x[column]
	}
	return (s0 + s1) + (s2 + s3)
}
