package trainer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/kernel"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
)

// update runs the passes of the next update, and applies it.
func (l *loop) update() error {
	began := time.Now()
	event := Event{Kind: Stepped, Step: l.step() + 1, Targets: l.Rows.Targets(l.row, l.updateRows())}
	if err := l.call(l.BeforeStep, event.Step); err != nil {
		return err
	}
	own, err := l.accumulate(event.Targets)
	if err != nil {
		return err
	}
	if event.Loss, err = l.team.sum(own / float64(l.team.size)); err != nil {
		return err
	}
	if !finite(event.Loss) {
		return fmt.Errorf("%w: the loss of step %d is %v", ErrDiverged, event.Step, event.Loss)
	}

	optimizing := time.Now()
	if l.Schedule != (optim.Schedule{}) {
		l.optimizer.SetRate(l.Schedule.Rate(l.step()))
	}
	if err := l.optimizer.Step(); errors.Is(err, optim.ErrNotFinite) {
		return fmt.Errorf("%w at step %d: %w", ErrDiverged, event.Step, err)
	} else if err != nil {
		return err
	}
	l.row += int64(l.updateRows())
	event.Rate, event.GradNorm, event.Optimizing = l.optimizer.Rate(), l.optimizer.GradNorm(), time.Since(optimizing)
	if err := l.call(l.AfterStep, event.Step); err != nil {
		return err
	}
	event.Elapsed = time.Since(began)
	l.report(event)
	return nil
}

func (l *loop) call(hook Hook, step int) error {
	if hook == nil {
		return nil
	}
	return hook(context.WithoutCancel(l.work), step)
}

// accumulate runs this replica's passes. Their weighted loss, like their gradient, is right once averaged over replicas.
func (l *loop) accumulate(targets int64) (float64, error) {
	if l.Placement != nil {
		defer l.Placement.Hold(false)
	}
	sum := 0.0
	for pass := range l.Accum {
		if pass > 0 {
			if err := l.checkStop(); err != nil {
				return 0, err
			}
		}
		if l.Placement != nil {
			l.Placement.Hold(pass < l.Accum-1)
		}
		place := pass*l.passRows() + l.team.index*l.Batch
		first := l.row + int64(place)
		x, y, err := l.Rows.Batch(first, l.Batch)
		if err != nil {
			return 0, l.orStopped(err)
		}
		weight := float64(l.team.size) * float64(l.Rows.Targets(first, l.Batch)) / float64(max(targets, 1))
		l.tape.Seek(l.step(), place)
		loss, err := l.tape.Backward(l.work, func() *autograd.Var {
			loss := l.loss(l.tape.Input(x), l.tape.Input(y))
			if weight == 1 || loss == nil {
				return loss
			}
			return loss.Scale(weight)
		})
		if err != nil {
			return 0, l.orStopped(err)
		}
		sum += loss
	}
	return sum, nil
}

// validate scores the validation rows, which the replicas divide between them.
func (l *loop) validate() error {
	if l.Validation == nil {
		return nil
	}
	// Scoring needs other buffers than training does, and the peak should not be the sum of both.
	pool := (*kernel.Engine)(l.Tape.Runtime).Pool()
	pool.Trim()
	defer pool.Trim()

	began := time.Now()
	event := Event{Kind: Validated, Step: l.step()}
	own := 0.0
	for start := int64(0); start < l.ValidationRows; start += int64(l.passRows()) {
		if err := l.checkStop(); err != nil {
			return err
		}
		event.Targets += l.Validation.Targets(start, int(min(int64(l.passRows()), l.ValidationRows-start)))
		first := start + int64(l.team.index*l.Batch)
		sum, err := l.score(first, int(max(0, min(int64(l.Batch), l.ValidationRows-first))))
		if err != nil {
			return l.orStopped(err)
		}
		own += sum
	}
	sum, err := l.team.sum(own)
	if err != nil {
		return err
	}
	if event.Loss = sum / float64(max(event.Targets, 1)); !finite(event.Loss) {
		return fmt.Errorf("%w: the validation loss after step %d is %v", ErrDiverged, event.Step, event.Loss)
	}
	event.Elapsed = time.Since(began)
	l.report(event)
	return nil
}

// score returns the summed loss of n validation rows. With none it runs a pass
// all the same, since sharded weights are gathered by all replicas together.
func (l *loop) score(first int64, n int) (float64, error) {
	var targets int64
	if n > 0 {
		targets = l.Validation.Targets(first, n)
	} else {
		first, n = 0, 1
	}
	x, y, err := l.Validation.Batch(first, n)
	if err != nil {
		return 0, err
	}
	tape := l.scoringTape
	loss, err := tape.Predict(l.work, func() *autograd.Var { return l.loss(tape.Input(x), tape.Input(y)) })
	switch {
	case err != nil || targets == 0:
		return 0, err
	case loss.Size() != 1:
		return 0, fmt.Errorf("the loss has the shape %v, and must be one number: take its mean", loss.Shape())
	}
	return tensor.Values[float64](loss)[0] * float64(targets), nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
