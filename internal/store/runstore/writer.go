package runstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gradus-ml/gradus/internal/sys/disk"
	"github.com/gradus-ml/gradus/internal/sys/filelock"
)

// DefaultKeep is the newest save and one to fall back on.
const DefaultKeep = 2

// Options are a writer's choices.
type Options struct {
	Keep int          // how many saves to keep; 0 means DefaultKeep, and less means all. Saving needs room for one more
	Warn func(string) // is told of problems that lose no work, such as an old save that cannot be removed
}

// A Writer holds a run's lock and adds saves to it. It is not safe for concurrent use.
type Writer struct {
	dir     string
	options Options
	lock    *filelock.Lock
}

// Create starts a run in dir, making the folder if need be. It fails with [ErrExists] if dir has a
// save, and refuses a folder where a model or other files would be replaced or hidden. A run that
// ended before its first save is started afresh, with any best weights that it trained set aside.
func Create(dir string, options Options) (*Writer, error) {
	dir = filepath.Clean(dir)
	if IsSave(dir) {
		return nil, fmt.Errorf("%s %w", dir, ErrExists)
	}
	if err := CheckPlace(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the run folder %s: %w", dir, disk.Cause(err))
	}
	if !IsRun(dir) {
		for _, name := range []string{markerFile, MetricsFile, CurveFile, manifestFile, ModelFile, BestFolder, "config.json"} {
			if disk.Taken(filepath.Join(dir, name)) {
				return nil, fmt.Errorf("%s is not a run but has a %s: choose another folder", dir, name)
			}
		}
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
	if err := w.clearBest(); err != nil {
		return err
	}
	w.removeLeftovers()
	for _, name := range []string{MetricsFile, CurveFile} {
		if err := os.Remove(filepath.Join(w.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	marker, _ := json.Marshal(formatHeader{runFormat, Version})
	if err := disk.WriteBytes(filepath.Join(w.dir, markerFile), append(marker, '\n')); err != nil {
		return err
	}
	_ = disk.SyncDir(filepath.Dir(w.dir)) // the parent need not be readable
	return nil
}

// CreateIn starts a run in a new folder inside parent, named after the date and time.
func CreateIn(parent string, options Options) (*Writer, error) {
	if err := CheckPlace(parent); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the folder %s: %w", parent, disk.Cause(err))
	}
	return CreateNew(filepath.Join(parent, time.Now().Format("20060102-150405")), options)
}

// CreateNew starts a run in a new folder called base or, if that is taken, base-2, base-3 and so on.
func CreateNew(base string, options Options) (*Writer, error) {
	for dir := range Numbered(base) {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
			base = dir
			break
		}
	}
	return Create(base, options) // which reports any other error
}

// Resume takes the lock of an existing run, and opens and verifies its newest save. path is the run
// or that save: see [IsLatest]. The caller closes both results.
func Resume(ctx context.Context, path string, options Options) (*Writer, *Save, error) {
	dir := runOf(path)
	if err := checkMarker(dir); err != nil {
		return nil, nil, err
	}
	w, err := lock(dir, options)
	if err != nil {
		return nil, nil, err
	}
	s, err := w.openLatest(ctx, path)
	if err != nil {
		w.Close()
		return nil, nil, err
	}
	w.finishBest()
	w.removeLeftovers()
	return w, s, nil
}

func (w *Writer) openLatest(ctx context.Context, path string) (*Save, error) {
	if !IsLatest(path) {
		return nil, fmt.Errorf("%s is not the newest save of a run: go on from it in a new folder", path)
	}
	s, err := Open(path)
	if err != nil {
		return nil, err
	}
	if err := s.Verify(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func lock(dir string, options Options) (*Writer, error) {
	if options.Keep == 0 {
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
	held, err := filelock.TryLock(filepath.Join(dir, lockFile))
	if errors.Is(err, filelock.ErrLocked) {
		return nil, fmt.Errorf("%s: %w", dir, ErrLocked)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write to the run folder %s: %w", dir, disk.Cause(err))
	}
	return &Writer{dir: dir, options: options, lock: held}, nil
}

// Dir returns the run's folder.
func (w *Writer) Dir() string { return w.dir }

// Close releases the lock.
func (w *Writer) Close() { _ = w.lock.Close() }
