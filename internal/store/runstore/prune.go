package runstore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradus-ml/gradus/internal/sys/disk"
)

// Prune removes all but the newest Options.Keep saves.
func (w *Writer) Prune() { w.prune(w.options.Keep) }

func (w *Writer) prune(keep int) {
	saves, _ := list(w.dir)
	for i, name := range saves {
		if keep < 0 || i < keep {
			continue
		}
		if err := w.discard(name.String()); err != nil {
			w.options.Warn(fmt.Sprintf("cannot remove the old save %s yet: %v", filepath.Join(w.dir, name.String()), errors.Unwrap(err)))
		}
	}
	w.removeLeftovers()
}

// discard renames a save for removeLeftovers to delete, so that neither a reader nor a crash finds half of one.
func (w *Writer) discard(name string) error {
	if pinnedName(filepath.Join(w.dir, name)) != "" {
		_, err := w.setAside(name, "")
		return err
	}
	if err := w.rescue(name); err != nil {
		return err
	}
	return os.Rename(filepath.Join(w.dir, name), filepath.Join(w.dir, "."+name+".old.partial"))
}

// rescue moves what the user has put in a save, such as notes or samples, out of the way of its deletion.
func (w *Writer) rescue(name string) error {
	dir := filepath.Join(w.dir, name)
	entries, _ := os.ReadDir(dir)
	ours := []string{manifestFile, ModelFile, OptimizerFile}
	text, _ := readSmall(filepath.Join(dir, manifestFile)) // Without it, more is kept than need be.
	m, _ := decodeManifest(dir, text)
	for _, record := range m.Files {
		ours = append(ours, record.Name)
	}
	for _, entry := range entries {
		file := entry.Name()
		if slices.Contains(ours, file) || strings.HasPrefix(file, ".") {
			continue
		}
		path, err := w.setAside(filepath.Join(name, file), "kept-"+file)
		if err != nil {
			return err
		}
		w.options.Warn(fmt.Sprintf("%s is about to be replaced, so its %s is now %s", dir, file, path))
	}
	return nil
}

// Withdraw renames the newest save, whose weights have proved to give no finite loss, so that the
// run goes on from the one before. It is not deleted, since the fault may lie in the data.
func (w *Writer) Withdraw() error {
	saves, err := list(w.dir)
	if err != nil || len(saves) == 0 {
		return err
	}
	_, err = w.setAside(saves[0].String(), fmt.Sprint("diverged-step-", saves[0].step))
	return err
}

// setAside gives something in the run's folder a free name, under which it is never pruned.
func (w *Writer) setAside(name, newName string) (path string, err error) {
	newName = cmp.Or(pinnedName(filepath.Join(w.dir, name)), newName)
	for path = range Numbered(filepath.Join(w.dir, newName)) {
		if !disk.Taken(path) {
			break
		}
	}
	if err := os.Rename(filepath.Join(w.dir, name), path); err != nil {
		return "", err
	}
	return path, disk.SyncDir(w.dir)
}

// removeLeftovers removes our own unfinished writes. With the lock held, no other process is writing them.
func (w *Writer) removeLeftovers() {
	entries, _ := os.ReadDir(w.dir)
	for _, entry := range entries {
		name := entry.Name()
		ours := func(prefix string) bool { return strings.HasPrefix(name, "."+prefix) }
		if !disk.IsTemporary(name) || !slices.ContainsFunc([]string{"save-", BestFolder, nextBest, markerFile, CurveFile}, ours) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(w.dir, name)); err != nil {
			w.options.Warn("cannot remove a leftover: " + err.Error())
		}
	}
}
