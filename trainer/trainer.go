// Package trainer is the training loop, for any model: accumulation, a schedule,
// validation, saves, exact resuming and replicas.
//
// It takes a module, its loss and its optimizer:
//
//	rows, err := corpus.Shuffled(64, seed)
//	...
//	folder, err := trainer.Create("runs/first", trainer.FolderOptions{}) // or trainer.Resume
//	...
//	defer folder.Close()
//	err = trainer.Train(ctx, model, model.Loss, opt, trainer.Options{
//		Rows: rows, Batch: 8, Steps: 1000,
//		Folder: folder, SaveInterval: 10 * time.Minute,
//		Report: func(e trainer.Event) { fmt.Println(e.Kind, e.Step, e.Loss) },
//	})
//
// # Rows
//
// An update takes the next Batch × Accum × replicas rows. Each pass is weighted
// by the targets that it counts, and dropout depends on a row's place in the
// update, so every way to cut the same rows gives the same update within rounding.
// The exception is nn.BatchNorm, which normalizes each pass by its own rows.
//
// # Stopping and resuming
//
// When the context ends, Train abandons the update under way and saves the last
// finished one. Given a folder from [Resume] and the same options, it goes on bit
// for bit as if it had never stopped.
//
// # The best weights
//
// A Folder keeps the weights with the lowest validation loss beside its saves: see [Folder.Best].
// With a Patience, training ends once validation has stopped finding better ones.
//
// # Replicas
//
// Every replica places its own model with device.Place, and calls Train with the
// same options and its own Placement. They agree on when to save and
// stop, so it is enough to end one's context; the pass under way is then
// finished first. Replica 0 alone writes. A replica whose Train fails must fail
// the job, as device.Run and Replica.Abort do.
package trainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// Rows is a numbered stream of examples. *data.Rows is one.
type Rows interface {
	// Batch returns the n rows from first. A row depends on its number alone.
	Batch(first int64, n int) (inputs, targets *tensor.Tensor, err error)
	// Targets returns how many targets the loss of those rows is the mean of.
	Targets(first int64, n int) int64
}

// PackedRows is Rows that hold several sequences each, which must not see each other. It needs [Options].BatchLoss.
// data.Rows.ByDocument gives one.
type PackedRows interface {
	Rows
	// Segments returns the Positions and Segments of an nn.Batch, for the inputs that Batch gave from that row on.
	Segments(first int64, inputs *tensor.Tensor) (positions, segments *tensor.Tensor, err error)
}

// Loss returns the mean loss of a batch's targets.
//
// For examples with more parts, such as masks or lengths, let [Rows] give their numbers
// as the inputs. Loss reads those with inputs.Tensor(), and brings in each part with inputs.Tape().Input.
type Loss func(inputs, targets *autograd.Var) *autograd.Var

// A Hook is called on every replica, with the number of an update.
type Hook func(ctx context.Context, step int) error

// Options configures [Train]. It needs Rows, Batch, and Steps or MaxTime. An interval of 0 means never.
type Options struct {
	// Rows is the training data, which never ends.
	Rows Rows
	// EpochRows, if set, is how many Rows make one pass over the data, for [Event.Epoch].
	EpochRows int64
	// Batch is the rows in each replica's pass.
	Batch int
	// Accum is the passes in an update; 0 means 1.
	Accum int
	// Steps is the update to stop at, counted from the run's start. A negative number means no limit,
	// and so does 0 beside a MaxTime. Without one, 0 only validates and saves.
	Steps int
	// MaxTime, unless 0, ends this call's training after the first update that finishes later than this.
	MaxTime time.Duration
	// Schedule sets the optimizer's rate before each update, unless it is the zero value.
	Schedule optim.Schedule
	// BatchLoss, if set, takes the place of Train's loss, which may then be nil. It is given all of a batch.
	// GPT-2 and Llama have a method of that name.
	BatchLoss func(*autograd.Tape, nn.Batch) *autograd.Var
	// Tape configures the passes. Validation is left out of its Profile.
	Tape autograd.TapeOptions

	// Validation's first ValidationRows rows are scored before the run's first
	// update, every ValidateEvery updates, and at the end. It may be nil.
	Validation     Rows
	ValidationRows int64
	ValidateEvery  int
	// Patience, unless 0, ends training after that many validations in a row with no new best.
	Patience int

	// Folder, if set, is given the events, and a save every SaveEvery updates,
	// SaveInterval after the one before, and at the end. If it comes from
	// [Resume] or [Branch], Train first loads the model and the optimizer from it.
	Folder       *Folder
	SaveEvery    int
	SaveInterval time.Duration

	// Report, if set, is told of each event, on replica 0 alone.
	Report func(Event)
	// Sample, if set, is called every SampleEvery updates and at the end. It must not change the model.
	Sample      Hook
	SampleEvery int
	// BeforeStep is called before an update's first pass, and AfterStep once the weights have changed.
	// Both are optional, and count as part of the update: no stop or save comes between it and AfterStep.
	// They suit such work as regrowing a sparse pattern.
	BeforeStep, AfterStep Hook

	// Placement is what device.Place returned for the model, or nil if it is not placed.
	// If it has a Replica, that one trains together with the others.
	Placement *device.Placement
}

var (
	// ErrStopped says that the context of this or another replica ended, and that
	// the Folder, if there is one, has the last finished update.
	ErrStopped = errors.New("training was stopped")
	// ErrDiverged says that a loss, a gradient or a trained weight is not finite. The Folder's
	// newest save is then the last that is known to give a finite loss.
	ErrDiverged = errors.New("training diverged")
)

// Train updates model until Steps, MaxTime or the end of its Patience. The model must have
// its weights, unless the Folder is resumed. Updates are numbered as the optimizer counts them.
func Train(ctx context.Context, model any, loss Loss, optimizer *optim.Optimizer, options Options) error {
	if model == nil || loss == nil && options.BatchLoss == nil || optimizer == nil {
		return errors.New("training needs a model, a loss and an optimizer")
	}
	if options.Accum == 0 {
		options.Accum = 1
	}
	if options.Tape.Runtime == nil {
		options.Tape.Runtime = tensor.DefaultRuntime()
	}
	if options.Steps == 0 && options.MaxTime > 0 {
		options.Steps = -1
	}
	if err := cmp.Or(options.check(), options.checkRate(optimizer.Rate()), options.checkPlacement(model)); err != nil {
		return err
	}
	l, err := newLoop(ctx, model, loss, optimizer, options)
	if err != nil {
		return err
	}
	defer optimizer.ClearGradients()
	if err := l.load(); err != nil {
		return err
	}
	return l.finish(l.run())
}

// replica is nil when training alone.
func (o Options) replica() *device.Replica {
	if o.Placement == nil {
		return nil
	}
	return o.Placement.Replica()
}

// checkRate refuses a rate that is 0 by oversight, with which training would succeed and learn nothing.
func (o Options) checkRate(optimizerRate float64) error {
	switch scheduled := o.Schedule != (optim.Schedule{}); {
	case scheduled && o.Schedule.Peak == 0 && optimizerRate != 0:
		return errors.New("the Schedule replaces the optimizer's rate, but has no Peak: give it one")
	case !scheduled && optimizerRate == 0 && o.BeforeStep == nil && o.Steps != 0:
		return errors.New("the learning rate is 0: give the optimizer a Rate, or the options a Schedule")
	}
	return nil
}

// checkPlacement keeps replicas that don't know of each other from all training on the same rows.
func (o Options) checkPlacement(model any) error {
	tree, err := param.Walk(model)
	if err == nil && o.Placement == nil && slices.ContainsFunc(tree.Params, func(p param.Named) bool { return p.Param.Keeper() != nil }) {
		return errors.New("the model is placed, so the options need a Placement: give the one that device.Place returned")
	}
	return err
}

func (o Options) check() error {
	replica, replicas := o.replica(), 1
	if replica != nil {
		replicas = replica.Count()
	}
	switch {
	case o.Rows == nil:
		return errors.New("training needs Rows")
	case o.Batch < 1 || o.Accum < 1 || float64(o.Batch)*float64(o.Accum)*float64(replicas) > math.MaxInt32:
		return fmt.Errorf("an update can't have %d passes of %d rows on %d replicas", o.Accum, o.Batch, replicas)
	case min(o.ValidateEvery, o.SaveEvery, o.SampleEvery, o.Patience) < 0 || min(o.MaxTime, o.SaveInterval) < 0:
		return errors.New("an interval, a time limit or the Patience is negative: use 0 for none")
	case o.Validation != nil && o.ValidationRows < 1:
		return errors.New("there is Validation data but no ValidationRows: say how many rows to score")
	case o.BatchLoss == nil && (isPacked(o.Rows) || isPacked(o.Validation)):
		return errors.New("the rows have segments, which a Loss would not be given: set BatchLoss")
	case o.Patience > 0 && (o.Validation == nil || o.ValidateEvery == 0):
		return errors.New("a Patience counts validations: give Validation and ValidateEvery")
	case o.Folder != nil && (o.Folder.closed || o.Folder.options.writes() != (replica == nil || replica.Index() == 0)):
		return errors.New("the Folder is closed or another replica's: give FolderOptions the same Replica")
	}
	return o.Schedule.Validate()
}
