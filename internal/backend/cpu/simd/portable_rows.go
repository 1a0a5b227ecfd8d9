package simd

import "math"

// softmaxFloor is the least exponent that a float32 softmax doesn't turn into 0.
const softmaxFloor = -69

func expSumPortable[T Float](y, x []T, scale, shift T) T {
	sum := 0.0
	for i := range y {
		exponent := T(x[i]*scale) - shift //nolint:unconvert // the conversion forbids a fused multiply-add
		if isFloat32[T]() && exponent < softmaxFloor {
			y[i] = 0
			continue
		}
		y[i] = T(math.Exp(float64(exponent)))
		sum += float64(y[i])
	}
	return T(sum)
}

// seen returns the part of row i that is visible, and the rest of it.
func seen[T Float](matrix []T, i, cols, stride, visible int) (head, tail []T) {
	if cols == 0 {
		return nil, nil
	}
	row, n := matrix[i*stride:][:cols], max(min(visible+i, cols), 0)
	return row[:n], row[n:]
}

// finiteShift replaces −Inf, since −Inf − −Inf would turn a fully masked row into NaN.
func finiteShift[T Float](shift T) T {
	if math.IsInf(float64(shift), -1) {
		return 0
	}
	return shift
}

func softmaxRowsPortable[T Float](y, x, stats []T, rows, cols, stride, visible int, scale T) {
	for i := range rows {
		in, _ := seen(x, i, cols, stride, visible)
		out, hidden := seen(y, i, cols, stride, visible)
		shift := T(math.Inf(-1))
		for _, v := range in {
			shift = max(shift, v*scale)
		}
		shift = finiteShift(shift)
		var inverse T
		if sum := expSumPortable(out, in, scale, shift); sum != 0 {
			inverse = 1 / sum
		}
		scalePortable(out, out, inverse)
		clear(hidden)
		if len(stats) > 0 {
			stats[SoftmaxStats*i], stats[SoftmaxStats*i+1] = shift, inverse
		}
	}
}

func expRowsPortable[T Float](y, x, stats []T, rows, cols, stride, visible int, scale T) {
	for i := range rows {
		in, _ := seen(x, i, cols, stride, visible)
		out, hidden := seen(y, i, cols, stride, visible)
		expSumPortable(out, in, scale, stats[SoftmaxStats*i])
		scalePortable(out, out, stats[SoftmaxStats*i+1])
		clear(hidden)
	}
}

func softmaxGradRowsPortable[T Float](dx, dy, y, dots []T, rows, cols, stride, visible int, scale T, add bool) {
	for i := range rows {
		grad, _ := seen(dy, i, cols, stride, visible)
		probability, _ := seen(y, i, cols, stride, visible)
		out, hidden := seen(dx, i, cols, stride, visible)
		var dot T
		if len(dots) > 0 {
			dot = dots[i]
		} else {
			dot = dotPortable(grad, probability)
		}
		for j := range out {
			put(&out[j], scale*probability[j]*(grad[j]-dot), add)
		}
		if !add {
			clear(hidden)
		}
	}
}

func normRowsPortable[T Float](y, x, gain, bias, stats []T, rows, cols int, perCol, epsilon T, center bool) {
	for i := range rows {
		in, out := x[i*cols:][:cols], y[i*cols:][:cols]
		var mean T
		if center {
			sum := 0.0
			for _, v := range in {
				sum += float64(v - in[0])
			}
			mean = in[0] + T(sum)*perCol
		}
		var sum, squares, rest float64
		for _, v := range in {
			sum, squares = sum+float64(v-mean), squares+float64(v-mean)*float64(v-mean)
		}
		if center {
			rest = sum * float64(perCol)
		}
		inverse := T(1 / math.Sqrt(max(squares*float64(perCol)-rest*rest, 0)+float64(epsilon)))
		offset := -T(rest) * inverse
		for j, v := range in {
			out[j] = (v-mean)*inverse + offset
		}
		if len(gain) > 0 {
			mulPortable(out, out, gain)
		}
		if len(bias) > 0 {
			addPortable(out, out, bias)
		}
		if len(stats) > 0 {
			copy(stats[NormStats*i:], []T{mean, inverse, offset})
		}
	}
}

func normGradRowsPortable[T Float](dx, dGain, dBias, dy, x, gain, stats []T, rows, cols int, perCol T, center, add bool) {
	for i := range rows {
		in, grad := x[i*cols:][:cols], dy[i*cols:][:cols]
		mean, inverse, offset := stats[NormStats*i], stats[NormStats*i+1], stats[NormStats*i+2]
		gained := func(j int) T {
			if len(gain) > 0 {
				return grad[j] * gain[j]
			}
			return grad[j]
		}
		var sum, dot float64
		for j, v := range in {
			unit := (v-mean)*inverse + offset
			sum += float64(gained(j))
			dot += float64(gained(j) * unit)
			if len(dGain) > 0 {
				dGain[j] += grad[j] * unit
			}
		}
		if len(dBias) > 0 {
			addPortable(dBias, dBias, grad)
		}
		if len(dx) == 0 {
			continue
		}
		if !center {
			sum = 0
		}
		for j, v := range in {
			unit := (v-mean)*inverse + offset
			put(&dx[i*cols+j], (gained(j)-T(sum)*perCol-unit*T(dot)*perCol)*inverse, add)
		}
	}
}
