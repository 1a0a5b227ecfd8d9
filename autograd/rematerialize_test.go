package autograd_test

import (
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/tensor"
)

func TestBlocksComputeGELUAgainRatherThanSaveIt(t *testing.T) {
	const blocks, rows, width = 4, 8, 16
	pass := func(scoped bool) (gradient []float32, peak int64) {
		runtime, err := tensor.NewRuntime(tensor.RuntimeOptions{Threads: 1})
		if err != nil {
			t.Fatal(err)
		}
		model := &struct{ X, W *nn.Param }{nn.NewParam(nn.Normal(0, 1), rows, width), nn.NewParam(nn.Normal(0, 0.5), width, width)}
		if err := nn.Init(model, 1); err != nil {
			t.Fatal(err)
		}
		profile := autograd.NewProfile(autograd.ProfileOptions{})
		tape := autograd.NewTape(autograd.TapeOptions{Runtime: runtime, Profile: profile})
		_, err = tape.Backward(t.Context(), func() *autograd.Var {
			x := tape.Use(model.X).Scale(1)
			// One GELU feeds another, and the last is the block's result.
			block := func(x *autograd.Var) *autograd.Var { return x.GELU().GELU().Linear(tape.Use(model.W), nil).GELU() }
			for range blocks {
				if scoped {
					x = x.Scope(nil, block)
				} else {
					x = block(x)
				}
			}
			return x.CrossEntropy(tape.Input(tensor.Zeros(tensor.Int32, rows)))
		})
		if err != nil {
			t.Fatal(err)
		}
		if leaked := (*compute.Runtime)(runtime).CPU().Pool().InUse(); leaked != 0 {
			t.Errorf("%d bytes were not given back", leaked)
		}
		grad, err := model.W.Grad()
		if err != nil {
			t.Fatal(err)
		}
		return tensor.Values[float32](grad), profile.PeakBytes()
	}
	want, kept := pass(false)
	got, dropped := pass(true)
	if !slices.Equal(got, want) {
		t.Error("the gradient changed")
	}
	if saving := int64(2 * (blocks - 1) * rows * width * 4); dropped > kept-saving {
		t.Errorf("the peak fell from %d to %d bytes, want %d less", kept, dropped, saving)
	}
}
