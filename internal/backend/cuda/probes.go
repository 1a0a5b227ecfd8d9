package cuda

import (
	"fmt"
	"slices"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"
)

// probeSizes are all at least 1.
type probeSizes struct{ rows, cols, depth int }

// probes returns calls that between them launch every kernel.
func probes(s probeSizes) []probe {
	return slices.Concat(s.elementwise(), s.layouts(), s.ofRows(), s.updates(), s.products(), s.attentions())
}

func (s probeSizes) elementwise() []probe {
	n := s.rows * s.cols
	list := []probe{
		{name: "scaling", run: func(r *rig) []buffer {
			y, z, x := r.floats(n), r.floats(n), r.floats(n)
			r.Fill(y, 0.5)
			r.Scale(y, x, 3, true)
			r.ScaleBy(z, z, r.floats(1), false)
			return []buffer{y, z}
		}},
		{name: "SwiGLU", run: func(r *rig) []buffer {
			y, dGate, dUp, gate, up := r.floats(n), r.floats(n), r.floats(n), r.floats(n), r.floats(n)
			r.SwiGLU(y, gate, up)
			r.SwiGLUGrad(dGate, dUp, r.floats(n), gate, up)
			return []buffer{y, dGate, dUp}
		}},
		{name: "dropout", run: func(r *rig) []buffer {
			y := r.floats(n)
			r.Drop(backend.Dropout{Rate: 0.3, Key: 1<<63 + 5, FirstRow: 9}, y, r.floats(n), s.cols, true)
			return []buffer{y}
		}},
		{name: "rotation", run: func(r *rig) []buffer {
			table, y := r.floats(2*n), r.floats(12*n)
			r.RotaryTable(table, r.ints(s.rows, func(i int) int { return i * i * i }), r.between(s.cols, 0, 1))
			r.Rotate(backend.Rotation{Heads: 3, Size: 2 * s.cols, Table: table, Inverse: true}, y, r.floats(12*n), true)
			return []buffer{table, y}
		}},
	}
	for f := range backend.Funcs {
		list = append(list, probe{name: nameOf(f), run: func(r *rig) []buffer {
			y, dx, x := r.floats(n), r.floats(n), r.between(n, -6, 6)
			if f == backend.Log || f == backend.Sqrt {
				x = r.between(n, 0.1, 6)
			}
			r.Map(f, y, x)
			r.MapGrad(f, dx, r.floats(n), x, true)
			return []buffer{y, dx}
		}})
	}
	return list
}

func (s probeSizes) layouts() []probe {
	n := s.rows * s.cols
	turned := func(data buffer) backend.View {
		return backend.View{Data: data, Layout: array.Layout{Shape: []int{s.rows, s.cols}, Strides: []int{1, s.rows}}}
	}
	return []probe{
		{name: "copying", run: func(r *rig) []buffer {
			y, doubles, wide := r.floats(n), r.put(array.Alloc(array.Float64, n)), r.put(array.Alloc(array.Float64, n))
			array.Convert(doubles, y)
			r.on.Copy(backend.Contiguous(wide, s.rows, s.cols), turned(doubles))
			r.on.Copy(turned(y), backend.Contiguous(r.floats(n), s.rows, s.cols))
			padded := r.floats(3 * n)
			r.PadColumns(padded, y, 3*s.cols, 1, 1+s.cols, false)
			return []buffer{y, wide, padded}
		}},
		{name: "combining", run: func(r *rig) (results []buffer) {
			for _, op := range []backend.Binary{backend.Add, backend.Sub, backend.Mul, backend.Div} {
				z, repeated := r.floats(n), array.Layout{Shape: []int{s.rows, s.cols}, Strides: []int{0, 1}, Offset: 1}
				r.Combine(op, z, turned(r.floats(n)), backend.View{Data: r.between(s.cols+1, 1, 2), Layout: repeated}, op == backend.Mul)
				results = append(results, z)
			}
			return results
		}},
		{name: "embedding", run: func(r *rig) []buffer {
			const limit = 7
			y, narrow, dTable, tally := r.floats(n), r.floats(n), r.floats(limit*s.cols), r.put(array.Alloc(array.Int32, backend.TallySize))
			ids := r.ints(s.rows, func(int) int { return r.random.IntN(limit) })
			r.Embed(y, dTable, ids, s.cols)
			r.Embed(narrow, r.halves(limit*s.cols), ids, s.cols)
			r.EmbedGrad(dTable, r.floats(n), ids, s.cols)
			r.CountIDs(tally, ids, limit-2, 1)
			return []buffer{y, narrow, dTable, tally}
		}},
	}
}

func (s probeSizes) ofRows() []probe {
	list := []probe{{name: "sums", run: func(r *rig) []buffer {
		x := r.floats(12 * s.rows * s.cols)
		columns, rows, all := r.floats(s.cols), r.floats(s.rows), r.floats(1)
		r.SumRows(columns, x, true)
		r.SumMiddle(rows, x, 12*s.cols, 1, false)
		r.SumRows(all, x, false)
		return []buffer{columns, rows, all}
	}}}
	// The long rows take several warps.
	for variant, size := range [][2]int{{s.rows, s.cols}, {2, 16 * s.cols}} {
		rows, cols, other := size[0], size[1], variant == 1
		n := rows * cols
		list = append(list, probe{name: "normalization", run: func(r *rig) []buffer {
			y, x, dx, dGain, dBias := r.floats(n), r.floats(n), r.floats(n), r.floats(cols), r.floats(cols)
			norm := backend.Norm{Cols: cols, Epsilon: 0.01, RMS: other, Gain: r.floats(cols), Bias: r.floats(cols), Stats: r.floats(backend.NormStats * rows)}
			r.Normalize(norm, y, x)
			r.NormalizeGrad(norm, dx, dGain, dBias, dx, x, other)
			r.Normalize(norm, x, x)
			return []buffer{y, x, dx, dGain, dBias}
		}}, probe{name: "softmax", run: func(r *rig) []buffer {
			y, dx := r.between(n, -5, 5), r.floats(n)
			r.Softmax(y, y, cols, other)
			r.SoftmaxGrad(dx, r.floats(n), y, cols, other, !other)
			return []buffer{y, dx}
		}}, probe{name: "cross-entropy", run: func(r *rig) []buffer {
			logits, t := r.between(n, -5, 5), backend.Targets{Ignore: -1, Smoothing: 0.1 * float64(variant), Mean: r.floats(1)}
			t.IDs, t.Count = r.ints(rows, func(i int) int { return (i+1)*5%(cols+1) - 1 }), r.ints(1, func(int) int { return 3 })
			t.Sum = r.put(array.Wrap([]float64{2}))
			r.CrossEntropy(buffer{}, logits, cols, t, other)
			r.CrossEntropy(logits, logits, cols, t, true)
			return []buffer{logits, t.Sum, t.Mean}
		}})
	}
	return list
}

func (s probeSizes) updates() []probe {
	return []probe{{name: "the optimizers", run: func(r *rig) (results []buffer) {
		var adamW []backend.Update[backend.AdamW]
		var sgd []backend.Update[backend.SGD]
		var gradients []buffer
		for i, n := range []int{s.cols, 0, backend.Piece + s.rows} {
			w, g, m, v := r.floats(n), r.floats(n), r.floats(n), r.between(n, 0.1, 1)
			settings := backend.AdamW{Rate: 0.1, Beta1: 0.9, Beta2: 0.8, Epsilon: 0.01, Decay: 0.2, GradScale: 0.5, Step: i + 1}
			adamW = append(adamW, backend.Update[backend.AdamW]{Settings: settings, Weights: w, Gradient: g, State: []buffer{m, v}})
			momentum := backend.SGD{Rate: 0.1, Momentum: 0.7, Decay: 0.2, GradScale: 2, Nesterov: i == 0}
			sgd = append(sgd, backend.Update[backend.SGD]{Settings: momentum, Weights: w, Gradient: g, State: []buffer{m}})
			results, gradients = append(results, w, m, v), append(gradients, g)
		}
		r.AdamW(adamW)
		r.SGD(sgd)
		return append(results, array.Wrap(r.SumSquares(gradients)))
	}}}
}

func (s probeSizes) products() (list []probe) {
	for _, rounds := range []bool{false, true} {
		// cuBLAS has other kernels for aligned rows.
		for _, cols := range []int{s.cols, roundUp(s.cols, alignedValues)} {
			list = append(list, probe{fmt.Sprintf("a product of %d columns", cols), rounds, func(r *rig) []buffer {
				x, w := backend.RowMajor(r.floats(s.rows*s.depth), s.rows, s.depth), backend.RowMajor(r.floats(cols*s.depth), cols, s.depth)
				y, narrow := backend.RowMajor(r.floats(s.rows*cols), s.rows, cols), backend.RowMajor(r.halves(cols*s.depth), cols, s.depth)
				r.Multiply(y, x, w.T(), r.floats(cols), false)
				r.Multiply(w, y.T(), x, buffer{}, true)
				r.Multiply(x, y, narrow, buffer{}, false)
				r.Multiply(y, x, w.T(), r.floats(cols), true) // Both have changed since they were last rounded.
				return []buffer{x.Data, w.Data, y.Data}
			}})
		}
	}
	return append(list, probe{name: "a batch of products", run: func(r *rig) []buffer {
		c, shared := r.floats(3*s.rows*s.cols), array.Layout{Shape: []int{3, s.depth, s.cols}, Strides: []int{0, s.cols, 1}}
		turned := array.Layout{Shape: []int{3, s.rows, s.depth}, Strides: []int{s.rows * s.depth, 1, s.rows}}
		r.MultiplyBatch(c, backend.View{Data: r.floats(turned.Size()), Layout: turned}, backend.View{Data: r.floats(s.depth * s.cols), Layout: shared}, true)
		empty := backend.RowMajor(r.floats(s.cols), 1, s.cols)
		r.Multiply(empty, backend.RowMajor(r.floats(0), 1, 0), backend.RowMajor(r.floats(0), 0, s.cols), r.floats(s.cols), false)
		return []buffer{c, empty.Data}
	}})
}

func (s probeSizes) attentions() []probe {
	sizes := backend.Attention{Batch: 1, Heads: 2, Group: 2, Queries: s.rows, Keys: s.rows, Depth: s.depth, ValueDepth: s.depth, Scale: 0.4}
	dropping, deep, deepest, cached := sizes, sizes, sizes, sizes
	dropping.Batch, dropping.Causal, dropping.Dropout = 2, true, backend.Dropout{Rate: 0.25, Key: 7, FirstRow: 3}
	deep.Depth, deep.ValueDepth, deep.Group, deep.Keys = 64, 40, 1, s.cols
	deepest.Depth, deepest.Heads, deepest.Group, deepest.Causal, deepest.Keys = flashDepth, 1, 1, true, s.rows+s.cols
	cached.Causal, cached.Keys = true, s.cols
	return []probe{
		attentionProbe(dropping, false, s.rows/3, false), attentionProbe(cached, false, 0, true),
		attentionProbe(dropping, true, s.rows/3, false), attentionProbe(deep, true, 0, false), attentionProbe(deepest, true, 0, false),
	}
}

// attentionProbe cuts rows into segments of that length, unless it is 0.
func attentionProbe(sizes backend.Attention, rounds bool, segment int, masked bool) probe {
	return probe{fmt.Sprintf("attention of depth %d", sizes.Depth), rounds, func(r *rig) []buffer {
		a, shared := sizes, sizes.Heads/max(sizes.Group, 1)
		heads := func(count, rows, cols int) backend.Heads {
			return backend.Heads{Data: r.floats(a.Batch * rows * count * cols), BatchStride: rows * count * cols, HeadStride: cols, RowStride: count * cols}
		}
		a.Q, a.K, a.V = heads(a.Heads, a.Queries, a.Depth), heads(shared, a.Keys, a.Depth), heads(shared, a.Keys, a.ValueDepth)
		dQ, dK, dV := heads(a.Heads, a.Queries, a.Depth), heads(shared, a.Keys, a.Depth), heads(shared, a.Keys, a.ValueDepth)
		a.Out, a.Stats = heads(a.Heads, a.Queries, a.ValueDepth), r.floats(backend.SoftmaxStats*a.Batch*a.Heads*a.Queries)
		if segment > 0 {
			a.Segments = r.ints(a.Batch*a.Keys, func(i int) int { return i / segment })
		}
		if masked {
			a.Mask = heads(a.Heads, a.Queries, a.Keys)
		}
		r.Attend(a)
		r.AttendGrad(a, heads(a.Heads, a.Queries, a.ValueDepth), dQ, dK, dV)
		return []buffer{a.Out.Data, dQ.Data, dK.Data, dV.Data}
	}}
}
