package device_test

import (
	"context"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
)

func TestReplicasWithDifferentWeightsAreRefused(t *testing.T) {
	for _, options := range []device.PlaceOptions{{Stage: 0}, {Stage: 2}, {Stage: 3, ShardSize: 2}} {
		err := device.Run(t.Context(), 4, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
			model, own := smallGPT2(), options
			own.Replica = r
			placement := mt.Must(device.Place(model.module, own))
			defer placement.Close()
			if err := nn.Init(model.module, uint64(r.Index())); err != nil {
				return err
			}
			tape := autograd.NewTape(autograd.TapeOptions{})
			_, err := tape.Backward(ctx, func() *autograd.Var { return model.loss(tape, 0, r.Index()) })
			return err
		})
		mt.WantError(t, err, "weights differ", "same seed")
	}
}
