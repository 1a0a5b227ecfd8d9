package trainer_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/device"
	"github.com/gradus-ml/gradus/internal/store/runstore"
	"github.com/gradus-ml/gradus/trainer"
)

// errorKeeper lets a replica's goroutine use the helpers, which may not end the test from there.
type errorKeeper struct{ *testing.T }

func (e errorKeeper) Fatal(args ...any)                 { e.Error(args...) }
func (e errorKeeper) Fatalf(format string, args ...any) { e.Errorf(format, args...) }

// onReplicas runs a session of one row a pass on each of two replicas. With a dir they start or resume a run there.
func onReplicas(t *testing.T, stage int, dir string, run func(*session) error) error {
	open := trainer.Create
	if runstore.IsRun(dir) {
		open = func(dir string, options trainer.FolderOptions) (*trainer.Folder, error) {
			return trainer.Resume(t.Context(), dir, options)
		}
	}
	return device.Run(t.Context(), 2, device.RunOptions{}, func(_ context.Context, r *device.Replica) (err error) {
		s := newSession(errorKeeper{t}, func(s *session) {
			s.Batch, s.Accum = 1, 4
			s.Placement, err = device.Place(s.model, device.PlaceOptions{Replica: r, Stage: stage})
			if err == nil && dir != "" {
				s.Folder, err = open(dir, trainer.FolderOptions{Replica: r})
			}
		})
		if err != nil {
			return err
		}
		if s.Folder != nil {
			defer s.Folder.Close()
		}
		return run(s)
	})
}

func TestReplicasWeightTheirPassesByTargets(t *testing.T) {
	alone := newSession(t)
	must(t, alone.train(t.Context()))
	for _, stage := range []int{0, 3} {
		var got [2][]float64
		must(t, onReplicas(t, stage, "", func(s *session) error {
			err := s.train(t.Context())
			got[s.Placement.Replica().Index()] = s.figures(errorKeeper{t})
			return err
		}))
		wantClose(t, got[0], alone.figures(t))
	}
}

func TestStoppingOneReplicaSavesForAll(t *testing.T) {
	straight := straightRun(t)
	for stage, passes := range map[int]int{1: 10, 2: 11, 3: 8} { // the first two in step 3, and the last of step 2
		dir := t.TempDir()
		must(t, onReplicas(t, stage, dir, func(s *session) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			seen := 0
			s.Validation, s.loss = nil, func(x, y *autograd.Var) *autograd.Var {
				seen++
				if seen == passes && s.Placement.Replica().Index() == 1 {
					cancel()
				}
				return s.model.Loss(x, y)
			}
			if err := s.train(ctx); !errors.Is(err, trainer.ErrStopped) {
				return errors.Join(errors.New("it was not stopped"), err)
			}
			return nil
		}))
		s := newSession(t, twoPasses, func(s *session) { s.Folder = resumed(t, dir) })
		if s.Folder.Step() != 2 {
			t.Fatalf("stage %d saved step %d", stage, s.Folder.Step())
		}
		must(t, s.train(t.Context()))
		s.events, straight.events = nil, nil
		wantClose(t, s.figures(t), straight.figures(t))
	}
}

func TestOneReplicasClockDecidesForAll(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*session)
		saves  []int
	}{
		"timed saves":  {func(s *session) { s.SaveInterval = 1 }, []int{1, 2}},
		"a time limit": {func(s *session) { s.MaxTime = 1 }, []int{1}},
	} {
		must(t, onReplicas(t, 3, t.TempDir(), func(s *session) error {
			s.Steps, s.AfterStep = 2, outlast
			if s.Placement.Replica().Index() == 1 {
				c.change(s)
			}
			err := s.train(t.Context())
			if got := s.stepsOf(trainer.Saved); s.Placement.Replica().Index() == 0 && !slices.Equal(got, c.saves) {
				t.Errorf("%s: saved %v, want %v", name, got, c.saves)
			}
			return err
		}))
	}
}

func TestOneReplicasFaultEndsTheJob(t *testing.T) {
	for want, spoil := range map[string]func(*session){
		"unreadable":        func(s *session) { s.Rows = failingRows{s.Rows, 12} },
		"different options": func(s *session) { s.Steps++ },
		"need a Placement":  func(s *session) { s.Placement = nil },
	} {
		err := onReplicas(t, 2, "", func(s *session) error {
			if s.Placement.Replica().Index() == 1 {
				spoil(s)
			}
			return s.train(t.Context())
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
