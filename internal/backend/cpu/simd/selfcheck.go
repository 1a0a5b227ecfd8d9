package simd

import (
	"fmt"
	"math"
	"slices"
)

// selfCheck runs every kernel of l once on a few values, and compares the results with the portable ones.
func selfCheck(l Loops[float32]) error {
	return Survive(func() error { return runProbes(l) })
}

func runProbes(l Loops[float32]) error {
	portable := portableLoops[float32]()
	in := make([]float32, probeValues)
	for i := range in {
		in[i] = float32(mix64(uint64(i))%1000+1) / 400
	}
	for _, p := range probes(in[:probeValues/2], in[probeValues/2:]) {
		got, want := slices.Clone(in), slices.Clone(in)
		p.run(&l, got)
		p.run(&portable, want)
		for i, w := range want {
			if !(math.Abs(float64(got[i]-w)) <= 1e-4*(1+math.Abs(float64(w)))) {
				return fmt.Errorf("%s gave %g for %g", p.name, got[i], w)
			}
		}
	}
	return nil
}

// probe calls a kernel, which writes somewhere in out.
type probe struct {
	name string
	run  func(l *Loops[float32], out []float32)
}

const probeValues = 2048

func probes(a, b []float32) []probe {
	type loops = *Loops[float32]
	const n, rows, cols = 3 * 37, 3, 37 // n has an unrolled turn, single vectors and a tail
	x, y := a[:n], b[:n]
	signed := slices.Clone(x)
	shiftPortable(signed, x, -1.2501)
	narrow := make([]uint16, len(a))
	for i, v := range a {
		narrow[i] = uint16(math.Float32bits(v) >> 16)
	}
	block := Block{Rows: rows, Cols: cols, Stride: cols, Causal: true, Visible: 15}
	norm := func(out []float32) Norm[float32] {
		return Norm[float32]{Cols: cols, Epsilon: 1e-5, Gain: y[:cols], Bias: x[:cols], Stats: out[n:][:NormStats*rows]}
	}
	list := []probe{
		{"Add", func(l loops, out []float32) { l.Add(out[:n], x, y) }},
		{"Sub", func(l loops, out []float32) { l.Sub(out[:n], x, y) }},
		{"Mul", func(l loops, out []float32) { l.Mul(out[:n], x, y) }},
		{"Div", func(l loops, out []float32) { l.Div(out[:n], x, y) }},
		{"MulAdd", func(l loops, out []float32) { l.MulAdd(out[:n], x, y) }},
		{"Scale", func(l loops, out []float32) { l.Scale(out[:n], x, 3) }},
		{"Axpy", func(l loops, out []float32) { l.Axpy(out[:n], x, 3) }},
		{"Shift", func(l loops, out []float32) { l.Shift(out[:n], x, 3) }},
		{"Fill", func(l loops, out []float32) { l.Fill(out[:n], 3) }},
		{"Sum", func(l loops, out []float32) { out[0] = l.Sum(x) }},
		{"SumSquares", func(l loops, out []float32) { out[0] = l.SumSquares(x) }},
		{"Dot", func(l loops, out []float32) { out[0] = l.Dot(x, y) }},
		{"Max", func(l loops, out []float32) { out[0] = l.Max(x) }},
		{"Drop", func(l loops, out []float32) { l.Drop(out[:n], x, Mask{Rate: 0.5}, true) }},
		{"StepAdamW", func(l loops, out []float32) {
			h := AdamW{Rate: 0.1, Beta1: 0.9, Beta2: 0.8, Epsilon: 0.01, Decay: 0.2, GradScale: 0.5, Step: 2}
			l.StepAdamW(h, out[:n], signed, out[n:2*n], out[2*n:3*n])
		}},
		{"ExpSum", func(l loops, out []float32) { out[n] = l.ExpSum(out[:n], x, 2, 3) }},
		{"SoftmaxRows", func(l loops, out []float32) { l.SoftmaxRows(block, out, x, out[n:][:SoftmaxStats*rows], 2) }},
		{"ExpRows", func(l loops, out []float32) { l.ExpRows(block, out, x, y[:SoftmaxStats*rows], 2) }},
		{"SoftmaxGradRows", func(l loops, out []float32) { l.SoftmaxGradRows(block, out, x, y, nil, 2, false) }},
		{"NormRows", func(l loops, out []float32) { l.NormRows(norm(out), out[:n], x) }},
		{"NormGradRows", func(l loops, out []float32) {
			l.NormGradRows(norm(out), out[:n], out[2*n:][:cols], out[3*n:][:cols], y, signed, true)
		}},
		{"DotRows", func(l loops, out []float32) { l.DotRows(out[:5], a, cols, y, true) }},
		{"AxpyRows", func(l loops, out []float32) { l.AxpyRows(out[:n], a, cols, y[:5]) }},
		{"AddRows", func(l loops, out []float32) { l.AddRows(out[:n], a, cols, 5) }},
		{"Widen", func(l loops, out []float32) { l.Widen(out, narrow, rows, n, n+3) }},
		{"DotRowsBFloat16", func(l loops, out []float32) { l.DotRowsBFloat16(out[:5], narrow, 64, y[:48], true) }},
		{"Sine", func(l loops, out []float32) { l.Sine(out[:n], x, 1) }},
		{"Pow", func(l loops, out []float32) {
			l.Pow(out[:n], x, 1.3, 2)
			l.Pow(out[n:2*n], signed, 3, 2)
			l.Pow(out[2*n:3*n], x, -0.5, 2)
		}},
		{"Clamp", func(l loops, out []float32) { l.Clamp(out[:n], x, 1, 2) }},
		{"ClampGrad", func(l loops, out []float32) { l.ClampGrad(out[:n], y, x, 1, 2) }},
		{"AddDots", func(l loops, out []float32) {
			v := l.PackVectors(make([]float32, VectorsSize(4, 48)), b, 4, 48, 50)
			l.AddDots(out, 7, a, 3, 64, &v)
			l.AddDotsBFloat16(out, 7, narrow, 3, 64, &v)
		}},
		{"SwiGLU", func(l loops, out []float32) { l.SwiGLU(out[:n], signed, y) }},
		{"SwiGLUGrad", func(l loops, out []float32) { l.SwiGLUGrad(out[:n], out[n:2*n], x, signed, y) }},
		{"Rotate", func(l loops, out []float32) { l.Rotate(out[:2*n], a[:2*n], b[:2*cols], true, true) }},
		{"Transpose", func(l loops, out []float32) {
			l.Transpose(out, 17, a, 19, 17, 19)
			l.Transpose(out[len(a):], 9, b, 19, 9, 19)
		}},
		{"PackA and PackB", func(l loops, out []float32) {
			const height, depth = 9, 9
			p := Product[float32]{
				Rows: height, Cols: cols, Depth: depth, C: out, CStride: cols,
				A: make([]float32, len(a)), ARowStride: 1, ADepthStride: l.Tile.Rows, APanelStride: l.Tile.Rows * depth,
				B: make([]float32, len(b)), BDepthStride: l.Tile.Cols, BPanelStride: l.Tile.Cols * depth,
			}
			l.PackA(p.A, a, height, depth, 1, height)
			l.PackB(p.B, b, depth, cols, cols, 1)
			l.Multiply(&p)
		}},
	}
	for f := range funcCount {
		in := signed
		if f == Log || f == Sqrt {
			in = x
		}
		list = append(list, probe{fmt.Sprintf("function %d", f), func(l loops, out []float32) {
			l.Map(f, out[:n], in)
			l.MapGrad(f, out[n:2*n], y, in, true)
		}})
	}
	for height := 1; height <= maxTileRows; height++ {
		for _, strides := range [][2]int{{1, maxTileRows}, {5, 1}} {
			list = append(list, probe{"Multiply", func(l loops, out []float32) {
				l.Multiply(&Product[float32]{
					Rows: height, Cols: cols, Depth: 5, C: out, CStride: cols, Bias: y[:cols], Add: true,
					A: a, ARowStride: strides[0], ADepthStride: strides[1], B: b, BDepthStride: cols,
				})
			}})
		}
	}
	return list
}
