package trainer

import (
	"errors"
	"io/fs"
	"path/filepath"
	"reflect"

	"github.com/gradus-ml/gradus/internal/store/runstore"
)

// Best is the weights that have given a run's lowest validation loss.
type Best struct {
	Step int
	Loss float64
	// Path is their folder, or "" if nothing is kept. To load them, see [Folder.LoadModel].
	Path string
}

// Best returns the best weights that [Train] has found or taken over, if it has validated any. On
// resuming, Train scores the run's best weights again, in case the validation rows have changed.
func (f *Folder) Best() (Best, bool) { return f.best.Best, f.best.rows != nil }

type best struct {
	Best
	rows  Rows // that Loss is of; nil before the first validation
	count int64
}

// load brings in the state of a resumed run. Its best weights come first, while the model is free to hold them.
func (l *loop) load() error {
	f := l.Folder
	if f == nil || f.resumed == nil {
		return l.dropBestOfOtherRows()
	}
	if !f.resumed.Has(runstore.OptimizerFile) {
		return noTrainingState(f.resumed)
	}
	// The save is loaded even after a stop, since a branch must still write it to its own folder.
	if err := l.takeOverBest(); err != nil && !errors.Is(err, ErrStopped) {
		return err
	}
	return f.load(l.model, l.optimizer)
}

// takeOverBest scores the best weights of the run that is resumed, and gives a branch its own copy.
func (l *loop) takeOverBest() error {
	f := l.Folder
	if l.Validation == nil {
		return nil
	}
	save, err := runstore.OpenBest(f.resumed.Dir)
	if err == nil {
		defer save.Close()
		if !f.last.here && save.Step > f.last.step { // They are not in this branch's past.
			err = fs.ErrNotExist
		} else {
			err = loadWeights(save, l.model)
		}
	}
	missing := err != nil
	if err := l.team.anyTrue(&missing); err != nil {
		return err
	}
	if missing {
		return f.setBestAside()
	}
	loss, _, err := l.score(l.Validation, 0, l.ValidationRows)
	switch {
	case err != nil:
		return err
	case !finite(loss):
		return f.setBestAside()
	case f.last.here:
		l.setBest(save.Step, loss)
		return nil
	}
	return l.keepBest(save.Step, loss)
}

// dropBestOfOtherRows is for a second call of Train with other validation rows, whose losses can't be compared.
func (l *loop) dropBestOfOtherRows() error {
	if l.best.rows == nil || l.Validation == nil || l.best.count == l.ValidationRows && reflect.DeepEqual(l.best.rows, l.Validation) {
		return nil
	}
	*l.best = best{}
	return l.Folder.setBestAside()
}

func (f *Folder) setBestAside() error {
	if f.writer == nil {
		return nil
	}
	return f.writer.SetBestAside()
}

// keepBest makes the model's present weights the best.
func (l *loop) keepBest(step int, loss float64) error {
	if f := l.Folder; f != nil && f.dir != "" {
		store := func(c runstore.Contents) (string, error) { return f.writer.SaveBest(c, loss) }
		if err := f.write(l.model, f.weights(l.model, step), store); err != nil {
			return recoverable{err}
		}
	}
	l.setBest(step, loss)
	return nil
}

func (l *loop) setBest(step int, loss float64) {
	*l.best = best{Best{Step: step, Loss: loss}, l.Validation, l.ValidationRows}
	if l.Folder != nil && l.Folder.dir != "" {
		l.best.Path = filepath.Join(l.Folder.dir, runstore.BestFolder)
	}
}

// outOfPatience counts the validations since the best by their steps, so that resuming needs no counter.
func (l *loop) outOfPatience() bool {
	return l.Patience > 0 && l.best.rows != nil && l.step()/l.ValidateEvery-l.best.Step/l.ValidateEvery >= l.Patience
}
