package trainer_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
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
	"github.com/gradus-ml/gradus/trainer"
)

// worseAfter4 climbs the loss from step 5 on, so that validation is at its best after step 4.
func worseAfter4(s *session) {
	s.Steps, s.Schedule = 12, optim.Schedule{Decay: optim.Constant, Peak: 0.05}
	s.loss = func(x, y *autograd.Var) *autograd.Var {
		if x.Tape().Training() && s.opt.Steps() >= 4 {
			return s.model.Loss(x, y).Scale(-1)
		}
		return s.model.Loss(x, y)
	}
}

func weights(t tester, s *session) []byte {
	t.Helper()
	var b bytes.Buffer
	must(t, nn.Save(&b, s.model))
	return b.Bytes()
}

// wantBest checks that the folder's best weights are those of that step of the run that is never stopped.
func wantBest(t *testing.T, folder *trainer.Folder, step int) {
	t.Helper()
	want := newSession(t, worseAfter4, func(s *session) { s.Steps = step })
	must(t, want.train(t.Context()))
	validations := want.only(trainer.Validated)
	best, ok := folder.Best()
	if !ok || best.Step != step || math.Abs(best.Loss-validations[len(validations)-1].Loss) > 1e-6 || filepath.Dir(best.Path) != folder.Dir() {
		t.Fatalf("the best is %+v, want step %d of %+v", best, step, validations)
	}
	served, err := trainer.Branch(t.Context(), best.Path, "", trainer.FolderOptions{})
	must(t, err)
	defer served.Close()
	got := newSession(t)
	must(t, served.LoadModel(got.model))
	if !bytes.Equal(weights(t, got), weights(t, want)) {
		t.Errorf("%s does not hold the weights of step %d", best.Path, step)
	}
}

// lowest returns the step of the lowest validation loss.
func lowest(s *session) int {
	return slices.MinFunc(s.only(trainer.Validated), func(a, b trainer.Event) int { return int(math.Copysign(1, a.Loss-b.Loss)) }).Step
}

func TestTheBestWeightsOutlastWorseOnes(t *testing.T) {
	s := newSession(t, worseAfter4, func(s *session) { s.Folder, s.SaveEvery = created(t, t.TempDir()), 1 })
	must(t, s.train(t.Context()))
	if step := lowest(s); step == 0 || step > 8 {
		t.Fatalf("the run is no test: %+v", s.only(trainer.Validated))
	}
	wantBest(t, s.Folder, lowest(s))
	for _, e := range s.only(trainer.Validated) {
		if e.Best != (e.Step <= lowest(s)) {
			t.Errorf("got %+v", e)
		}
	}
	best, _ := s.Folder.Best()
	if _, err := trainer.Resume(t.Context(), best.Path, trainer.FolderOptions{}); err == nil || !strings.Contains(err.Error(), "no training state") {
		t.Errorf("resuming the best weights gave %v", err)
	}
}

func TestAStopInAnyPassChangesNeitherTheBestNorTheEnd(t *testing.T) {
	patient := func(s *session) { s.Patience = 2 }
	straight := newSession(t, worseAfter4, patient)
	must(t, straight.train(t.Context()))
	if end := straight.opt.Steps(); end != lowest(straight)+4 || end == straight.Steps {
		t.Fatalf("it ended at step %d: %+v", end, straight.only(trainer.Validated))
	}
	for pass := 1; ; pass++ {
		dir, stopped := t.TempDir(), false
		// The second time, the stop comes while the best weights are scored again.
		for i, stopAt := range []int{pass, 1, 0} {
			ctx, cancel := context.WithCancel(t.Context())
			s := newSession(t, worseAfter4, patient, func(s *session) {
				loss := s.loss
				s.loss = func(x, y *autograd.Var) *autograd.Var {
					stopAt--
					if stopAt == 0 {
						cancel()
					}
					return loss(x, y)
				}
			})
			if i == 0 {
				s.Folder = created(t, dir)
			} else {
				s.Folder = resumed(t, dir)
			}
			err := s.train(ctx)
			cancel()
			stopped = stopped || i == 0 && err != nil
			if err != nil && (i == 2 || !errors.Is(err, trainer.ErrStopped)) {
				t.Fatal(err)
			}
			if i == 2 {
				wantBest(t, s.Folder, lowest(straight))
				if !bytes.Equal(s.state(t), straight.state(t)) {
					t.Errorf("after a stop in pass %d it ended at step %d", pass, s.opt.Steps())
				}
			}
			must(t, s.Folder.Close())
		}
		if !stopped {
			return
		}
	}
}

func listing(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var contents []byte
			contents, err = os.ReadFile(path)
			files[path] = string(contents)
		}
		return err
	}))
	return files
}

func TestGoingBackTouchesNothingLater(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	folder, err := trainer.Create(dir, trainer.FolderOptions{Keep: -1})
	must(t, err)
	first := newSession(t, worseAfter4, func(s *session) { s.Folder, s.SaveEvery = folder, 2 })
	must(t, first.train(t.Context()))
	must(t, folder.Close())
	before := listing(t, dir)
	// A branch has the run's best weights only if they lie in its past.
	for save, want := range map[string]int{"save-0001-step-2": 2, "save-0005-step-10": lowest(first)} {
		s := newSession(t, worseAfter4, func(s *session) { s.Folder = resumed(t, filepath.Join(dir, save)) })
		s.Steps = s.Folder.Step()
		must(t, s.train(t.Context()))
		if _, step, _ := strings.Cut(save, "step-"); s.Folder.Dir() != dir+"-from-"+step {
			t.Errorf("it went on in %s", s.Folder.Dir())
		}
		wantBest(t, s.Folder, want)
	}
	if !maps.Equal(listing(t, dir), before) {
		t.Error("the run has changed")
	}
}

func TestLossesOfOtherRowsAreNotCompared(t *testing.T) {
	dir := t.TempDir()
	s := newSession(t, worseAfter4, func(s *session) { s.Folder = created(t, dir) })
	must(t, s.train(t.Context()))
	before, _ := s.Folder.Best()
	must(t, s.Folder.Close())

	s = newSession(t, worseAfter4, func(s *session) { s.Folder, s.ValidationRows = resumed(t, dir), 2 })
	must(t, s.train(t.Context()))
	want := newSession(t, worseAfter4, func(s *session) { s.Steps, s.ValidationRows = before.Step, 2 })
	must(t, want.train(t.Context()))
	if best, _ := s.Folder.Best(); best.Step != before.Step || best.Loss != want.events[len(want.events)-1].Loss {
		t.Errorf("on resuming the best is %+v, and was %+v", best, before)
	}

	s.ValidationRows = 3
	must(t, s.train(t.Context()))
	kept, err := runstore.Open(filepath.Join(dir, "earlier-best"))
	must(t, err)
	defer kept.Close()
	if best, _ := s.Folder.Best(); best.Step != s.Steps || kept.Step != before.Step {
		t.Errorf("in a second call the best is %+v, and step %d was kept", best, kept.Step)
	}
}

func TestDamagedBestWeightsDoNotStopResuming(t *testing.T) {
	dir := t.TempDir()
	s := newSession(t, worseAfter4, func(s *session) { s.Folder, s.Steps = created(t, dir), 2 })
	must(t, s.train(t.Context()))
	must(t, s.Folder.Close())
	must(t, os.Truncate(filepath.Join(dir, "best", runstore.ModelFile), 100))
	s = newSession(t, worseAfter4, func(s *session) { s.Folder, s.Steps = resumed(t, dir), 2 })
	must(t, s.train(t.Context()))
	wantBest(t, s.Folder, 2)
}

func TestReplicasKeepAndTakeOverTheBest(t *testing.T) {
	straight := newSession(t, worseAfter4, func(s *session) { s.Patience = 2 })
	must(t, straight.train(t.Context()))
	for _, stage := range []int{0, 3} {
		dir := t.TempDir()
		for _, steps := range []int{lowest(straight) + 2, 12} {
			must(t, onReplicas(t, stage, dir, func(s *session) error {
				worseAfter4(s)
				s.Steps, s.Patience = steps, 2
				err := s.train(t.Context())
				if best, _ := s.Folder.Best(); best.Step != lowest(straight) || s.opt.Steps() != min(steps, straight.opt.Steps()) {
					t.Errorf("stage %d ended at step %d with %+v", stage, s.opt.Steps(), best)
				}
				return err
			}))
		}
	}
}
