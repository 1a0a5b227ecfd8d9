package runstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Contents is what goes into a save.
type Contents struct {
	Step int // updates made so far

	// These are stored as JSON, so they hold no number that is not finite. Model is the recipe that
	// readers of the weights build; Settings and State are the trainer's own.
	Model, Settings, State any

	Files []File

	// Untested says that the weights are not yet known to give a finite loss. The save before then
	// stays, whatever Options.Keep says, until [Writer.Prune].
	Untested bool
}

// Position is the State of a training run. With the step and the seed it decides all data and dropout to come.
type Position struct {
	Row int64 `json:"row"`
}

// A File is streamed into a save.
type File struct {
	Name  string                // lower-case letters, digits, '.', '_' and '-'
	Write func(io.Writer) error // the writer is buffered
}

// Save adds a save, prunes old ones, and returns the new save's folder. After any failure, a full
// disk included, the earlier saves are untouched and Save may be called again. It takes no context
// because it is what an interrupted run does last.
//
// The files are written in order, on the calling goroutine. A failure skips the rest, which matters
// if other replicas are waiting to take part in a File's Write.
func (w *Writer) Save(c Contents) (string, error) {
	dir, err := w.add(c)
	if err != nil {
		if newest, listErr := newestSave(w.dir); listErr == nil {
			return "", fmt.Errorf("cannot save step %d: %w; the last save is still %s", c.Step, err, newest)
		}
		return "", fmt.Errorf("cannot save step %d in %s: %w", c.Step, w.dir, err)
	}
	if c.Untested && w.options.Keep == 1 {
		w.prune(2)
	} else {
		w.Prune()
	}
	return dir, nil
}

func (w *Writer) add(c Contents) (string, error) {
	m, err := c.manifest()
	if err != nil {
		return "", err
	}
	saves, err := list(w.dir)
	if err != nil {
		return "", err
	}
	name := saveName{serial: 1, step: c.Step}
	if len(saves) > 0 {
		name.serial = saves[0].serial + 1
	}
	if _, ok := parseName(name.String()); !ok {
		return "", fmt.Errorf("%v has the highest number that a save may have", saves[0])
	}
	dir := filepath.Join(w.dir, name.String())
	return dir, w.write(dir, m, c.Files)
}

func (w *Writer) write(dir string, m manifest, files []File) error {
	return disk.WriteDir(dir, func(temp string) error {
		for i, file := range files {
			if err := writeFile(temp, file, &m.Files[i]); err != nil {
				return err
			}
		}
		text, err := m.encode()
		if err == nil {
			err = w.lock.Check()
		}
		if err != nil {
			return err
		}
		return hideTempDir(temp, disk.WriteBytes(filepath.Join(temp, manifestFile), text))
	})
}

func (c Contents) manifest() (manifest, error) {
	m := manifest{Step: c.Step}
	for target, value := range map[*json.RawMessage]any{&m.Model: c.Model, &m.Settings: c.Settings, &m.State: c.State} {
		if value == nil {
			continue
		}
		var err error
		*target, err = json.Marshal(value)
		if err != nil {
			return m, err
		}
	}
	for _, file := range c.Files {
		m.Files = append(m.Files, fileRecord{Name: file.Name})
	}
	return m, m.check()
}

func writeFile(dir string, file File, record *fileRecord) error {
	return hideTempDir(dir, disk.Write(filepath.Join(dir, file.Name), func(w io.Writer) error {
		summed := summingWriter{w: w}
		err := file.Write(&summed)
		record.Size, record.Checksum = summed.size, summed.sum.String()
		return err
	}))
}

// hideTempDir keeps the temporary folder, which will be gone, out of an error.
func hideTempDir(temp string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && filepath.Dir(e.Path) == temp {
		return fmt.Errorf("writing %s: %w", filepath.Base(e.Path), e.Err)
	}
	return err
}

type summingWriter struct {
	w    io.Writer
	size int64
	sum  checksum
}

func (s *summingWriter) Write(p []byte) (int, error) {
	n, err := s.w.Write(p)
	s.sum.add(p[:n])
	s.size += int64(n)
	return n, err
}
