package autograd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gradus-ml/gradus/internal/core/array"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/internal/core/random"
	"github.com/gradus-ml/gradus/internal/core/tape"
	"github.com/gradus-ml/gradus/tensor"
)

// CheckGradients compares the gradients of forward's result, which may have any
// shape, with central differences. It returns an error that names the first
// element where they differ by more than about one part in 100,000.
//
// The parameters must be float64: make them with [ParamOf], or convert a module
// with nn.Convert. It runs two passes for each of their elements, so keep them
// small, and away from points where the function has a corner. Their values are
// restored, and their gradients cleared. Running statistics stay as they are.
func CheckGradients(ctx context.Context, forward func(*Tape) *Var, params ...*Param) error {
	if len(params) == 0 {
		return errors.New("there are no parameters to check")
	}
	for i, p := range params {
		switch {
		case p == nil || p.inner().Version() == 0 || p.inner().Keeper() != nil:
			return fmt.Errorf("parameter %d must have values, in this process's memory", i)
		case p.DType() != tensor.Float64:
			return fmt.Errorf("parameter %d is %v, and must be float64 for differences to be exact enough", i, p.DType())
		case !p.Trainable():
			return fmt.Errorf("parameter %d is frozen or a buffer, so it has no gradient to check", i)
		}
	}
	t := (*Tape)(tape.New(tape.Options{Runtime: (*compute.Runtime)(tensor.DefaultRuntime()), KeepBuffers: true}))
	defer t.inner().DiscardGradients()
	loss := func() (float64, error) {
		t.Seek(0, 0) // the same dropout masks every time
		for _, p := range params {
			p.inner().SetHasGrad(false)
		}
		return t.Backward(ctx, func() *Var { return weighted(forward(t)) })
	}
	if _, err := loss(); err != nil {
		return err
	}
	claimed := make([][]float64, len(params))
	for i, p := range params {
		claimed[i] = make([]float64, p.Size())
		if p.inner().HasGrad() {
			copy(claimed[i], array.Elements[float64](p.inner().Memory(param.Gradient)))
		}
	}
	for i, p := range params {
		values := array.Elements[float64](p.inner().Memory(param.Values))
		for j, got := range claimed[i] {
			want, err := slope(p.inner(), &values[j], loss)
			if err != nil {
				return err
			}
			if !(math.Abs(got-want) <= 1e-6+1e-5*math.Abs(want)) {
				return fmt.Errorf("parameter %d of shape %v, element %d: backward gives %.8g, and differences give %.8g", i, p.Shape(), j, got, want)
			}
		}
	}
	return nil
}

// weighted sums out with unequal weights, so that errors in different elements can't cancel.
func weighted(out *Var) *Var {
	weights := make([]float64, out.layout("CheckGradients").Size())
	random.Fill(weights, 1, 0, func(r *rand.Rand) float64 { return 0.5 + r.Float64() })
	return out.Mul(out.Tape().Input((*tensor.Tensor)(array.Of(weights, out.Shape()...)))).Sum()
}

func slope(p *param.Param, element *float64, loss func() (float64, error)) (float64, error) {
	original := *element
	set := func(value float64) { *element = value; p.Touch() }
	defer set(original)
	step := 1e-6 * max(1, math.Abs(original))
	set(original + step)
	above, err := loss()
	if err != nil {
		return 0, err
	}
	set(original - step)
	below, err := loss()
	return (above - below) / (2 * step), err
}
