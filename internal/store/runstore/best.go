package runstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// nextBest holds complete new best weights until they are renamed to BestFolder.
const nextBest = ".next-best"

// OpenBest opens the best weights of the run that path is, or is a save of. The error is
// [fs.ErrNotExist] if there are none, or if the folder of that name is the user's own.
func OpenBest(path string) (*Save, error) {
	dir := filepath.Join(runOf(path), BestFolder)
	if !IsSave(dir) {
		return nil, fs.ErrNotExist
	}
	s, err := openUnchanged(dir)
	if err == nil && s.ValLoss == nil {
		s.Close()
		return nil, fs.ErrNotExist
	}
	return s, err
}

// SaveBest replaces the run's best weights, and returns their folder. After a failure the old ones are untouched.
func (w *Writer) SaveBest(c Contents, valLoss float64) (string, error) {
	m, err := c.manifest()
	m.ValLoss = &valLoss
	if err == nil {
		err = w.write(filepath.Join(w.dir, nextBest), m, c.Files)
	}
	if err == nil {
		err = w.publishBest()
	}
	if err != nil {
		return "", fmt.Errorf("cannot save the best weights, of step %d, in %s: %w", c.Step, w.dir, err)
	}
	return filepath.Join(w.dir, BestFolder), nil
}

// publishBest puts nextBest in the place of BestFolder.
func (w *Writer) publishBest() error {
	defer w.removeLeftovers()
	next, best := filepath.Join(w.dir, nextBest), filepath.Join(w.dir, BestFolder)
	if old, err := OpenBest(w.dir); err == nil {
		old.Close()
	} else if err := w.SetBestAside(); err != nil {
		return err
	}
	if err := w.rescue(BestFolder); err != nil {
		return err
	}
	if exchange(next, best) == nil {
		return errors.Join(w.discard(nextBest), disk.SyncDir(w.dir))
	}
	// Without an exchange, finishBest recovers from a kill between these renames.
	if err := w.discard(BestFolder); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(next, best); err != nil {
		return err
	}
	return disk.SyncDir(w.dir)
}

// finishBest completes a replacement that a kill interrupted. If both folders exist, BestFolder is kept:
// if it is the older one, the resumed run reaches the newer best again.
func (w *Writer) finishBest() {
	if best := filepath.Join(w.dir, BestFolder); disk.Taken(best) {
		_ = w.discard(nextBest) // There is rarely one.
	} else {
		_ = os.Rename(filepath.Join(w.dir, nextBest), best)
	}
}

// SetBestAside keeps whatever is called BestFolder under another name, so that new best weights don't replace it.
func (w *Writer) SetBestAside() error {
	if !disk.Taken(filepath.Join(w.dir, BestFolder)) {
		return nil
	}
	path, err := w.setAside(BestFolder, "earlier-best")
	if err == nil {
		w.options.Warn(fmt.Sprintf("what was in %s is kept as %s", filepath.Join(w.dir, BestFolder), path))
	}
	return err
}

// clearBest frees BestFolder for a new run. Weights of step 0 are deleted, and trained ones are set aside.
func (w *Writer) clearBest() error {
	w.finishBest()
	if best, err := OpenBest(w.dir); err == nil {
		best.Close()
		if best.Step == 0 {
			return w.discard(BestFolder)
		}
	}
	return w.SetBestAside()
}
