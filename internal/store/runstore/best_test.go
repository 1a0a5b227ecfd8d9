package runstore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func keepBest(t *testing.T, dir string, step int) {
	t.Helper()
	w, s, err := Resume(t.Context(), dir, Options{})
	check(t, err)
	defer w.Close()
	s.Close()
	must(w.SaveBest(contents(step), 1/float64(step)))
}

func TestBestWeightsAreReplacedWholeOrNotAtAll(t *testing.T) {
	dir, saves := newRun(t, 1)
	if _, err := OpenBest(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before any: %v", err)
	}
	keepBest(t, dir, 2)
	keepBest(t, dir, 4)
	w, s, err := Resume(t.Context(), dir, Options{})
	check(t, err)
	defer w.Close()
	s.Close()
	failing := contents(5)
	failing.Files[1].Write = func(io.Writer) error { return syscall.ENOSPC }
	if _, err := w.SaveBest(failing, 0); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	best := must(OpenBest(saves[0]))
	defer best.Close()
	if err := readBack(best); err != nil || best.Step != 4 || *best.ValLoss != 0.25 {
		t.Errorf("the best is of step %d: %v", best.Step, err)
	}
	expectNames(t, dir, "save-0001-step-1", BestFolder)
}

func TestResumingPutsBackBestWeightsOnTheirWay(t *testing.T) {
	dir, _ := newRun(t, 1)
	keepBest(t, dir, 2)
	check(t, os.Rename(filepath.Join(dir, BestFolder), filepath.Join(dir, nextBest)))
	w, s, err := Resume(t.Context(), dir, Options{})
	check(t, err)
	defer w.Close()
	s.Close()
	expectStep(t, filepath.Join(dir, BestFolder), 2)
}

func TestTheUsersOwnBestFolderIsNeverReplaced(t *testing.T) {
	dir, saves := newRun(t, 1, 2)
	check(t, os.Rename(saves[0], filepath.Join(dir, BestFolder)))
	keepBest(t, dir, 3)
	expectStep(t, filepath.Join(dir, "earlier-best"), 1)
	expectStep(t, filepath.Join(dir, BestFolder), 3)
}

func TestStartingAfreshKeepsBestWeightsThatWereTrained(t *testing.T) {
	for step, want := range map[int][]string{0: nil, 20: {"earlier-best"}} {
		w := must(Create(t.TempDir(), Options{}))
		best := must(w.SaveBest(contents(step), 1))
		w.Close()
		if _, err := Open(w.Dir()); !errors.Is(err, ErrNoSave) || !strings.Contains(err.Error(), best) {
			t.Errorf("got %v", err)
		}
		must(Create(w.Dir(), Options{})).Close()
		expectNames(t, w.Dir(), want...)
	}
}

func TestReadersOfTheBestBesideAWriter(t *testing.T) {
	w := must(Create(t.TempDir(), Options{}))
	defer w.Close()
	best := must(w.SaveBest(contents(0), 1))
	a, b := t.TempDir(), t.TempDir()
	if exchange(a, b) != nil {
		t.Skip("here the folder is missing for an instant")
	}
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for step := range 25 {
			must(w.SaveBest(contents(step+1), 1))
		}
	}()
	for step := 0; step < 25; {
		s, err := Open(best)
		check(t, err)
		if err := readBack(s); err != nil || s.Step < step {
			t.Fatalf("step %d after %d: %v", s.Step, step, err)
		}
		step = s.Step
		s.Close()
	}
}

func TestNothingOfTheUsersGoesWithASave(t *testing.T) {
	dir, saves := newRun(t, 1, 2)
	keepBest(t, dir, 2)
	best := filepath.Join(dir, BestFolder)
	for _, place := range []string{filepath.Join(best, "ft"), filepath.Join(saves[0], "a", "b"), filepath.Join(dir, "save-0009-step-9")} {
		_, errIn := CreateIn(place, Options{})
		if _, err := Create(place, Options{}); err == nil || errIn == nil {
			t.Errorf("a run was made in %s", place)
		}
	}
	for _, save := range []string{best, saves[0]} {
		check(t, os.WriteFile(filepath.Join(save, "notes.txt"), []byte(save), 0o666))
	}
	keepBest(t, dir, 3)
	w, s, err := Resume(t.Context(), dir, Options{})
	check(t, err)
	defer w.Close()
	s.Close()
	must(w.Save(contents(3)))
	expectNames(t, dir, BestFolder, "save-0002-step-2", "save-0003-step-3", "kept-notes.txt", "kept-notes.txt-2")
}
