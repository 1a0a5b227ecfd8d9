package autograd_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/backend/cpu"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/tensor"
)

// Masks are held to PyTorch, so segments are held to the mask that says the same.
func TestSegmentsEqualTheirMask(t *testing.T) {
	rigs := everyRig(t, cpu.Options{Threads: 3}, tape.Options{})
	proptest.Check(t, func(t *rapid.T) {
		rows, length := rapid.IntRange(1, 3).Draw(t, "rows"), rapid.IntRange(1, 40).Draw(t, "length")
		causal, seed := rapid.Bool().Draw(t, "causal"), rapid.Uint64().Draw(t, "seed")
		numbers, runs := make([]int32, rows*length), make([]int, rows*length)
		for i := 1; i < len(numbers); i++ {
			numbers[i], runs[i] = numbers[i-1], runs[i-1]
			if rapid.IntRange(0, 7).Draw(t, "boundary") == 7 {
				numbers[i], runs[i] = 1-numbers[i], runs[i]+1 // A number may come again in another run.
			}
		}
		shown := tabulate([]int{rows, 1, length, length}, func(i int) int32 {
			if runs[i/length] == runs[i/length/length*length+i%length] {
				return 1
			}
			return 0
		})
		qkv, bias := normal(seed, rows, length, 3*2*4), normal(seed+1, 2, length, length)
		want := rigs[0].differentiate(func(x vars) *Var {
			mask := x[0].Tape().Input(bias).Where(x[0].Tape().Input(shown), x[0].Constant(-1e30))
			return x[0].SelfAttention(2, autograd.AttentionOptions{Causal: causal, Mask: mask})
		}, qkv)
		for _, r := range rigs {
			r.differentiate(func(x vars) *Var {
				segments := r.Input(tensor.New(numbers, rows, length))
				return x[0].SelfAttention(2, autograd.AttentionOptions{Causal: causal, Mask: r.Input(bias), Segments: segments})
			}, qkv).wantClose(t, r.Name, want, 2e-5)
		}
	})
}

func TestEachSegmentHasItsOwnDropoutMask(t *testing.T) {
	segments := tabulate([]int{1, 16}, func(i int) int32 { return int32(i / 8) })
	attend := func(x vars) *Var {
		return x[0].SelfAttention(1, autograd.AttentionOptions{Dropout: 0.5, Segments: x[0].Tape().Input(segments)})
	}
	out := tensor.Values[float32](plainRig(t).differentiate(attend, filled(tensor.Float32, 1, 1, 16, 3)).out)
	if slices.Equal(out[:8], out[8:]) {
		t.Errorf("both segments gave %v", out[:8])
	}
	qkv := autograd.ParamOf(normal(1, 1, 16, 6).Convert(tensor.Float64))
	must(t, autograd.CheckGradients(t.Context(), func(tape *autograd.Tape) *Var { return attend(vars{tape.Use(qkv)}) }, qkv))
}

func TestSegmentsThatDoNotFit(t *testing.T) {
	r := plainRig(t)
	for i, c := range []struct {
		segments *Tensor
		cache    *autograd.KeyValueCache
		want     string
	}{
		{labels(2, 1, 3), nil, "the segments must have the shape [1 4]"},
		{normal(1, 1, 4), nil, "must be int32"},
		{labels(2, 1, 4), new(autograd.KeyValueCache), "no cache"},
	} {
		_, err := r.predict(func() *Var {
			return r.Input(normal(1, 1, 4, 6)).SelfAttention(1, autograd.AttentionOptions{Segments: r.Input(c.segments), Cache: c.cache})
		})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestMeanOverAGivenCount(t *testing.T) {
	logits, targets := normal(1, 4, 5), labels(5, 4)
	for _, r := range everyRig(t, cpu.Options{Threads: 1}, tape.Options{}) {
		want := r.differentiate(func(x vars) *Var { return x[0].CrossEntropy(x[1]).Scale(0.4) }, logits, targets)
		got := r.differentiate(func(x vars) *Var { return x[0].CrossEntropy(x[1], autograd.MeanOver(10)) }, logits, targets)
		got.wantClose(t, r.Name, want, 1e-6)
	}
}
