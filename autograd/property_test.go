package autograd_test

import (
	"context"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// draws makes the random parts of a case, and collects its inputs.
type draws struct {
	t      *rapid.T
	inputs []*Tensor
}

func (d *draws) between(low, high int) int { return rapid.IntRange(low, high).Draw(d.t, "number") }
func (d *draws) coin() bool                { return rapid.Bool().Draw(d.t, "coin") }
func (d *draws) size() int                 { return rapid.SampledFrom([]int{2, 3, 1, 2, 3, 1, 0}).Draw(d.t, "size") }

// shape has at least that many axes.
func (d *draws) shape(least int) []int {
	shape := make([]int, d.between(least, 3))
	for i := range shape {
		shape[i] = d.size()
	}
	return shape
}

// shapeAndAxis gives an axis with at least that many positions.
func (d *draws) shapeAndAxis(least int) ([]int, int) {
	shape := d.shape(1)
	axis := d.between(0, len(shape)-1)
	shape[axis] = max(shape[axis], least)
	return shape, axis
}

// narrower returns a shape that broadcasts to the given one.
func (d *draws) narrower(shape ...int) []int {
	shape = slices.Clone(shape[d.between(0, len(shape)):])
	for i := range shape {
		if d.coin() {
			shape[i] = 1
		}
	}
	return shape
}

func (d *draws) floats(shapes ...[]int) {
	for _, shape := range shapes {
		d.inputs = append(d.inputs, normal(uint64(100*d.between(0, 1<<20)+len(d.inputs)), shape...))
	}
}

func (d *draws) ints(count int, shape []int) {
	d.inputs = append(d.inputs, tabulate(shape, func(int) int32 { return int32(d.between(0, count-1)) }))
}

func with(shape []int, more ...int) []int { return slices.Concat(shape, more) }

func resized(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// positive keeps a function away from its pole.
func positive(x *Var) *Var { return x.Mul(x).Add(x.Constant(0.5)) }

type generator func(d *draws) function

func onAnyShape(names ...string) generator {
	return func(d *draws) function {
		d.floats(d.shape(0))
		return operations[rapid.SampledFrom(names).Draw(d.t, "operation")]
	}
}

func attentionOptions(d *draws, scores ...int) func(x vars) autograd.AttentionOptions {
	options, mask := autograd.AttentionOptions{Causal: d.coin(), Dropout: float64(d.between(0, 1)) / 4}, len(d.inputs)
	switch d.between(0, 2) {
	case 1:
		d.ints(2, d.narrower(scores...))
	case 2:
		d.floats(d.narrower(scores...))
	}
	return func(x vars) autograd.AttentionOptions {
		options.Mask = x.optional(mask)
		return options
	}
}

// generators draw the inputs of a function, and return it.
var generators = map[string]generator{
	"activations": onAnyShape("ReLU", "GELU", "GELUErf", "SiLU", "Sigmoid", "Tanh", "Softplus"),
	"pointwise":   onAnyShape("Exp", "Abs", "Sin", "Cos", "Square", "Cube", "Clamp", "Neg", "Scale", "Constant"),
	"positive": func(d *draws) function {
		return arranged(onAnyShape("Log", "Sqrt", "Rsqrt", "Pow-2", "Pow1.5", "Pow0.3", "OneValueTwice")(d), positive)
	},
	"dropout": func(d *draws) function {
		d.floats(d.shape(0))
		return func(x vars) *Var { return x[0].Dropout(0.25) }
	},
	"noise": func(d *draws) function {
		shape := d.shape(0)
		d.floats(shape, shape)
		return func(x vars) *Var { return x[1].Recompute(func(*Var) *Var { return sample(x) }) }
	},
	"normalize": func(d *draws) function {
		shape, axis := d.shapeAndAxis(0)
		d.floats(shape)
		return func(x vars) *Var { return x[0].Normalize(axis, 0.7) }
	},
	"strided slices": func(d *draws) function {
		shape, axis := d.shapeAndAxis(d.between(0, 7))
		d.floats(shape)
		end := d.between(0, shape[axis])
		start, step := d.between(0, end), rapid.SampledFrom([]int{2, 3, 1, math.MaxInt}).Draw(d.t, "step")
		return func(x vars) *Var { return x[0].SliceStep(axis, start, end, step) }
	},
	"arithmetic": func(d *draws) function {
		shape := with(d.shape(0), rapid.SampledFrom([]int{1, 2, 8}).Draw(d.t, "run"))
		shape = shape[max(len(shape)-3, 0):]
		d.floats(d.narrower(shape...), d.narrower(shape...))
		name := rapid.SampledFrom([]string{"Add", "Sub", "Mul", "Div", "Maximum", "Minimum"}).Draw(d.t, "operation")
		return func(x vars) *Var { return operations[name](vars{x[0], positive(x[1])}) }
	},
	"where": func(d *draws) function {
		shape := d.shape(0)
		d.floats(d.narrower(shape...), d.narrower(shape...))
		d.ints(2, d.narrower(shape...))
		return func(x vars) *Var { return x[0].Where(x[2], x[1]) }
	},
	"reductions": func(d *draws) function {
		shape := d.shape(0)
		axes := rapid.Permutation([]int{0, 1, 2}[:len(shape)]).Draw(d.t, "axes")[:d.between(0, len(shape))]
		reductions := []func(*Var, ...int) *Var{(*Var).Sum, (*Var).Mean, (*Var).Max, (*Var).Min, (*Var).LogSumExp, (*Var).PopulationVariance}
		d.floats(shape)
		if array.Size(shape) == 0 {
			reductions = reductions[:1]
		}
		reduce := reductions[d.between(0, len(reductions)-1)]
		return func(x vars) *Var { return reduce(x[0], axes...) }
	},
	"along an axis": func(d *draws) function {
		shape, axis := d.shapeAndAxis(0)
		d.floats(shape)
		k := d.between(0, shape[axis])
		top := func(x *Var, axis int) *Var { values, _ := x.TopK(axis, k); return values }
		f := []func(*Var, int) *Var{(*Var).Softmax, (*Var).LogSoftmax, (*Var).CumSum, top}[d.between(0, 3)]
		return func(x vars) *Var { return f(x[0], axis) }
	},
	"views": func(d *draws) function {
		shape, axis := d.shapeAndAxis(0)
		d.floats(d.narrower(shape...))
		end := d.between(0, shape[axis])
		start, order := d.between(0, end), rapid.Permutation([]int{0, 1, 2}[:len(shape)]).Draw(d.t, "order")
		return func(x vars) *Var { return x[0].Expand(shape...).Slice(axis, start, end).Permute(order...).Reshape(-1) }
	},
	"joins": func(d *draws) function {
		shape, axis := d.shapeAndAxis(0)
		other, before := d.size(), d.size()
		d.floats(shape, resized(shape, axis, other))
		return func(x vars) *Var {
			parts := autograd.Concat(axis, x[0], x[1], x[0]).Split(axis, other, shape[axis], shape[axis])
			return autograd.Stack(axis, parts[2], parts[1]).Pad(axis, before, 1, 3)
		}
	},
	"gather and scatter": func(d *draws) function {
		shape, axis := d.shapeAndAxis(1)
		picks := resized(shape, axis, d.size())
		d.floats(shape, picks)
		d.ints(shape[axis], picks)
		return func(x vars) *Var { return x[0].ScatterAdd(axis, x[2], x[0].Gather(axis, x[2]).Mul(x[1])) }
	},
	"embedding": func(d *draws) function {
		count := d.between(1, 4)
		d.ints(count, d.shape(0))
		d.floats([]int{count, d.size()})
		return operations["Embedding"]
	},
	"products": func(d *draws) function {
		batch, m, k, n := []int{d.size(), d.size()}, d.size(), d.size(), d.size()
		shapes := [][]int{with(d.narrower(batch...), m, k), with(d.narrower(batch...), k, n)}
		if vector := d.between(0, 5); vector < 2 {
			shapes[vector] = []int{k}
		}
		d.floats(shapes...)
		return operations["MatMul"]
	},
	"linear": func(d *draws) function {
		shape, out := d.shape(1), d.size()
		d.floats([][]int{shape, {out, shape[len(shape)-1]}, {out}}[:d.between(2, 3)]...)
		return operations["Linear"]
	},
	"norms": func(d *draws) function {
		shape, rms := d.shape(1), d.coin()
		d.floats([][]int{shape, shape[len(shape)-1:], shape[len(shape)-1:]}[:d.between(1, 3)]...)
		return func(x vars) *Var {
			if rms {
				return x[0].RMSNorm(x.optional(1), 0.1)
			}
			return x[0].LayerNorm(x.optional(1), x.optional(2), 0.1)
		}
	},
	"attention": func(d *draws) function {
		batch, heads, queries, keys, size := d.between(1, 2), d.between(1, 2), d.size(), d.size(), d.size()
		shared := d.between(1, heads) // All heads may share their keys.
		d.floats([]int{batch, heads, queries, size}, []int{batch, shared, keys, size}, []int{batch, heads, keys, d.size()})
		options := attentionOptions(d, batch, heads, queries, keys)
		return func(x vars) *Var { return x[0].Attention(x[1].Expand(batch, heads, keys, size), x[2], options(x)) }
	},
	"grouped attention": func(d *draws) function {
		batch, groups, queries, keys, size := d.between(0, 2), d.between(1, 2), d.size(), d.size(), d.size()
		heads := groups * d.between(1, 3)
		d.floats([]int{batch, queries, heads, size}, []int{batch, keys, groups, size}, []int{batch, keys, groups, size})
		options := attentionOptions(d, batch, heads, queries, keys)
		return func(x vars) *Var { return x[0].GroupedAttention(x[1], x[2], options(x)) }
	},
	"rotary": func(d *draws) function {
		shape := []int{d.size(), d.size(), d.size(), 2 * d.size()}
		d.floats(shape)
		d.ints(50, shape[d.between(0, 1):2])
		return func(x vars) *Var { return rotate(x[0], x[1]).Add(x[0]) }
	},
	"lora": func(d *draws) function {
		in, out, rank := d.size(), d.size(), d.size()
		d.floats(with(d.shape(0), in), []int{out, in}, []int{rank, in}, []int{out, rank}, []int{out})
		return operations["LinearLoRA"]
	},
	"gate": func(d *draws) function {
		shape := d.shape(0)
		d.floats(shape, shape)
		return func(x vars) *Var { return x[0].SwiGLU(x[1]).Mul(x[1]) }
	},
	"self-attention": func(d *draws) function {
		batch, heads, length := d.between(0, 2), d.between(1, 2), d.size()
		d.floats([]int{batch, length, 3 * heads * d.between(0, 2)})
		options := attentionOptions(d, batch, heads, length, length)
		return func(x vars) *Var { return x[0].SelfAttention(heads, options(x)) }
	},
	"cross-entropy": func(d *draws) function {
		rows, width, classes, fused := d.shape(0), d.size(), d.between(1, 4), d.coin()
		rows = rows[:min(len(rows), 2)]
		d.floats(with(rows, width), []int{classes, width})
		d.ints(classes, rows)
		options := []autograd.CrossEntropyOption{autograd.IgnoreIndex(1), autograd.LabelSmoothing(0.2)}[:d.between(0, 2)]
		return func(x vars) *Var {
			if fused {
				return x[0].LinearCrossEntropy(x[1], x[2], options...)
			}
			return x[0].Linear(x[1], nil).CrossEntropy(x[2], options...)
		}
	},
	"weighted and soft cross-entropy": func(d *draws) function {
		rows, width, classes, fused := d.shape(0), d.size(), d.between(1, 4), d.coin()
		rows = rows[:min(len(rows), 2)]
		d.floats(with(rows, width), []int{classes, width})
		options := []autograd.CrossEntropyOption{autograd.LabelSmoothing(float64(d.between(0, 2)) / 2)}
		if d.coin() {
			d.floats(with(rows, classes))
		} else {
			d.ints(classes, rows)
			options = append(options, autograd.IgnoreIndex(1))
		}
		options = append(options, []autograd.CrossEntropyOption{{}, autograd.PerExample(), autograd.MeanOver(3)}[d.between(0, 2)])
		weights, weighted := tabulate([]int{classes}, weight), d.coin()
		return func(x vars) *Var {
			options := slices.Clone(options)
			if weighted {
				options = append(options, autograd.ClassWeights(x[0].Tape().Input(weights.Convert(x[0].DType()))))
			}
			if fused {
				return x[0].LinearCrossEntropy(x[1], x[2], options...)
			}
			return x[0].Linear(x[1], nil).CrossEntropy(x[2], options...)
		}
	},
	"other losses": func(d *draws) function {
		shape, _ := d.shapeAndAxis(1)
		shape = slices.DeleteFunc(shape, func(size int) bool { return size == 0 })
		d.floats(shape, shape)
		return func(x vars) *Var {
			return x[0].MeanSquaredError(x[1]).Mul(x[0].BinaryCrossEntropyWithLogits(x[1].Sigmoid()))
		}
	},
}

func TestGradientsMatchFiniteDifferences(t *testing.T) { matchDifferences(t, generators) }

func matchDifferences(t *testing.T, generators map[string]generator) {
	for _, name := range slices.Sorted(maps.Keys(generators)) {
		t.Run(name, func(t *testing.T) {
			proptest.Check(t, func(t *rapid.T) {
				d := &draws{t: t}
				f := generators[name](d)
				if d.coin() {
					f = twice(f)
				}
				f = arranged(f, arrangements[d.between(0, len(arrangements)-1)].arrange)
				doubles := floatsAs(tensor.Float64, d.inputs)
				params := paramsOf(doubles...)
				floats := slices.DeleteFunc(slices.Clone(params), func(p *autograd.Param) bool { return !p.Trainable() })
				must(t, autograd.CheckGradients(context.Background(), func(tape *autograd.Tape) *Var { return f(use(tape, params)) }, floats...))

				// The vector kernels must agree with what the differences have confirmed.
				single := plainRig(t).differentiate(f, d.inputs...)
				single.wantClose(t, "float32", plainRig(t).differentiate(f, doubles...), 1e-4)
				for _, part := range append(single.grads, single.out) {
					if part != nil && slices.ContainsFunc(tensor.Values[float64](part), math.IsNaN) {
						t.Fatalf("an element was left unwritten: %v", part)
					}
				}
			})
		})
	}
}
