package trainer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
)

// update runs the passes of the next update, and applies it.
func (l *loop) update() error {
	began := time.Now()
	event := Event{Kind: Stepped, Step: l.step() + 1, Targets: l.Rows.Targets(l.row, l.updateRows())}
	if err := l.call(l.BeforeStep, event.Step); err != nil {
		return err
	}
	undo := make([]func(), len(l.buffers))
	for i, buffer := range l.buffers {
		undo[i] = buffer.Mark()
	}
	own, err := l.accumulate(event.Targets)
	if err != nil {
		for _, each := range undo { // A save may follow, and must have nothing of the passes that did finish.
			each()
		}
		return err
	}
	event.Loss, err = l.team.sum(own / float64(l.team.size))
	if err != nil {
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
	l.row, l.tested = l.row+int64(l.updateRows()), false
	if l.EpochRows > 0 {
		event.Epoch = float64(l.row) / float64(l.EpochRows)
	}
	if l.Folder != nil {
		l.Folder.confirm()
	}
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
		batch, err := rowset.Read(l.Rows, first, l.Batch)
		if err != nil {
			return 0, l.orStopped(err)
		}
		weight := float64(l.team.size) * float64(batch.Trained) / float64(max(targets, 1))
		l.tape.Seek(l.step(), place)
		loss, err := l.tape.Backward(l.work, func() *autograd.Var {
			loss := l.lossOf(l.tape, batch)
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

func isPacked(rows Rows) bool {
	_, ok := rows.(PackedRows)
	return ok
}

func (l *loop) lossOf(tape *autograd.Tape, batch nn.Batch) *autograd.Var {
	if l.BatchLoss != nil {
		return l.BatchLoss(tape, batch)
	}
	return l.loss(tape.Input(batch.Inputs), tape.Input(batch.Targets))
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
