package trainer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/param"
	"github.com/gradus-ml/gradus/optim"
)

// loop is the state of one call of Train.
type loop struct {
	Options
	model     any
	buffers   []*param.Param // the model's
	loss      Loss
	optimizer *optim.Optimizer
	team      team

	stop context.Context // the caller's
	work context.Context // for passes: the same when alone, and never cancelled among replicas

	tape, scoringTape *autograd.Tape

	row            int64 // the first of the next update
	began, savedAt time.Time
	best           *best // the Folder's, if there is one
	tested         bool  // the present weights are known to give a finite loss
}

func newLoop(ctx context.Context, model any, loss Loss, optimizer *optim.Optimizer, options Options) (*loop, error) {
	team, err := newTeam(options.replica())
	if err != nil {
		return nil, err
	}
	l := &loop{
		Options: options, model: model, loss: loss, optimizer: optimizer, team: team, stop: ctx, work: ctx,
		tape:        autograd.NewTape(options.Tape),
		scoringTape: autograd.NewTape(autograd.TapeOptions{Runtime: options.Tape.Runtime}),
		best:        new(best),
	}
	tree, err := param.Walk(model)
	if err != nil {
		return nil, err
	}
	for _, p := range tree.Params {
		if p.Param.IsBuffer() {
			l.buffers = append(l.buffers, p.Param)
		}
	}
	if team.size > 1 {
		l.work = context.WithoutCancel(ctx)
	}
	step := l.step()
	l.row = int64(step) * int64(l.updateRows())
	if f := l.Folder; f != nil {
		l.best = &f.best
		if f.resumed != nil || f.last.step == step {
			step, l.row = f.last.step, f.last.row
		}
	}
	return l, l.checkTeam(step)
}

// checkTeam turns what would be a confusing mismatch of collectives into a plain error.
func (l *loop) checkTeam(step int) error {
	err := l.team.requireEqual("the replicas start from different saves: all must see the same run folder", int64(step), l.row)
	if err != nil {
		return err
	}
	return l.team.requireEqual("the replicas were given different options: all need the same",
		int64(l.Batch), int64(l.Accum), int64(l.Steps), l.ValidationRows, int64(l.ValidateEvery), int64(l.Patience), int64(l.SaveEvery), int64(l.SampleEvery),
		oneIf(l.Folder != nil && l.Folder.dir != ""), oneIf(l.Validation != nil), oneIf(l.Sample != nil))
}

func (l *loop) step() int       { return l.optimizer.Steps() }
func (l *loop) passRows() int   { return l.Batch * l.team.size }
func (l *loop) updateRows() int { return l.passRows() * l.Accum }

func (l *loop) stepsDone() bool { return l.Steps >= 0 && l.step() >= l.Steps }

func (l *loop) run() error {
	l.began, l.savedAt = time.Now(), time.Now()
	if err := l.firstValidation(); err != nil {
		return err
	}
	if err := l.checkStop(); err != nil {
		return err
	}
	// Resuming a run that ran out of patience makes no steps, but a branch of it does.
	if l.stepsDone() || l.outOfPatience() && l.Folder != nil && l.Folder.last.here {
		return l.save()
	}
	for {
		if err := l.update(); err != nil {
			return err
		}
		if last, err := l.afterUpdate(); last || err != nil {
			return err
		}
	}
}

// afterUpdate does what is due. Validation comes before the save, to keep a diverged model out of it.
func (l *loop) afterUpdate() (last bool, err error) {
	stopped := l.stop.Err() != nil
	last = l.stepsDone() || l.MaxTime > 0 && time.Since(l.began) >= l.MaxTime
	timedSave := l.SaveInterval > 0 && time.Since(l.savedAt) >= l.SaveInterval
	if err := l.team.anyTrue(&stopped, &last, &timedSave); err != nil {
		return last, err
	}
	if stopped {
		return last, ErrStopped
	}
	due := func(every int) bool { return last || every > 0 && l.step()%every == 0 }
	if due(l.ValidateEvery) {
		err = l.validate()
		last = last || l.outOfPatience()
	}
	if err == nil && last {
		err = l.testWeights()
	}
	if err == nil && (timedSave || due(l.SaveEvery)) {
		err = l.save()
	}
	if err == nil && l.Sample != nil && due(l.SampleEvery) {
		err = l.orStopped(l.Sample(l.work, l.step()))
	}
	return last, err
}

// checkStop returns ErrStopped on all replicas if any was told to stop.
func (l *loop) checkStop() error {
	stopped := l.stop.Err() != nil
	if err := l.team.anyTrue(&stopped); err != nil || !stopped {
		return err
	}
	return ErrStopped
}

// orStopped takes the error of work that leaves the weights alone, and so may fail without harm.
func (l *loop) orStopped(err error) error {
	switch {
	case err == nil:
		return nil
	case l.work.Err() != nil && (errors.Is(err, l.work.Err()) || errors.Is(err, context.Cause(l.work))):
		return ErrStopped
	}
	return recoverable{err}
}

// recoverable is a failure after which the last finished update is still whole.
type recoverable struct{ error }

func (h recoverable) Unwrap() error { return h.error }

// finish saves what can be saved after the loop has ended with err.
func (l *loop) finish(err error) error {
	if errors.Is(err, ErrStopped) {
		l.optimizer.ClearGradients()
		if err := l.save(); err != nil {
			return err
		}
		if cause := context.Cause(l.stop); cause != nil {
			return fmt.Errorf("%w: %w", ErrStopped, cause)
		}
		return fmt.Errorf("%w by another replica", ErrStopped)
	}
	if errors.Is(err, ErrDiverged) && l.Folder != nil {
		return errors.Join(err, l.Folder.withdraw())
	}
	// Among replicas a save needs the others, who know nothing of this failure.
	if errors.As(err, new(recoverable)) && l.team.size == 1 && l.step() > 0 {
		return errors.Join(err, l.save())
	}
	return err
}

func (l *loop) save() error {
	if l.Folder == nil || !l.Folder.lacks(l.step()) {
		return nil
	}
	began := time.Now()
	if err := l.Folder.save(l.model, l.optimizer, l.row, l.tested); err != nil {
		return err
	}
	// No replica may leave before the save is whole: a launcher would end the writer.
	if _, err := l.team.sum(0); err != nil {
		return err
	}
	l.savedAt = time.Now()
	l.report(Event{Kind: Saved, Step: l.step(), Elapsed: l.savedAt.Sub(began), Path: l.Folder.Dir()})
	return nil
}

func (l *loop) report(event Event) {
	if l.team.index != 0 {
		return
	}
	if l.Folder != nil {
		l.Folder.record(event)
	}
	if l.Report != nil {
		l.Report(event)
	}
}
