package device_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

type normalizing struct {
	Blocks []*nn.BatchNorm
	Table  *nn.Param
}

// trainNormalizing makes a step of two passes. Replica i's input is 0 and 2·(i+1), and only replica 0 uses the second block.
func trainNormalizing(ctx context.Context, r *device.Replica, stage int, hold bool, table float64) (fixture.File, error) {
	model := &normalizing{[]*nn.BatchNorm{nn.NewBatchNorm(1), nn.NewBatchNorm(1)}, nn.NewBuffer(nn.Constant(table), 3)}
	placement := mt.Must(device.Place(model, device.PlaceOptions{Replica: r, Stage: stage}))
	defer placement.Close()
	if err := nn.Init(model, 1); err != nil {
		return nil, err
	}
	opt, tape := mt.Must(optim.NewSGD(model, optim.SGDOptions{Rate: 0.1})), autograd.NewTape(autograd.TapeOptions{Recompute: hold})
	placement.Hold(hold)
	for range 2 {
		_, err := tape.Backward(ctx, func() *autograd.Var {
			x := tape.Input(tensor.New([]float32{0, 2 * float32(r.Index()+1)}, 2, 1))
			y := x.Scope(model.Blocks[0], model.Blocks[0].Forward)
			if r.Index() == 0 {
				y = y.Add(x.Scope(model.Blocks[1], model.Blocks[1].Forward))
			}
			return y.Sum()
		})
		if err != nil {
			return nil, err
		}
	}
	if err := opt.Step(); err != nil {
		return nil, err
	}
	return mt.Weights(model), nil
}

func TestReplicasAverageTheirRunningStatistics(t *testing.T) {
	for stage := range 4 {
		for _, hold := range []bool{false, true} {
			var got [3]fixture.File
			mt.OK(t, device.Run(t.Context(), len(got), device.RunOptions{}, func(ctx context.Context, r *device.Replica) (err error) {
				got[r.Index()], err = trainNormalizing(ctx, r, stage, hold, 0.7)
				return err
			}))
			what := fmt.Sprintf("stage %d, held %v", stage, hold)
			mt.Close(t, what, got[1], got[0], 0)
			mt.Close(t, what, got[2], got[0], 0)
			// The means are 1, 2 and 3, and the variances 2, 8 and 18. Two passes give them a share of 0.19.
			for name, want := range map[string]float64{
				"blocks.0.running_mean": 0.19 * 2, "blocks.0.running_var": 0.81 + 0.19*28/3,
				"blocks.0.num_batches_tracked": 2, "blocks.1.num_batches_tracked": 2,
			} {
				fixture.Close(t, what+": "+name, got[0][name].Reshape(1), tensor.New([]float64{want}), 1e-6)
			}
		}
	}
}

func TestReplicasWithDifferentBuffersAreRefused(t *testing.T) {
	mt.WantError(t, device.Run(t.Context(), 2, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		_, err := trainNormalizing(ctx, r, 0, false, float64(r.Index()))
		return err
	}), "weights differ")
}
