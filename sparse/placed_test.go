package sparse_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/sparse"
	"github.com/gradus-ml/gradus/tensor"
)

// trainStack trains three layers with RigL on its share of two batches a step. It isn't placed if place is nil.
func trainStack(ctx context.Context, r *device.Replica, place *device.PlaceOptions) (weights []float32, moved int) {
	var layers []*sparse.Linear
	for range 3 {
		layers = append(layers, must(sparse.NewLinear(12, 12, sparse.LinearOptions{Density: 0.3, Block: sparse.Block{Rows: 3, Cols: 1}})))
	}
	if place != nil {
		placement := must(device.Place(layers, *place))
		defer func() { check(placement.Close()) }()
	}
	check(nn.Init(layers, 1))
	group, opt := must(r.Group(r.All())), must(optim.NewAdamW(layers, optim.AdamWOptions{Rate: 0.05}))
	rigl := must(sparse.NewRigL(layers, sparse.RigLOptions{Until: 9, Every: 2, Fraction: 0.5, Sum: func(scores []float32) error {
		sum, err := group.AllReduce(ctx, tensor.New(scores, len(scores)), device.Sum)
		if err == nil {
			copy(scores, tensor.Values[float32](sum))
		}
		return err
	}}))
	tape := autograd.NewTape(autograd.TapeOptions{})
	for step := 1; step <= 5; step++ {
		rigl.BeginStep(step)
		for batch := r.Index(); batch < 2; batch += r.Count() {
			must(tape.Backward(ctx, func() *autograd.Var {
				x := tape.Input(tensor.New(uniform(uint64(2*step+batch), 9*12), 9, 12))
				for _, l := range layers {
					x = x.Add(x.Scope(l, l.Forward).Tanh().Scale(0.2))
				}
				return dot(x, x).Scale(float64(r.Count()) / 2)
			}))
		}
		check(opt.Step())
		moved += must(rigl.EndStep())
	}
	for _, l := range layers {
		weights = append(weights, must(must(l.Matrix()).Dense())...)
	}
	return weights, moved
}

func TestRigLWhenSharded(t *testing.T) {
	var want []float64
	check(device.Run(t.Context(), 1, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		weights, moved := trainStack(ctx, r, nil)
		want = apply(weights, func(v float32) float64 { return float64(v) })
		if moved == 0 {
			return errors.New("no block moved")
		}
		return nil
	}))
	for _, options := range []device.PlaceOptions{{}, {Stage: 1}, {Stage: 2}, {Stage: 3}} {
		var got [2][]float32
		check(device.Run(t.Context(), len(got), device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
			own := options
			own.Replica = r
			got[r.Index()], _ = trainStack(ctx, r, &own)
			return nil
		}))
		if !slices.Equal(got[0], got[1]) {
			t.Errorf("%+v: the replicas differ", options)
		}
		wantClose(t, "weights", got[0], want, 1e-5)
	}
}
