package autograd_test

import (
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	"github.com/gradus-ml/gradus/tensor"
)

func TestAHeadsLossesInChunksEqualItsParts(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	const rows, classes = 2*256 + 5, 4096
	for name, targets := range map[string]*Tensor{"hard": labels(classes, 11, rows/11), "soft": tensor.RandomUniform(1, tensor.Float32, 11, rows/11, classes)} {
		inputs := []*Tensor{normal(1, 11, rows/11, 2), normal(2, classes, 2), targets, tensor.RandomUniform(2, tensor.Float32, classes)}
		options := func(x vars) []autograd.CrossEntropyOption {
			return []autograd.CrossEntropyOption{classWeights(x, 3), autograd.PerExample(), autograd.LabelSmoothing(0.1)}
		}
		fused := func(x vars) *Var { return x[0].LinearCrossEntropy(x[1], x[2], options(x)...) }
		parts := func(x vars) *Var { return x[0].Linear(x[1], nil).CrossEntropy(x[2], options(x)...) }
		r := newRig(t, 2, tape.Options{})
		want := r.differentiate(parts, inputs...)
		r.differentiate(fused, inputs...).wantClose(t, name, want, 1e-4)
		recomputed := func(x vars) *Var { return x[0].Recompute(func(*Var) *Var { return fused(x) }) }
		r.differentiate(recomputed, inputs...).wantClose(t, name+", recomputed", want, 1e-4)
		fixture.Close(t, name+", predicted", r.value(fused, inputs...), want.out, 1e-5)
	}
}

// PyTorch gives NaN for these.
func TestTargetsOfNoWeightGiveNoLoss(t *testing.T) {
	for _, targets := range [][]int32{{-100, -100}, {0, -100}} {
		got := plainRig(t).differentiate(operations["LossesSmoothed"], normal(1, 2, 3), tensor.New(targets), tensor.New([]float32{0, 1, 1}))
		got.wantClose(t, "no weight", result{tensor.Scalar(0.0), []*Tensor{tensor.Zeros(tensor.Float32, 2, 3), nil, nil}}, 0)
	}
}

func TestClassWeightsCannotBeTrained(t *testing.T) {
	r := plainRig(t)
	_, err := r.backward(func() *Var {
		x := use(r.Tape, paramsOf(normal(1, 2, 3), labels(3, 2), normal(2, 3)))
		return x[0].CrossEntropy(x[1], autograd.ClassWeights(x[2]))
	})
	wantFault(t, err, "CrossEntropy", "Detach")
}
