package autograd

import (
	"math"

	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/internal/tape"
)

// AttentionOptions configures [Var.Attention] and [Var.SelfAttention].
type AttentionOptions struct {
	// Causal hides from each query the keys after its own position. With more
	// keys than queries, the queries are the last positions.
	Causal bool
	// Mask, if set, is added to the scores: 0 shows a key and -Inf hides it. An
	// int32 mask shows the keys where it is not 0. It broadcasts to [batch, heads,
	// queries, keys], and gets no gradient. A query that sees no key gives zeros.
	Mask *Var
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
	return apply("Attention", options, attention[float32], attention[float64], x, keys, values, x.additive(options.Mask))
}

func attention[T float](c *tape.Call, options AttentionOptions) {
	q, k, v := c.Shape(0), c.Shape(1), c.Shape(2)
	if len(q) != 4 || len(k) != 4 || len(v) != 4 {
		c.Fail("queries, keys and values must have the axes [batch, heads, positions, size]")
	}
	c.WantShape(1, "the keys", q[0], q[1], k[2], q[3])
	c.WantShape(2, "the values", q[0], q[1], k[2], v[3])
	outShape := []int{q[0], q[1], q[2], v[3]}
	sizes := kernel.Attention[T]{Batch: q[0], Heads: q[1], Queries: q[2], Keys: k[2], Depth: q[3], ValueDepth: v[3]}
	attend(c, options, sizes, attentionLayout[T]{
		outShape: outShape,
		out:      func(data []T) kernel.Heads[T] { return gaplessHeads(data, outShape) },
		inputs: func(c *tape.Call) (q, k, v kernel.Heads[T]) {
			return inputHeads[T](c, 0), inputHeads[T](c, 1), inputHeads[T](c, 2)
		},
		gradients: func(c *tape.Call) (dq, dk, dv kernel.Heads[T]) {
			return gradientHeads[T](c, 0), gradientHeads[T](c, 1), gradientHeads[T](c, 2)
		},
	})
}

// SelfAttention is multi-head [Var.Attention] on the output of one projection:
// x is [batch, positions, 3·width], holding queries, then keys, then values, each
// head after head. It returns [batch, positions, width], and copies nothing.
func (x *Var) SelfAttention(heads int, options AttentionOptions) *Var {
	args := selfAttentionArgs{heads, options}
	return apply("SelfAttention", args, selfAttention[float32], selfAttention[float64], x, x.additive(options.Mask))
}

type selfAttentionArgs struct {
	heads   int
	options AttentionOptions
}

func selfAttention[T float](c *tape.Call, args selfAttentionArgs) {
	shape := c.Shape(0)
	if len(shape) != 3 || args.heads < 1 || shape[2]%(3*args.heads) != 0 {
		c.Fail("the input must be [batch, positions, 3·width], with a width that %d heads divide", args.heads)
	}
	batch, length, width := shape[0], shape[1], shape[2]/3
	size := width / args.heads
	interleaved := func(data []T, offset, rowSize int) kernel.Heads[T] {
		return kernel.Heads[T]{Data: data[min(offset, len(data)):], BatchStride: length * rowSize, HeadStride: size, RowStride: rowSize}
	}
	split := func(data []T) (q, k, v kernel.Heads[T]) {
		return interleaved(data, 0, 3*width), interleaved(data, width, 3*width), interleaved(data, 2*width, 3*width)
	}
	sizes := kernel.Attention[T]{Batch: batch, Heads: args.heads, Queries: length, Keys: length, Depth: size, ValueDepth: size}
	attend(c, args.options, sizes, attentionLayout[T]{
		outShape:  []int{batch, length, width},
		out:       func(data []T) kernel.Heads[T] { return interleaved(data, 0, width) },
		inputs:    func(c *tape.Call) (q, k, v kernel.Heads[T]) { return split(tape.In[T](c, 0)) },
		gradients: func(c *tape.Call) (dq, dk, dv kernel.Heads[T]) { return split(tape.InGradBlank[T](c, 0)) },
	})
}

// attentionLayout says where an attention operation has its heads.
type attentionLayout[T float] struct {
	outShape          []int
	out               func([]T) kernel.Heads[T]
	inputs, gradients func(*tape.Call) (q, k, v kernel.Heads[T])
}

// attend runs attention of those sizes. The call's last input is the mask.
func attend[T float](c *tape.Call, options AttentionOptions, sizes kernel.Attention[T], layout attentionLayout[T]) {
	if math.IsNaN(options.Scale) || math.IsInf(options.Scale, 0) {
		c.Fail("the scale is %v, and must be finite", options.Scale)
	}
	if options.Scale == 0 {
		options.Scale = 1 / math.Sqrt(float64(max(sizes.Depth, 1)))
	}
	sizes.Scale, sizes.Causal, sizes.Dropout = T(options.Scale), options.Causal, c.Dropout(options.Dropout)
	mask := c.Inputs() - 1
	if c.NeedsGrad(mask) {
		c.Fail("the mask gets no gradient: Detach it, or add it to the scores before a Softmax")
	}

	a := sizes
	a.Q, a.K, a.V = layout.inputs(c)
	if options.Cache != nil {
		options.Cache.enter(c)
		defer options.Cache.busy.Store(false)
		extendCache(c, options.Cache, &a)
	}
	a.Mask, a.Out = maskHeads(c, mask, a), layout.out(tape.Out[T](c, layout.outShape...))
	if c.Recording() {
		a.Stats = tape.Save[T](c, kernel.SoftmaxStats*a.Batch*a.Heads*a.Queries)
	}
	kernel.Attend(c.Engine(), a)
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
		a.Mask, a.Out, a.Stats = maskHeads(c, mask, a), layout.out(tape.Output[T](c, 0)), tape.Saved[T](c, 0)
		dq, dk, dv := layout.gradients(c)
		kernel.AttendGrad(c.Engine(), a, layout.out(tape.OutGrad[T](c, 0)), dq, dk, dv)
		c.AddFlops(2 * pairs * float64(3*a.Depth+2*a.ValueDepth))
	})
}

func gaplessHeads[T float](data []T, shape []int) kernel.Heads[T] {
	return kernel.Heads[T]{Data: data, BatchStride: shape[1] * shape[2] * shape[3], HeadStride: shape[2] * shape[3], RowStride: shape[3]}
}

// inputHeads reads a view in place, unless its last axis has gaps.
func inputHeads[T float](c *tape.Call, i int) kernel.Heads[T] {
	data, l := tape.Strided[T](c, i)
	if l.Strides[3] != 1 || l.Strides[2] < l.Shape[3] {
		return gaplessHeads(tape.In[T](c, i), l.Shape)
	}
	return kernel.Heads[T]{Data: data[l.Offset:], BatchStride: l.Strides[0], HeadStride: l.Strides[1], RowStride: l.Strides[2]}
}

func gradientHeads[T float](c *tape.Call, i int) kernel.Heads[T] {
	if !c.NeedsGrad(i) {
		return gaplessHeads(tape.Temp[T](c, c.Layout(i).Size()), c.Shape(i))
	}
	return gaplessHeads(tape.InGradBlank[T](c, i), c.Shape(i))
}
