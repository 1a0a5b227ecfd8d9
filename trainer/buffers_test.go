package trainer_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/internal/testutil/fixture"
	mt "github.com/gradus-ml/gradus/internal/testutil/moduletest"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

// trainNormalized trains a model with running statistics in dir, for three updates of three passes.
// Unless stopAt is 0, it is stopped in that pass.
func trainNormalized(t *testing.T, replicas int, dir string, stopAt int) fixture.File {
	weights, resume := make([]fixture.File, replicas), runstore.IsRun(dir)
	must(t, device.Run(t.Context(), replicas, device.RunOptions{}, func(ctx context.Context, r *device.Replica) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		model, passes := nn.Sequential{nn.NewEmbedding(vocab, 4), nn.NewBatchNorm(seq), nn.NewLinear(4, vocab)}, 0
		options := trainer.Options{Rows: mt.Must(corpusOf(50*seq+1).Shuffled(seq, 3)), Batch: 2, Accum: 3, Steps: 3}
		if replicas > 1 {
			options.Placement = mt.Must(device.Place(model, device.PlaceOptions{Replica: r, Stage: 3}))
		}
		if resume {
			options.Folder = mt.Must(trainer.Resume(ctx, dir, trainer.FolderOptions{Replica: r}))
		} else {
			options.Folder = mt.Must(trainer.Create(dir, trainer.FolderOptions{Replica: r}))
		}
		defer options.Folder.Close()
		must(errorKeeper{t}, nn.Init(model, 1))
		err := trainer.Train(ctx, model, func(x, y *autograd.Var) *autograd.Var {
			if passes++; passes == stopAt {
				cancel()
			}
			return model.Forward(x).CrossEntropy(y)
		}, mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.01})), options)
		if stopAt > 0 && errors.Is(err, trainer.ErrStopped) {
			return nil
		}
		weights[r.Index()] = mt.Weights(model)
		return err
	}))
	return weights[replicas-1]
}

func TestResumingKeepsRunningStatisticsExact(t *testing.T) {
	for replicas := 1; replicas <= 2; replicas++ {
		straight, dir := trainNormalized(t, replicas, t.TempDir(), 0), t.TempDir()
		if batches := straight["1.num_batches_tracked"].At(); batches != 9 {
			t.Errorf("%v batches were counted, want 9", batches)
		}
		if trainNormalized(t, replicas, dir, 5) != nil { // when a pass of the second update has finished
			t.Fatal("it was not stopped")
		}
		mt.Close(t, "resumed", trainNormalized(t, replicas, dir, 0), straight, 0)
	}
}

func TestWhatIsNotTrainedMayBeInfinite(t *testing.T) {
	for _, value := range []float64{math.Inf(-1), math.NaN()} {
		model := &struct {
			Table          *nn.Embedding
			Buffer, Frozen *nn.Param
		}{nn.NewEmbedding(vocab, vocab), nn.NewBuffer(nn.Constant(value), 2), autograd.ParamOf(tensor.Scalar(math.Inf(1)))}
		nn.Freeze(model.Frozen)
		must(t, nn.Init(model, 1))
		rows, folder := mt.Must(corpusOf(50*seq+1).Shuffled(seq, 3)), mt.Must(trainer.Create(t.TempDir(), trainer.FolderOptions{}))
		err := trainer.Train(t.Context(), model, func(x, y *autograd.Var) *autograd.Var { return model.Table.Forward(x).CrossEntropy(y) },
			mt.Must(optim.NewAdamW(model, optim.AdamWOptions{Rate: 0.01})),
			trainer.Options{Rows: rows, Batch: 2, Steps: 1, Folder: folder, Validation: rows, ValidationRows: 2})
		must(t, folder.Close())
		if math.IsNaN(value) {
			mt.WantError(t, err, "buffer holds NaN")
		} else {
			must(t, err)
		}
	}
}
