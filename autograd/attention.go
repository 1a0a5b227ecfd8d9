package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/backend"
	"github.com/gradus-ml/gradus/internal/core/array"

	"github.com/gradus-ml/gradus/internal/core/tape"
)

// AttentionOptions configures [Var.Attention], [Var.SelfAttention] and [Var.GroupedAttention].
type AttentionOptions struct {
	// Causal hides from each query the keys after its own position. With more
	// keys than queries, the queries are the last positions.
	Causal bool
	// Mask, if set, is added to the scores: 0 shows a key and -Inf hides it. An
	// int32 mask shows the keys where it is not 0. It broadcasts to [batch, heads,
	// queries, keys]. A query that sees no key gives zeros. A float mask gets a gradient,
	// so it may be a learned bias; attention then trains on the CPU, whatever the device.
	Mask *Var
	// Segments, if set, is int32 [batch, positions], for rows that hold several sequences: each run of equal
	// numbers attends to itself alone. It costs less than a Mask that does the same.
	Segments *Var
	// Scale multiplies the scores; 0 means 1/√(head size).
	Scale float64
	// Dropout is the rate at which attention weights are dropped in training.
	Dropout float64
	// Cache, if set, takes this call's keys and values, and the queries attend
	// to all that it then holds. It is for [Tape.Predict] alone. A pass
	// that fails takes back what it added.
	Cache *KeyValueCache
}

// Attention is scaled dot-product attention of the queries x [batch, heads,
// queries, size] over keys [batch, heads, keys, size] and values [batch, heads,
// keys, valueSize]. It returns [batch, heads, queries, valueSize], and never
// stores the matrix of weights.
func (x *Var) Attention(keys, values *Var, options AttentionOptions) *Var {
	return run("Attention", func(c *tape.Call) { attention(c, options) }, x, keys, values, x.additive(options.Mask), options.Segments)
}

func attention(c *tape.Call, options AttentionOptions) {
	q, k, v := c.Shape(0), c.Shape(1), c.Shape(2)
	if len(q) != 4 || len(k) != 4 || len(v) != 4 {
		c.Fail("queries, keys and values must have the axes [batch, heads, positions, size]")
	}
	c.WantShape(1, "the keys", q[0], q[1], k[2], q[3])
	c.WantShape(2, "the values", q[0], q[1], k[2], v[3])
	outShape := []int{q[0], q[1], q[2], v[3]}
	sizes := backend.Attention{Batch: q[0], Heads: q[1], Queries: q[2], Keys: k[2], Depth: q[3], ValueDepth: v[3]}
	attend(c, options, sizes, attentionLayout{
		outShape: outShape,
		out:      func(data array.Buffer) backend.Heads { return contiguousHeads(data, outShape) },
		inputs: func(c *tape.Call) (q, k, v backend.Heads) {
			return inputHeads(c, 0), inputHeads(c, 1), inputHeads(c, 2)
		},
		gradients: func(c *tape.Call) (dq, dk, dv backend.Heads) {
			return gradientHeads(c, 0), gradientHeads(c, 1), gradientHeads(c, 2)
		},
	})
}

// SelfAttention is multi-head [Var.Attention] on the output of one projection:
// x is [batch, positions, 3·width], holding queries, then keys, then values, each
// head after head. It returns [batch, positions, width], and copies nothing.
func (x *Var) SelfAttention(heads int, options AttentionOptions) *Var {
	return run("SelfAttention", func(c *tape.Call) { selfAttention(c, heads, options) }, x, x.additive(options.Mask), options.Segments)
}

func selfAttention(c *tape.Call, heads int, options AttentionOptions) {
	shape := c.Shape(0)
	if len(shape) != 3 || heads < 1 || shape[2]%(3*heads) != 0 {
		c.Fail("the input must be [batch, positions, 3·width], with a width that %d heads divide", heads)
	}
	batch, length, width := shape[0], shape[1], shape[2]/3
	size := width / heads
	interleaved := func(data array.Buffer, offset, rowSize int) backend.Heads {
		return backend.Heads{Data: data.From(offset), BatchStride: length * rowSize, HeadStride: size, RowStride: rowSize}
	}
	split := func(data array.Buffer) (q, k, v backend.Heads) {
		return interleaved(data, 0, 3*width), interleaved(data, width, 3*width), interleaved(data, 2*width, 3*width)
	}
	sizes := backend.Attention{Batch: batch, Heads: heads, Queries: length, Keys: length, Depth: size, ValueDepth: size}
	attend(c, options, sizes, attentionLayout{
		outShape:  []int{batch, length, width},
		out:       func(data array.Buffer) backend.Heads { return interleaved(data, 0, width) },
		inputs:    func(c *tape.Call) (q, k, v backend.Heads) { return split(c.In(0)) },
		gradients: func(c *tape.Call) (dq, dk, dv backend.Heads) { return split(gradientRoom(c, 0)) },
	})
}

// GroupedAttention is [Var.Attention] with the positions before the heads, as projections give them, and with
// fewer heads of keys and values: x is [batch, queries, heads, size], and the others are [batch, keys, groups, size],
// where groups divides heads. Neighbouring heads share a group. It returns x's shape, and copies nothing.
func (x *Var) GroupedAttention(keys, values *Var, options AttentionOptions) *Var {
	return run("GroupedAttention", func(c *tape.Call) { groupedAttention(c, options) }, x, keys, values, x.additive(options.Mask), options.Segments)
}

func groupedAttention(c *tape.Call, options AttentionOptions) {
	q, k := c.Shape(0), c.Shape(1)
	if len(q) != 4 || len(k) != 4 || len(c.Shape(2)) != 4 {
		c.Fail("queries, keys and values must have the axes [batch, positions, heads, size]")
	}
	if k[2] < 1 || q[2] < 1 || q[2]%k[2] != 0 {
		c.Fail("the keys' %d heads must divide the queries' %d", k[2], q[2])
	}
	c.WantShape(1, "the keys", q[0], k[1], k[2], q[3])
	c.WantShape(2, "the values", k...)
	heads := func(data array.Buffer, shape []int) backend.Heads {
		return backend.Heads{Data: data, BatchStride: shape[1] * shape[2] * shape[3], HeadStride: shape[3], RowStride: shape[2] * shape[3]}
	}
	sizes := backend.Attention{Batch: q[0], Heads: q[2], Queries: q[1], Keys: k[1], Depth: q[3], ValueDepth: q[3], Group: q[2] / k[2]}
	attend(c, options, sizes, attentionLayout{
		outShape: q,
		out:      func(data array.Buffer) backend.Heads { return heads(data, q) },
		inputs: func(c *tape.Call) (_, _, _ backend.Heads) {
			return heads(c.In(0), q), heads(c.In(1), k), heads(c.In(2), k)
		},
		gradients: func(c *tape.Call) (_, _, _ backend.Heads) {
			return heads(gradientRoom(c, 0), q), heads(gradientRoom(c, 1), k), heads(gradientRoom(c, 2), k)
		},
	})
}

// attentionLayout says where an attention operation has its heads.
type attentionLayout struct {
	outShape          []int
	out               func(array.Buffer) backend.Heads
	inputs, gradients func(*tape.Call) (q, k, v backend.Heads)
}

// attend runs attention of those sizes. The call's last two inputs are the mask and the segments.
func attend(c *tape.Call, options AttentionOptions, sizes backend.Attention, layout attentionLayout) {
	if math.IsNaN(options.Scale) || math.IsInf(options.Scale, 0) {
		c.Fail("the scale is %v, and must be finite", options.Scale)
	}
	if options.Scale == 0 {
		options.Scale = 1 / math.Sqrt(float64(max(sizes.Depth, 1)))
	}
	sizes.Scale, sizes.Causal, sizes.Dropout = options.Scale, options.Causal, c.Dropout(options.Dropout)
	mask, segments := c.Inputs()-2, c.Inputs()-1
	if c.Has(segments) && (options.Cache != nil || sizes.Queries != sizes.Keys) {
		c.Fail("segments need as many queries as keys, and no cache")
	}
	c.WantShape(segments, "the segments", sizes.Batch, sizes.Keys)
	if c.NeedsGrad(mask) {
		c.MoveToCPU()
	}

	a := sizes
	a.Q, a.K, a.V = layout.inputs(c)
	a.Segments = c.Ints(segments)
	if options.Cache != nil {
		options.Cache.enter(c)
		defer options.Cache.busy.Store(false)
		extendCache(c, options.Cache, &a)
	}
	a.Mask, a.Out = maskHeads(c, mask, a), layout.out(c.Out(layout.outShape...))
	if c.Recording() {
		a.Stats = c.Save(backend.SoftmaxStats * a.Batch * a.Heads * a.Queries)
	}
	c.Math().Attend(a)
	if options.Cache != nil {
		c.Grow(&options.Cache.length, a.Keys)
	}
	pairs := float64(a.Batch*a.Heads) * float64(a.Queries) * float64(a.Keys)
	if a.Causal {
		pairs *= 1 - float64(min(a.Queries, a.Keys))/float64(2*max(a.Keys, 1))
	}
	c.AddFlops(2 * pairs * float64(a.Depth+a.ValueDepth))

	for i := range c.Inputs() {
		c.Keep(i)
	}
	c.KeepOutput(0)
	c.OnBackward(func(c *tape.Call) {
		a := sizes
		a.Q, a.K, a.V = layout.inputs(c)
		a.Segments = c.Ints(segments)
		a.Mask, a.Out, a.Stats = maskHeads(c, mask, a), layout.out(c.Output(0)), c.Saved(0)
		dq, dk, dv := layout.gradients(c)
		if dOut := layout.out(c.OutGrad(0)); c.NeedsGrad(mask) {
			attendGradWithMask(c, mask, a, dOut, dq, dk, dv)
		} else {
			c.Math().AttendGrad(a, dOut, dq, dk, dv)
		}
		c.AddFlops(2 * pairs * float64(3*a.Depth+2*a.ValueDepth))
	})
}

func contiguousHeads(data array.Buffer, shape []int) backend.Heads {
	return backend.Heads{Data: data, BatchStride: shape[1] * shape[2] * shape[3], HeadStride: shape[2] * shape[3], RowStride: shape[3]}
}

// inputHeads reads a view in place, unless its last axis has gaps.
func inputHeads(c *tape.Call, i int) backend.Heads {
	v := c.Strided(i)
	if v.Strides[3] != 1 || v.Strides[2] < v.Shape[3] {
		return contiguousHeads(c.In(i), v.Shape)
	}
	return headsOf(v)
}

func headsOf(v backend.View) backend.Heads {
	return backend.Heads{Data: v.Rest(), BatchStride: v.Strides[0], HeadStride: v.Strides[1], RowStride: v.Strides[2]}
}

func gradientHeads(c *tape.Call, i int) backend.Heads {
	return contiguousHeads(gradientRoom(c, i), c.Shape(i))
}
