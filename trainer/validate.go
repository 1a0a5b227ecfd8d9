package trainer

import (
	"fmt"
	"time"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/core/compute"
	"github.com/gradus-ml/gradus/internal/text/rowset"
	"github.com/gradus-ml/gradus/tensor"
)

// firstValidation scores the weights that training starts from. After step 0 it does so
// silently, and only where a stop may have cut a validation short, or the run has no best yet.
func (l *loop) firstValidation() error {
	if l.step() == 0 {
		return l.validate()
	}
	due := l.stepsDone() || l.ValidateEvery > 0 && l.step()%l.ValidateEvery == 0
	if l.Validation == nil || l.best.rows != nil && (!due || l.best.Step == l.step()) {
		return nil
	}
	_, err := l.scoreValidation()
	return err
}

func (l *loop) validate() error {
	if l.Validation == nil {
		return nil
	}
	event, err := l.scoreValidation()
	if err == nil {
		l.report(event)
	}
	return err
}

// scoreValidation scores the weights, and keeps them if they are the best.
func (l *loop) scoreValidation() (event Event, err error) {
	began := time.Now()
	event = Event{Kind: Validated, Step: l.step()}
	event.Loss, event.Targets, err = l.score(l.Validation, 0, l.ValidationRows)
	if err != nil {
		return event, err
	}
	if !finite(event.Loss) {
		return event, fmt.Errorf("%w: the validation loss after step %d is %v", ErrDiverged, event.Step, event.Loss)
	}
	l.tested, event.Elapsed = true, time.Since(began)
	if l.best.rows == nil || event.Loss < l.best.Loss {
		err = l.keepBest(event.Step, event.Loss)
	}
	event.Best = event.Loss <= l.best.Loss
	return event, err
}

// testWeights scores one pass before a run's last save, which no update will follow to test it.
func (l *loop) testWeights() error {
	if l.tested || l.Folder == nil || !l.Folder.lacks(l.step()) {
		return nil
	}
	rows := int64(l.passRows())
	loss, _, err := l.score(l.Rows, l.row-rows, rows)
	if err == nil && !finite(loss) {
		err = fmt.Errorf("%w: the loss after step %d is %v", ErrDiverged, l.step(), loss)
	}
	l.tested = err == nil
	return err
}

// score returns the mean loss of count rows from first, which the replicas divide between them.
func (l *loop) score(rows Rows, first, count int64) (loss float64, targets int64, err error) {
	// Scoring needs other buffers than training does, and the peak should not be the sum of both.
	pools := (*compute.Runtime)(l.Tape.Runtime)
	pools.Trim()
	defer pools.Trim()

	own, end := 0.0, first+count
	for start := first; start < end; start += int64(l.passRows()) {
		if err := l.checkStop(); err != nil {
			return 0, 0, err
		}
		targets += rows.Targets(start, int(min(int64(l.passRows()), end-start)))
		from := start + int64(l.team.index*l.Batch)
		sum, err := l.scorePass(rows, from, int(max(0, min(int64(l.Batch), end-from))))
		if err != nil {
			return 0, 0, l.orStopped(err)
		}
		own += sum
	}
	sum, err := l.team.sum(own)
	return sum / float64(max(targets, 1)), targets, err
}

// scorePass returns the summed loss of n rows. With none it runs a pass
// all the same, since sharded weights are gathered by all replicas together.
func (l *loop) scorePass(rows Rows, first int64, n int) (float64, error) {
	var targets int64
	if n > 0 {
		targets = rows.Targets(first, n)
	} else {
		first, n = 0, 1
	}
	batch, err := rowset.Read(rows, first, n)
	if err != nil {
		return 0, err
	}
	tape := l.scoringTape
	tape.Seek(0, int(first)) // A row gets the same random values in every validation, on any replica.
	loss, err := tape.Predict(l.work, func() *autograd.Var { return l.lossOf(tape, batch) })
	switch {
	case err != nil || targets == 0:
		return 0, err
	case loss.Size() != 1:
		return 0, fmt.Errorf("the loss has the shape %v, and must be one number: take its mean", loss.Shape())
	}
	return tensor.Values[float64](loss)[0] * float64(targets), nil
}
