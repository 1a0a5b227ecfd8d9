package trainer_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/nn"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

func twoPasses(s *session) { s.Batch, s.Accum, s.Steps = 4, 2, 10 }

// wantResumable checks that the run in dir is at that step, and goes on as if never stopped.
func wantResumable(t *testing.T, dir string, step int, straight *session) {
	t.Helper()
	s := newSession(t, twoPasses, func(s *session) { s.Folder = resumed(t, dir) })
	if s.Folder.Step() != step {
		t.Fatalf("step %d was saved, want %d", s.Folder.Step(), step)
	}
	must(t, s.train(t.Context()))
	if !bytes.Equal(s.state(t), straight.state(t)) {
		t.Errorf("resuming from step %d changed the result", step)
	}
	log, err := os.ReadFile(filepath.Join(dir, "metrics.jsonl"))
	must(t, err)
	if got := bytes.Count(log, []byte(`"event":"step"`)); got != 10 {
		t.Errorf("the metrics have %d steps, want 10", got)
	}
}

func straightRun(t *testing.T) *session {
	s := newSession(t, twoPasses)
	must(t, s.train(t.Context()))
	return s
}

func TestAStopInAnyPassSavesTheLastFinishedUpdate(t *testing.T) {
	straight, cause := straightRun(t), errors.New("a signal")
	// Two passes validate at first, and two more after every second update.
	for pass, wantStep := range map[int]int{1: 0, 3: 0, 4: 0, 5: 1, 6: 1, 7: 2, 9: 2, 22: 6} {
		ctx, cancel := context.WithCancelCause(t.Context())
		dir, passes := t.TempDir(), 0
		s := newSession(t, twoPasses, func(s *session) {
			s.Folder = created(t, dir)
			s.loss = func(x, y *autograd.Var) *autograd.Var {
				passes++
				if passes == pass {
					cancel(cause)
				}
				return s.model.Loss(x, y)
			}
		})
		if err := s.train(ctx); !errors.Is(err, trainer.ErrStopped) || !errors.Is(err, cause) {
			t.Fatalf("pass %d: got %v", pass, err)
		}
		cancel(nil)
		must(t, s.Folder.Close())
		wantResumable(t, dir, wantStep, straight)
	}
}

type failingRows struct {
	trainer.Rows
	from int64
}

var errUnreadable = errors.New("unreadable")

func (r failingRows) Batch(first int64, n int) (x, y *tensor.Tensor, err error) {
	if first >= r.from {
		return nil, nil, errUnreadable
	}
	return r.Rows.Batch(first, n)
}

func TestUnreadableDataLosesNoUpdate(t *testing.T) {
	dir := t.TempDir()
	s := newSession(t, twoPasses, func(s *session) { s.Rows, s.Folder = failingRows{s.Rows, 3*8 + 4}, created(t, dir) })
	if err := s.train(t.Context()); !errors.Is(err, errUnreadable) {
		t.Fatalf("got %v", err)
	}
	must(t, s.Folder.Close())
	wantResumable(t, dir, 3, straightRun(t))
}

func TestStateThatIsNotFiniteIsNeverSaved(t *testing.T) {
	inStep3 := func(spoil func(*session, *autograd.Var) *autograd.Var) func(*session) {
		return func(s *session) {
			s.loss = func(x, y *autograd.Var) *autograd.Var {
				if s.opt.Steps() == 2 && x.Tape().Training() {
					return spoil(s, s.model.Loss(x, y))
				}
				return s.model.Loss(x, y)
			}
		}
	}
	overflow := func(s *session) {
		s.Schedule, s.ValidateEvery = optim.Schedule{}, 0
		s.BeforeStep = func(_ context.Context, step int) error {
			s.opt.SetRate(map[int]float64{3: 1e60}[step])
			return nil
		}
	}
	for want, change := range map[string]func(*session){
		"the loss of step 3 is NaN": inStep3(func(_ *session, loss *autograd.Var) *autograd.Var { return loss.Scale(math.NaN()) }),
		"at step 3: the gradient":   inStep3(func(_ *session, loss *autograd.Var) *autograd.Var { return loss.Scale(0).Sqrt() }),
		"wte.weight holds":          overflow,
		"validation loss":           func(s *session) { overflow(s); s.ValidateEvery = 1 },
	} {
		dir := t.TempDir()
		s := newSession(t, change, func(s *session) { s.Folder, s.SaveEvery = created(t, dir), 1 })
		if err := s.train(t.Context()); !errors.Is(err, trainer.ErrDiverged) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		must(t, s.Folder.Close())
		if step := resumed(t, dir).Step(); step != 2 {
			t.Errorf("%s: step %d was saved", want, step)
		}
	}
}

// Weights can be finite and still too large to give a loss.
func TestTheNewestSaveGivesAFiniteLoss(t *testing.T) {
	for _, steps := range []int{3, 9} { // Step 3 is the last, or another follows.
		for _, keep := range []int{1, 2} {
			dir := t.TempDir()
			folder, err := trainer.Create(dir, trainer.FolderOptions{Keep: keep})
			must(t, err)
			s := newSession(t, func(s *session) {
				s.Folder, s.SaveEvery, s.Steps, s.Validation, s.Schedule = folder, 1, steps, nil, optim.Schedule{}
				s.BeforeStep = func(_ context.Context, step int) error {
					s.opt.SetRate(map[int]float64{3: 1e25}[step])
					return nil
				}
			})
			if err := s.train(t.Context()); !errors.Is(err, trainer.ErrDiverged) || folder.Step() != 2 {
				t.Fatalf("got %v, with a save of step %d", err, folder.Step())
			}
			must(t, folder.Close())
			s = newSession(t, func(s *session) { s.Folder = resumed(t, dir) })
			if s.Folder.Step() != 2 || s.Folder.Dir() != dir {
				t.Errorf("it goes on from step %d in %s", s.Folder.Step(), s.Folder.Dir())
			}
			must(t, s.train(t.Context()))
		}
	}
}

func TestFolderKeepsSettingsAndGuardsItsRun(t *testing.T) {
	dir := t.TempDir()
	folder, err := trainer.Create(dir, trainer.FolderOptions{Settings: map[string]int{"seed": 5}})
	must(t, err)
	must(t, newSession(t, func(s *session) { s.Folder = folder }).train(t.Context()))
	if _, err := trainer.Resume(t.Context(), dir, trainer.FolderOptions{}); !errors.Is(err, runstore.ErrLocked) {
		t.Errorf("a second writer got %v", err)
	}
	must(t, folder.Close())
	if _, err := trainer.Create(dir, trainer.FolderOptions{}); !errors.Is(err, runstore.ErrExists) {
		t.Errorf("creating it again gave %v", err)
	}

	for _, steps := range []int{6, 6} { // The second time there is nothing to do.
		s := newSession(t, func(s *session) { s.Folder, s.Steps = resumed(t, dir), steps })
		var settings struct{ Seed int }
		must(t, s.Folder.ReadSettings(&settings))
		before := s.Folder.Step()
		must(t, s.train(t.Context()))
		if settings.Seed != 5 || (len(s.events) == 0) != (before == steps) {
			t.Errorf("from step %d: settings %v, events %v", before, settings, s.events)
		}
		must(t, s.Folder.Close())
	}

	other := &struct{ Layer *nn.Linear }{nn.NewLinear(2, 2)}
	opt, err := optim.NewAdamW(other, optim.AdamWOptions{})
	must(t, err)
	s := newSession(t, func(s *session) { s.Folder = resumed(t, dir) })
	if err := trainer.Train(t.Context(), other, s.loss, opt, s.Options); err == nil || !strings.Contains(err.Error(), "doesn't match the model") {
		t.Errorf("resuming another model gave %v", err)
	}
}

func TestAnUnknownPlaceInTheDataIsRefused(t *testing.T) {
	dir := t.TempDir()
	w, err := runstore.Create(dir, runstore.Options{})
	must(t, err)
	_, err = w.Save(runstore.Contents{
		State: map[string]int{"row": 8, "epoch": 2},
		Files: []runstore.File{{Name: runstore.OptimizerFile, Write: func(io.Writer) error { return nil }}},
	})
	must(t, err)
	w.Close()
	if _, err := trainer.Resume(t.Context(), dir, trainer.FolderOptions{}); err == nil || !strings.Contains(err.Error(), "newer gradus") {
		t.Errorf("got %v", err)
	}
}

func TestBranchLeavesItsSourceAlone(t *testing.T) {
	source, straight := t.TempDir(), straightRun(t)
	must(t, newSession(t, twoPasses, func(s *session) { s.Folder, s.Steps = created(t, source), 5 }).train(t.Context()))
	for dir, wantSaves := range map[string][]int{"": nil, t.TempDir(): {10}} {
		folder, err := trainer.Branch(t.Context(), source, dir, trainer.FolderOptions{})
		must(t, err)
		s := newSession(t, twoPasses, func(s *session) { s.Folder = folder })
		must(t, s.train(t.Context()))
		must(t, folder.Close())
		if !bytes.Equal(s.state(t), straight.state(t)) || !slices.Equal(s.stepsOf(trainer.Saved), wantSaves) {
			t.Errorf("into %q: another result, or the saves %v", dir, s.stepsOf(trainer.Saved))
		}
	}
	save, err := runstore.Open(source)
	must(t, err)
	defer save.Close()
	if save.Step != 5 {
		t.Errorf("the source is at step %d", save.Step)
	}
}

func TestFilesAreInEverySaveAndOutliveResuming(t *testing.T) {
	dir, files := t.TempDir(), map[string][]byte{"words.txt": []byte("a\r\nb"), "empty": {}}
	warn := func(message string) { t.Error(message) }
	first, err := trainer.Create(dir, trainer.FolderOptions{Files: files, Warn: warn})
	must(t, err)
	must(t, newSession(t, func(s *session) { s.Folder, s.SaveEvery = first, 1 }).train(t.Context()))
	must(t, first.Close())
	branch := filepath.Join(t.TempDir(), "branch")
	second, err := trainer.Branch(t.Context(), dir, branch, trainer.FolderOptions{Warn: warn})
	must(t, err)
	must(t, newSession(t, func(s *session) { s.Folder, s.SaveEvery, s.Steps = second, 1, 8 }).train(t.Context()))
	must(t, second.Close())
	for _, path := range []string{dir, branch, filepath.Join(dir, "best"), filepath.Join(branch, "best")} {
		reader, err := trainer.Branch(t.Context(), path, "", trainer.FolderOptions{})
		must(t, err)
		for name, want := range files {
			if got, err := reader.ReadFile(name); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s: %s is %q, %v", path, name, got, err)
			}
		}
		if _, err := reader.ReadFile(runstore.ModelFile); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("got %v", err)
		}
		must(t, reader.Close())
	}

	saves, _ := filepath.Glob(filepath.Join(dir, "save-*", "words.txt"))
	must(t, os.WriteFile(saves[len(saves)-1], []byte("a\r\nc"), 0o666))
	if _, err := trainer.Branch(t.Context(), dir, "", trainer.FolderOptions{}); !errors.As(err, new(*runstore.DamagedError)) {
		t.Errorf("a changed file gave %v", err)
	}
	for _, name := range []string{"../up", "Upper", "", "manifest.json", runstore.OptimizerFile} {
		if _, err := trainer.Create(t.TempDir(), trainer.FolderOptions{Files: map[string][]byte{name: nil}}); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}
