package runstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/gradus-ml/gradus/internal/atomicfile"
	"github.com/gradus-ml/gradus/internal/ospath"
)

// DefaultKeep is the newest save and one to fall back on.
const DefaultKeep = 2

// Options are a writer's choices.
type Options struct {
	Keep int          // how many saves to keep; 0 means DefaultKeep. Saving needs room for one more
	Warn func(string) // hears of troubles that lose nothing, such as an old save that cannot be removed
}

// A Writer holds a run's lock and adds saves to it. It is not safe for concurrent use.
type Writer struct {
	dir       string
	options   Options
	lock      *flock.Flock
	abandoned []saveName // newer than the save that the run was resumed from
}

// Create starts a run in dir, making the folder if need be. It fails with [ErrExists] if dir has a
// save, and refuses a folder where a model or other files would be replaced or hidden. A run that
// ended before its first save holds nothing to lose, and is started afresh.
func Create(dir string, options Options) (*Writer, error) {
	dir = filepath.Clean(dir)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the run folder %s: %w", dir, ospath.Cause(err))
	}
	if !IsRun(dir) {
		for _, name := range []string{markerFile, MetricsFile, CurveFile, manifestFile, ModelFile, "config.json"} {
			if ospath.Taken(filepath.Join(dir, name)) {
				return nil, fmt.Errorf("%s is not a run but has a %s: choose another folder", dir, name)
			}
		}
	} else if isSave(dir) {
		return nil, fmt.Errorf("%s %w", dir, ErrExists)
	}
	w, err := lock(dir, options)
	if err != nil {
		return nil, err
	}
	if err := w.start(); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Writer) start() error {
	saves, err := list(w.dir)
	if err != nil {
		return err
	}
	if len(saves) > 0 || errors.As(checkMarker(w.dir), new(*versionError)) {
		return fmt.Errorf("%s %w", w.dir, ErrExists)
	}
	w.removeLeftovers()
	for _, name := range []string{MetricsFile, CurveFile} {
		if err := os.Remove(filepath.Join(w.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	marker, _ := json.Marshal(stamp{runFormat, Version})
	if err := atomicfile.WriteBytes(filepath.Join(w.dir, markerFile), append(marker, '\n')); err != nil {
		return err
	}
	_ = atomicfile.SyncDir(filepath.Dir(w.dir)) // the parent need not be readable
	return nil
}

// CreateIn starts a run in a new folder inside parent, named after the date and time.
func CreateIn(parent string, options Options) (*Writer, error) {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the folder %s: %w", parent, ospath.Cause(err))
	}
	base := filepath.Join(parent, time.Now().Format("20060102-150405"))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
			return Create(dir, options) // which reports any other error
		}
	}
}

// Resume takes the lock of an existing run, and opens and verifies the save to go on from: the
// newest if path is the run, or the one that path names. The caller closes both results.
//
// After going back to an earlier save, the later ones are removed once a new save has succeeded.
func Resume(ctx context.Context, path string, options Options) (*Writer, *Save, error) {
	path = filepath.Clean(path)
	dir := path
	if isSave(path) {
		dir = filepath.Join(path, "..")
		if _, ok := parseName(filepath.Base(path)); !ok || !ospath.Taken(filepath.Join(dir, markerFile)) {
			return nil, nil, fmt.Errorf("%s is a save apart from its run: put it in a folder of its own as %v, and resume that folder",
				path, saveName{serial: 1})
		}
	}
	if err := checkMarker(dir); err != nil {
		return nil, nil, err
	}
	w, err := lock(dir, options)
	if err != nil {
		return nil, nil, err
	}
	s, err := Open(path)
	if err == nil {
		if err = s.Verify(ctx); err != nil {
			s.Close()
		}
	}
	if err != nil {
		w.Close()
		return nil, nil, err
	}
	w.removeLeftovers()
	base, _ := parseName(filepath.Base(s.Dir))
	saves, _ := list(dir)
	w.abandoned = slices.DeleteFunc(saves, func(n saveName) bool { return n.serial <= base.serial })
	return w, s, nil
}

func lock(dir string, options Options) (*Writer, error) {
	if options.Keep <= 0 {
		options.Keep = DefaultKeep
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	// A run may come from someone else, and a link in it would have us write over any file.
	for _, name := range []string{lockFile, markerFile, MetricsFile, CurveFile} {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return nil, fmt.Errorf("%s is a link, pipe or device, and a run writes only inside its folder: remove it", path)
		}
	}
	w := &Writer{dir: dir, options: options, lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o666))}
	switch locked, err := w.lock.TryLock(); {
	case errors.Is(err, errors.ErrUnsupported): // some cluster file systems
		options.Warn(dir + " cannot be locked on this file system, so see that only one process writes it")
	case err != nil:
		return nil, fmt.Errorf("cannot write to the run folder %s: %w", dir, ospath.Cause(err))
	case !locked:
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	}
	return w, nil
}

// Dir returns the run's folder.
func (w *Writer) Dir() string { return w.dir }

// Close releases the lock.
func (w *Writer) Close() { _ = w.lock.Close() }

// Contents is what goes into a save.
type Contents struct {
	Step int // updates made so far

	// These are stored as JSON, so they hold no number that is not finite. Model is the recipe that
	// readers of the weights build; Settings and State are the trainer's own.
	Model, Settings, State any

	Files []File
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
		if newest, none := newestSave(w.dir); none == nil {
			return "", fmt.Errorf("cannot save step %d: %w; the last save is still %s", c.Step, err, newest)
		}
		return "", fmt.Errorf("cannot save step %d in %s: %w", c.Step, w.dir, err)
	}
	w.prune()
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
	return dir, atomicfile.WriteDir(dir, func(temp string) error {
		for i, file := range c.Files {
			if err := writeFile(temp, file, &m.Files[i]); err != nil {
				return err
			}
		}
		text, err := m.encode()
		if err != nil {
			return err
		}
		return shorten(temp, atomicfile.WriteBytes(filepath.Join(temp, manifestFile), text))
	})
}

func (c Contents) manifest() (manifest, error) {
	m := manifest{Step: c.Step}
	for target, value := range map[*json.RawMessage]any{&m.Model: c.Model, &m.Settings: c.Settings, &m.State: c.State} {
		if value == nil {
			continue
		}
		var err error
		if *target, err = json.Marshal(value); err != nil {
			return m, err
		}
	}
	for _, file := range c.Files {
		m.Files = append(m.Files, fileRecord{Name: file.Name})
	}
	return m, m.check()
}

func writeFile(dir string, file File, record *fileRecord) error {
	return shorten(dir, atomicfile.Write(filepath.Join(dir, file.Name), func(w io.Writer) error {
		summed := summingWriter{w: w}
		err := file.Write(&summed)
		record.Size, record.Checksum = summed.size, summed.sum.String()
		return err
	}))
}

// shorten keeps the temporary folder, which will be gone, out of an error.
func shorten(temp string, err error) error {
	if e := (*fs.PathError)(nil); errors.As(err, &e) && filepath.Dir(e.Path) == temp {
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

func (w *Writer) prune() {
	saves, _ := list(w.dir)
	kept := 0
	for _, name := range saves {
		if kept < w.options.Keep && !slices.Contains(w.abandoned, name) {
			kept++
			continue
		}
		// Renamed first, so that neither a reader nor a crash finds half a save.
		path := filepath.Join(w.dir, name.String())
		if err := os.Rename(path, filepath.Join(w.dir, "."+name.String()+".old.partial")); err != nil {
			w.options.Warn(fmt.Sprintf("cannot remove the old save %s yet: %v", path, errors.Unwrap(err)))
		}
	}
	w.removeLeftovers()
}

// removeLeftovers removes our own unfinished writes. With the lock held, nobody is at work on them.
func (w *Writer) removeLeftovers() {
	entries, _ := os.ReadDir(w.dir)
	for _, entry := range entries {
		name := entry.Name()
		ours := func(prefix string) bool { return strings.HasPrefix(name, "."+prefix) }
		if !atomicfile.IsTemporary(name) || !slices.ContainsFunc([]string{"save-", markerFile, CurveFile}, ours) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(w.dir, name)); err != nil {
			w.options.Warn("cannot remove a leftover: " + err.Error())
		}
	}
}
