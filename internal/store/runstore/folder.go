// Package runstore keeps a training run on disk so that no finished save is ever lost. It knows
// nothing of tensors: a save is some streamed files and the caller's JSON.
//
//	run.json                 marks the folder as a run, and gives the format's version
//	.lock                    held by the one writer: see package filelock
//	metrics.jsonl, loss.png  see package metrics
//	best/                    the weights with the lowest validation loss: a save with no optimizer state
//	save-0007-step-280/      the highest number is the newest
//	    manifest.json        step, model, settings, state; each file's size and CRC-32C
//	    model.safetensors
//	    optimizer.safetensors
//	    tokenizer.json, …    attachments: small files that every save of the run has
//
// A save is written under a temporary name, synced and then renamed, and is renamed again before
// it is removed. So whenever a writer dies, every folder named save-… is whole.
//
// One process writes: it calls [Create] or [CreateIn] for a new run or [Resume] for an old one, and
// then [Writer.Save]. Any others, such as the other ranks of the job, call [Open], which takes no lock.
//
// Limits: a manifest has at most 4 MiB, 64 levels of nesting and 1,024 files, and the
// attachments that are read have at most 256 MiB together.
package runstore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Version is the format's version. Newer folders are refused.
const Version = 1

// The customary files of a save, and of the run's folder.
const (
	ModelFile     = "model.safetensors"
	OptimizerFile = "optimizer.safetensors"
	MetricsFile   = "metrics.jsonl"
	CurveFile     = "loss.png"
	BestFolder    = "best"
)

const (
	markerFile   = "run.json"
	manifestFile = "manifest.json"
	lockFile     = ".lock"
	runFormat    = "gradus-run"
	saveFormat   = "gradus-save"
	savePattern  = "save-%04d-step-%d"
)

// Errors that a command may want to add its flags to. They come wrapped with the folder's name.
var (
	ErrExists = errors.New("already holds a run")
	ErrLocked = errors.New("another process is writing this run")
	ErrNotRun = errors.New("not a run folder")
	ErrNoSave = errors.New("the run has no save yet")
)

// IsRun reports whether path is a run folder or one save of a run, damaged or not.
func IsRun(path string) bool {
	if IsSave(path) {
		return true
	}
	return !errors.Is(checkMarker(path), ErrNotRun)
}

// IsLatest reports whether a run can go on from path in its own folder, and lose nothing. It can't
// from an earlier save, nor from a copy of one.
func IsLatest(path string) bool {
	path = filepath.Clean(path)
	if !IsSave(path) {
		return true
	}
	newest, err := newestSave(runOf(path))
	return err == nil && newest == path
}

// BranchName suggests a folder, beside its run, for going on from the save of that step at path.
func BranchName(path string, step int) string {
	dir := runOf(path)
	if name := filepath.Base(dir); name == "." || name == ".." {
		dir, _ = filepath.Abs(dir) // On an error the folder is made in the working directory.
	}
	return fmt.Sprintf("%s-from-%d", dir, step)
}

// Numbered yields base, base-2, base-3 and so on.
func Numbered(base string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name, n := base, 2; yield(name); n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
	}
}

// runOf returns the run that holds the save at path. Any other path, a copy of a save too, stands for itself.
func runOf(path string) string {
	path = filepath.Clean(path)
	if _, ok := parseName(filepath.Base(path)); ok && IsSave(path) {
		return filepath.Dir(path)
	}
	return path
}

// IsSave recognizes a save by its name or, if it was renamed, by its manifest.
func IsSave(path string) bool {
	if _, ok := parseName(filepath.Base(path)); ok {
		if info, err := os.Stat(path); err == nil && info.IsDir() && !disk.Taken(filepath.Join(path, markerFile)) {
			return true
		}
	}
	var s formatHeader
	text, err := readSmall(filepath.Join(path, manifestFile))
	return err == nil && json.Unmarshal(text, &s) == nil && s.Format == saveFormat
}

// CheckPlace refuses a path for other output that is inside a save, or that a run would take for one.
func CheckPlace(path string) error {
	dir, err := filepath.Abs(path)
	_, namedAsSave := parseName(filepath.Base(dir))
	if (namedAsSave || filepath.Base(dir) == BestFolder) && disk.Taken(filepath.Join(filepath.Dir(dir), markerFile)) {
		return fmt.Errorf("%s: the run keeps its own weights under that name; choose another", path)
	}
	for err == nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if IsSave(dir) {
			return fmt.Errorf("%s: it is inside a run's save, which training may delete; choose another place", path)
		}
	}
	return err
}

// formatHeader starts each of our JSON files.
type formatHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

type versionError struct {
	path    string
	version int
}

func (e *versionError) Error() string {
	return fmt.Sprintf("%s has format version %d, and this gradus reads up to %d: use a newer gradus", e.path, e.version, Version)
}

// checkMarker returns nil for a run that we can read. Saves stand in for a lost or damaged marker.
func checkMarker(dir string) error {
	var s formatHeader
	text, err := readSmall(filepath.Join(dir, markerFile))
	if err == nil && json.Unmarshal(text, &s) == nil && s.Format == runFormat {
		if s.Version > Version {
			return &versionError{dir, s.Version}
		}
		return nil
	}
	saves, err := list(dir)
	switch {
	case len(saves) > 0:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w: it does not exist", dir, ErrNotRun)
	case err != nil:
		return fmt.Errorf("%s: %w: %w", dir, ErrNotRun, disk.Cause(err))
	}
	return fmt.Errorf("%s: %w: it has no valid %s and no saves", dir, ErrNotRun, markerFile)
}

// saveName orders saves by a serial number, since a step may be saved twice.
type saveName struct{ serial, step int }

func (n saveName) String() string { return fmt.Sprintf(savePattern, n.serial, n.step) }

func parseName(name string) (n saveName, ok bool) {
	_, err := fmt.Sscanf(name, "save-%9d-step-%d", &n.serial, &n.step)
	return n, err == nil && n.serial > 0 && n.step >= 0 && n.String() == name
}

// list returns the saves in dir, newest first.
func list(dir string) ([]saveName, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, errors.New("it is a file")
	}
	entries, err := os.ReadDir(dir)
	var saves []saveName
	for _, entry := range entries {
		if n, ok := parseName(entry.Name()); ok {
			saves = append(saves, n)
		}
	}
	slices.SortFunc(saves, func(a, b saveName) int { return cmp.Compare(b.serial, a.serial) })
	return saves, err
}

var errIrregular = errors.New("not a regular file")

// openRegular refuses pipes and devices, which could block or never end.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errIrregular
	}
	return os.Open(path)
}

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", maxManifestSize>>20)

func readSmall(path string) ([]byte, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxManifestSize+1))
	if len(text) > maxManifestSize {
		return nil, errTooLarge
	}
	return text, err
}
