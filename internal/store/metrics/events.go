package metrics

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gradus-ml/gradus/internal/format/tensorboard"
)

// Events writes a run's curves for TensorBoard. Each start of the run has a file of its own, since a
// TensorBoard that is following one would not see it cut back.
type Events struct {
	dir   string
	first int // the first step that the run will do again
	file  *os.File
}

// NewEvents is for a run in dir that has made step updates. It makes no file before the first value.
func NewEvents(dir string, step int) *Events { return &Events{dir: dir, first: step + 1} }

// Append adds one step's values. After a failure, which may leave half a record, the next call starts a new file.
func (e *Events) Append(step int, scalars ...tensorboard.Scalar) (err error) {
	var records []byte
	now := time.Now()
	if e.file == nil {
		e.file, err = os.OpenFile(filepath.Join(e.dir, tensorboard.FileName(now)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		records = tensorboard.AppendStart(nil, now, e.first)
	}
	e.first = step + 1
	if _, err := e.file.Write(tensorboard.AppendScalars(records, now, step, scalars)); err != nil {
		_ = e.Close() // The first error says more.
		return err
	}
	return nil
}

// Close closes the file.
func (e *Events) Close() error {
	if e.file == nil {
		return nil
	}
	defer func() { e.file = nil }()
	return e.file.Close()
}
