package autograd_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// These sizes take several blocks of keys and queries, and several slabs of rows. The parts are held to PyTorch.
func TestALargeBiasEqualsItsParts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	const batch, heads, length = 5, 2, 420
	segments := tabulate([]int{batch, length}, func(i int) int32 { return int32(i / 250) })
	shown := tabulate([]int{batch, 1, length, length}, func(i int) int32 {
		query, key := i/length, i/length/length*length+i%length
		if key <= query && query/250 == key/250 {
			return 1
		}
		return 0
	})
	q, k, v := normal(1, batch, heads, length, 4), normal(2, batch, heads, length, 4), normal(3, batch, heads, length, 3)
	r := newRig(t, 5, tape.Options{})
	for i, shape := range [][]int{{heads, length, length}, {batch, 1, length, length}, {batch, heads, 1, length}} {
		bias, hides := normal(4, shape...), i != 1
		want := r.differentiate(func(x vars) *Var {
			scores := x[0].MatMul(x[1].Transpose(2, 3)).Scale(0.5).Add(x[3])
			if hides {
				scores = scores.Where(r.Input(shown), scores.Constant(math.Inf(-1)))
			}
			return scores.Softmax(-1).Dropout(float64(i%2) / 4).MatMul(x[2])
		}, q, k, v, bias)
		r.Seek(0, 0)
		r.differentiate(func(x vars) *Var {
			options := autograd.AttentionOptions{Mask: x[3], Causal: hides, Dropout: float64(i%2) / 4}
			if hides {
				options.Segments = r.Input(segments)
			}
			return x[0].Attention(x[1], x[2], options)
		}, q, k, v, bias).wantClose(t, fmt.Sprint(shape), want, 1e-4)
		r.Seek(0, 0)
	}
}

// Under recomputing a device runs the first forward, and the CPU the second, so they must drop the same weights.
func TestABiasIsLearnedOnEveryBackEnd(t *testing.T) {
	segments := tensor.New([]int32{0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1}, 2, 7)
	attend := func(x vars) *Var {
		return x[0].Recompute(func(qkv *Var) *Var {
			return qkv.SelfAttention(2, autograd.AttentionOptions{Mask: x[1].Scale(2), Dropout: 0.3, Segments: qkv.Tape().Input(segments)})
		})
	}
	qkv, bias := normal(1, 2, 7, 12), normal(2, 2, 7, 7)
	want := plainRig(t).differentiate(attend, qkv, bias)
	for _, r := range everyRig(t, cpu.Options{Threads: 2}, tape.Options{}) {
		r.differentiate(attend, qkv, bias).wantClose(t, r.Name, want, 2e-5)
	}
	params := paramsOf(qkv.Convert(tensor.Float64), bias.Convert(tensor.Float64))
	must(t, autograd.CheckGradients(t.Context(), func(tape *autograd.Tape) *Var { return attend(use(tape, params)) }, params...))
}
