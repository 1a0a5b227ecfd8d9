package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type attentionCase struct {
	batch, heads, queries, keys, depth, valueDepth int
	causal, masked                                 bool
	dropout                                        float64
}

// interleaved lays heads out as a model does, [batch, row, head, column].
func interleaved[T Float](data []T, heads, rows, cols int) Heads[T] {
	return Heads[T]{data, rows * heads * cols, cols, heads * cols}
}

func rowOf[T Float](x Heads[T], batch, head, row, cols int) []T {
	return x.Data[batch*x.BatchStride+head*x.HeadStride+row*x.RowStride:][:cols]
}

func widenHeads[T Float](x Heads[T]) Heads[float64] {
	return Heads[float64]{widen(x.Data), x.BatchStride, x.HeadStride, x.RowStride}
}

// attentionOutputs are views of one slice, which holds all that the two passes write.
type attentionOutputs[T Float] struct {
	out, dQ, dK, dV Heads[T]
	stats           []T
}

func (c attentionCase) outputSize() int {
	return c.batch * c.heads * ((c.queries+c.keys)*(c.depth+c.valueDepth) + SoftmaxStats*c.queries)
}

func outputsIn[T Float](c attentionCase, data []T) (o attentionOutputs[T]) {
	next := func(rows, cols int) Heads[T] {
		n := c.batch * c.heads * rows * cols
		part := data[:n:n]
		data = data[n:]
		return interleaved(part, c.heads, rows, cols)
	}
	o.out, o.dQ = next(c.queries, c.valueDepth), next(c.queries, c.depth)
	o.dK, o.dV = next(c.keys, c.depth), next(c.keys, c.valueDepth)
	o.stats = data
	return o
}

func randomAttention[T Float](rng *rand.Rand, c attentionCase) (a Attention[T], dOut Heads[T]) {
	heads := func(rows, cols int) Heads[T] {
		return interleaved(randomValues[T](rng, c.batch*c.heads*rows*cols), c.heads, rows, cols)
	}
	a = Attention[T]{
		Batch: c.batch, Heads: c.heads, Queries: c.queries, Keys: c.keys, Depth: c.depth, ValueDepth: c.valueDepth,
		Q: heads(c.queries, c.depth), K: heads(c.keys, c.depth), V: heads(c.keys, c.valueDepth),
		Scale: 0.75, Causal: c.causal, Dropout: Dropout{Rate: c.dropout, Key: rng.Uint64(), FirstRow: 3},
	}
	if c.masked { // one mask for all heads, which hides some keys, and all of them from the second query
		a.Mask = Heads[T]{randomValues[T](rng, c.batch*c.queries*c.keys), c.queries * c.keys, 0, c.keys}
		for i, v := range a.Mask.Data {
			if v < -0.5 || i/c.keys == 1 {
				a.Mask.Data[i] = T(math.Inf(-1))
			}
		}
	}
	return a, heads(c.queries, c.valueDepth)
}

//go:norace
func plainAxpy(y, x []float64, s float64) {
	for i, v := range x {
		y[i] += s * v
	}
}

// plainAttention does both passes a query at a time. kept is dropout's factor for each weight.
func plainAttention[T Float](c attentionCase, a Attention[T], grad Heads[T], kept []float64) []float64 {
	all, scale := make([]float64, c.outputSize()), float64(a.Scale)
	o, q, k, v, dOut := outputsIn(c, all), widenHeads(a.Q), widenHeads(a.K), widenHeads(a.V), widenHeads(grad)
	for n := range c.batch * c.heads * c.queries {
		b, h, i := n/c.queries/c.heads, n/c.queries%c.heads, n%c.queries
		query, dRow := rowOf(q, b, h, i, c.depth), rowOf(dOut, b, h, i, c.valueDepth)
		var scores []float64
		for j := 0; j < c.keys && (!c.causal || j <= i+c.keys-c.queries); j++ {
			scores = append(scores, scale*plainDot(query, rowOf(k, b, h, j, c.depth)))
			if c.masked {
				scores[j] += float64(rowOf(a.Mask, b, h, i, c.keys)[j])
			}
		}
		p, _ := plainSoftmax(scores)
		if len(p) > 0 && slices.Max(p) > 0 {
			o.stats[SoftmaxStats*n], o.stats[SoftmaxStats*n+1] = slices.Max(scores), slices.Max(p)
		}
		dP := make([]float64, len(p))
		for j := range p {
			value, factor := rowOf(v, b, h, j, c.valueDepth), kept[n*c.keys+j]
			plainAxpy(rowOf(o.out, b, h, i, c.valueDepth), value, p[j]*factor)
			plainAxpy(rowOf(o.dV, b, h, j, c.valueDepth), dRow, p[j]*factor)
			dP[j] = plainDot(dRow, value) * factor
		}
		mean := plainDot(p, dP)
		for j := range p {
			dScore := scale * p[j] * (dP[j] - mean)
			plainAxpy(rowOf(o.dQ, b, h, i, c.depth), rowOf(k, b, h, j, c.depth), dScore)
			plainAxpy(rowOf(o.dK, b, h, j, c.depth), query, dScore)
		}
	}
	return all
}

func checkAttention[T Float](t failer, r rig, rng *rand.Rand, c attentionCase) {
	t.Helper()
	a, dOut := randomAttention[T](rng, c)
	kept := slices.Repeat([]float64{1}, c.batch*c.heads*c.queries*c.keys)
	if c.dropout > 0 {
		Drop(r[0], a.Dropout, kept, kept, c.heads*c.queries*c.keys, false)
	}
	got := agreed(t, r, nans[T](c.outputSize()), func(e *Engine, all []T) {
		o := outputsIn(c, all)
		a.Out, a.Stats = o.out, o.stats
		Attend(e, a)
		AttendGrad(e, a, dOut, o.dQ, o.dK, o.dV)
	})
	near(t, fmt.Sprintf("%+v: outputs", c), got, plainAttention(c, a, dOut, kept), 2)

	a.Out.Data, a.Stats = nans[T](len(a.Out.Data)), nil
	Attend(r[0], a)
	near(t, "inference", a.Out.Data, widen(outputsIn(c, got).out.Data), 0)
}

func TestAttention(t *testing.T) { everySetHas(t, attends[float32], attends[float64]) }

func attends[T Float](t *rapid.T, r rig) {
	c := attentionCase{
		batch: drawSize(t, "batch", 0, 1, 2) + rapid.IntRange(0, 1).Draw(t, "more"), heads: drawSize(t, "heads", 1, 2),
		queries: drawSize(t, "queries", 0, 30), keys: drawSize(t, "keys", 0, 30, 49),
		depth: drawSize(t, "depth", 0, 9, 17, 32), valueDepth: drawSize(t, "valueDepth", 0, 9, 19),
		causal: rapid.Bool().Draw(t, "causal"), masked: rapid.Bool().Draw(t, "masked"),
		dropout: rapid.SampledFrom([]float64{0, 0.25}).Draw(t, "dropout"),
	}
	checkAttention[T](t, r, drawSource(t), c)
}

func TestAttentionAcrossBlocks(t *testing.T) {
	everySet(t, attendsAcrossBlocks[float32], attendsAcrossBlocks[float64])
}

// With one or two heads, seven threads split each head and one thread doesn't.
func attendsAcrossBlocks[T Float](t *testing.T, r rig) {
	cases := []attentionCase{
		{1, 1, 230, 230, 5, 3, true, true, 0.25},
		{1, 1, 101, 401, 4, 5, true, false, 0},
		{1, 1, 310, 200, 3, 3, true, false, 0},
		{1, 3, 1, 700, 17, 9, true, false, 0},
		{1, 2, 100, 200, 5, 5, false, true, 0.25},
		{2, 2, 64, 64, 32, 32, true, false, 0},
		{1, 1, 400, 400, 17, 18, true, false, 0},
	}
	if testing.Short() {
		cases = cases[:4]
	}
	for _, c := range cases {
		checkAttention[T](t, r, rand.New(rand.NewPCG(1, 2)), c)
	}
}
