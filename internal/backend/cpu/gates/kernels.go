package gates

import (
	"github.com/gradus-ml/gradus/internal/backend/cpu/simd"
)

// kernels are the vector loops. The first three serve sigmoid gates with a tanh candidate, and
// find the gates' values in r and z. Their portable twin is the path of every other activation.
type kernels[T simd.Float] struct {
	// blend sets c = tanh(c + r·q), or tanh(c) if q is empty, and next = u·h + (1−u)·c, where u = keep·z.
	blend func(next, c, z, r, q, h []T, keep T)
	// blendGrad and resetGrad are [Cell.BlendGrad] and [Cell.resetGrad].
	blendGrad func(carry, c, z, h []T, keep T) T
	resetGrad func(dv, r, m, v []T, add bool)

	hardSigmoid     func(y, p []T)
	hardSigmoidGrad func(dp, dy, p []T)
}

func portableKernels[T simd.Float]() kernels[T] {
	return kernels[T]{
		hardSigmoid: func(y, p []T) {
			for i, v := range p {
				y[i] = min(max(0.2*v+0.5, 0), 1)
			}
		},
		hardSigmoidGrad: func(dp, dy, p []T) {
			for i, v := range p {
				dp[i] = 0.2 * dy[i]
				if v < -2.5 || v > 2.5 {
					dp[i] = 0
				}
			}
		},
	}
}

var tables = simd.Tables[kernels[float32]]{Purpose: "GRU", Make: singleKernels, Check: selfCheck}

func kernelsFor[T simd.Float](set *simd.Set) kernels[T] {
	k := portableKernels[T]()
	if single, ok := any(&k).(*kernels[float32]); ok {
		*single = tables.For(set)
	}
	return k
}

func singleKernels(set string) kernels[float32] {
	k := portableKernels[float32]()
	useVectorKernels(&k, set)
	return k
}
