package main

import "github.com/gradus-ml/gradus/internal/backend/cpu/asmgen/vec"

// chains is how many sums run side by side, to hide the latency of an addition.
const chains = 4

// total lets add fold each span of n elements into a running sum, and returns the whole sum in every lane.
func total(k *vec.Kernel, n vec.Int, add func(at vec.Span, sum vec.Vec)) vec.Vec {
	sums := k.Zeros(chains)
	k.EachUnrolled(n, chains, func(at vec.Span) { add(at, sums[at.Slot]) })
	return pairwise(sums, vec.Vec.Add).SumLanes()
}

func pairwise(list []vec.Vec, combine func(x, y vec.Vec) vec.Vec) vec.Vec {
	if len(list) == 1 {
		return list[0]
	}
	return combine(pairwise(list[:len(list)/2], combine), pairwise(list[len(list)/2:], combine))
}

// greatest returns, in every lane, the greatest of the values that value gives for n elements.
func greatest(k *vec.Kernel, n vec.Int, value func(at vec.Span) vec.Vec) vec.Vec {
	best := []vec.Vec{k.Const(-infinity()), k.Const(-infinity())}
	k.EachUnrolled(n, len(best), func(at vec.Span) {
		best[at.Slot].Set(best[at.Slot].Max(at.Pad(value(at), -infinity())))
	})
	return pairwise(best, vec.Vec.Max).MaxLanes()
}

func sumKernels(t *vec.Target) {
	t.Func("sum", "func(x []float32) float32", func(k *vec.Kernel) {
		n, x := k.Len("x"), k.Ptr("x")
		k.Result(total(k, n, func(at vec.Span, sum vec.Vec) { sum.Set(sum.Add(at.Load(x))) }))
	})
	t.Func("sumSquares", "func(x []float32) float32", func(k *vec.Kernel) {
		x := k.Ptr("x")
		k.Result(total(k, k.Len("x"), func(at vec.Span, sum vec.Vec) {
			v := at.Load(x)
			sum.Accumulate(v, v)
		}))
	})
	t.Func("dot", "func(x, y []float32) float32", func(k *vec.Kernel) {
		x, y := k.Ptr("x"), k.Ptr("y")
		k.Result(total(k, k.Len("x"), func(at vec.Span, sum vec.Vec) { sum.Accumulate(at.Load(x), at.Load(y)) }))
	})
	t.Func("largest", "func(x []float32) float32", func(k *vec.Kernel) {
		x, nan := k.Ptr("x"), k.Zero() // x86's maximum can lose a NaN, so they are gathered apart
		best := greatest(k, k.Len("x"), func(at vec.Span) vec.Vec {
			v := at.Load(x)
			nan.Set(nan.Or(v.ZeroIf(v.Equal(v))))
			return v
		})
		k.Result(best.Add(nan.SumLanes()))
	})
}
