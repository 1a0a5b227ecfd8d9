package trainer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gradus-ml/gradus/autograd"
	"github.com/gradus-ml/gradus/internal/testutil/proptest"
	"github.com/gradus-ml/gradus/optim"
	"github.com/gradus-ml/gradus/tensor"
	"github.com/gradus-ml/gradus/trainer"
)

func TestEqualsAPlainLoop(t *testing.T) {
	s := newSession(t, func(s *session) { s.ValidateEvery = 0 })
	must(t, s.train(t.Context()))

	plain := newSession(t)
	tape := autograd.NewTape(plain.Tape)
	validate := func() {
		x, y, err := plain.Validation.Batch(0, 7)
		must(t, err)
		loss, err := tape.Predict(t.Context(), func() *autograd.Var { return plain.loss(tape.Input(x), tape.Input(y)) })
		must(t, err)
		plain.Report(trainer.Event{Targets: 7*seq - 2, Loss: tensor.Values[float64](loss)[0]})
	}
	validate()
	for step := range 4 {
		x, y, err := plain.Rows.Batch(int64(8*step), 8)
		must(t, err)
		loss, err := tape.Backward(t.Context(), func() *autograd.Var { return plain.loss(tape.Input(x), tape.Input(y)) })
		must(t, err)
		plain.opt.SetRate(plain.Schedule.Rate(step))
		must(t, plain.opt.Step())
		plain.Report(trainer.Event{Targets: plain.Rows.Targets(int64(8*step), 8), Loss: loss, GradNorm: plain.opt.GradNorm()})
	}
	validate()
	wantClose(t, s.figures(t), plain.figures(t))
}

func TestAnyCutOfTheRowsGivesTheSameUpdate(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		batch, accum := rapid.IntRange(1, 3).Draw(t, "batch"), rapid.IntRange(2, 4).Draw(t, "accum")
		recompute := rapid.Bool().Draw(t, "recompute")
		whole := newSession(t, func(s *session) { s.Batch, s.Steps = batch*accum, 2 })
		cut := newSession(t, func(s *session) { s.Batch, s.Accum, s.Steps, s.Tape.Recompute = batch, accum, 2, recompute })
		must(t, whole.train(context.Background()))
		must(t, cut.train(context.Background()))
		wantClose(t, cut.figures(t), whole.figures(t))
	})
}

func TestAnyCutOfTheRowsGivesTheSameNoise(t *testing.T) {
	run := func(batch, accum int) *session {
		s := newSession(t, func(s *session) { s.Batch, s.Accum, s.Steps = batch, accum, 2 })
		plain := s.loss
		s.loss = func(x, y *autograd.Var) *autograd.Var {
			noise := x.Tape().RandomNormal(tensor.Float32, y.Shape()...)
			trained := y.GreaterEqual(y.Constant(0)).Convert(tensor.Float32)
			return plain(x, y).Add(noise.Mul(trained).Sum().Div(trained.Sum().Maximum(noise.Constant(1))))
		}
		must(t, s.train(t.Context()))
		return s
	}
	wantClose(t, run(2, 2).figures(t), run(4, 1).figures(t))
}

func TestOrderOfEventsAndHooks(t *testing.T) {
	var calls []string
	hook := func(name string) trainer.Hook {
		return func(_ context.Context, step int) error {
			calls = append(calls, fmt.Sprint(name, step))
			return nil
		}
	}
	s := newSession(t, func(s *session) {
		s.Steps, s.Folder, s.SaveEvery = 3, created(t, t.TempDir()), 1
		s.BeforeStep, s.AfterStep, s.Sample, s.SampleEvery = hook("before"), hook("after"), hook("sample"), 2
		s.Report = func(e trainer.Event) { calls = append(calls, fmt.Sprint(e.Kind, e.Step)) }
	})
	must(t, s.train(t.Context()))
	want := "val0 before1 after1 step1 save1 before2 after2 step2 val2 save2 sample2 before3 after3 step3 val3 save3 sample3"
	if got := strings.Join(calls, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// outlast makes each update longer than a nanosecond, however coarse the clock.
func outlast(context.Context, int) error {
	time.Sleep(20 * time.Millisecond)
	return nil
}

func TestTimeLimitAndTimedSaves(t *testing.T) {
	s := newSession(t, func(s *session) { s.Steps, s.MaxTime, s.AfterStep, s.Folder = -1, 1, outlast, created(t, t.TempDir()) })
	must(t, s.train(t.Context()))
	if !slices.Equal(s.stepsOf(trainer.Saved), []int{1}) || !slices.Equal(s.stepsOf(trainer.Validated), []int{0, 1}) {
		t.Errorf("with a time limit: %v", s.events)
	}
	for interval, want := range map[time.Duration][]int{1: {1, 2, 3}, time.Hour: {3}} {
		s := newSession(t, func(s *session) {
			s.Steps, s.SaveInterval, s.AfterStep, s.Folder = 3, interval, outlast, created(t, t.TempDir())
		})
		must(t, s.train(t.Context()))
		if got := s.stepsOf(trainer.Saved); !slices.Equal(got, want) {
			t.Errorf("every %v: saved %v, want %v", interval, got, want)
		}
	}
}

func TestWrongOptions(t *testing.T) {
	for want, change := range map[string]func(*session){
		"needs Rows":         func(s *session) { s.Rows = nil },
		"1 passes of 0 rows": func(s *session) { s.Batch = 0 },
		"-1 passes":          func(s *session) { s.Accum = -1 },
		"negative":           func(s *session) { s.SaveEvery = -1 },
		"no ValidationRows":  func(s *session) { s.ValidationRows = 0 },
		"counts validations": func(s *session) { s.Patience, s.ValidateEvery = 1, 0 },
		"no schedule":        func(s *session) { s.Schedule.Decay = "steep" },
		"needs Steps":        func(s *session) { s.Schedule.Steps = 0 },
		"rate is 0":          func(s *session) { s.Schedule = optim.Schedule{} },
		"a loss":             func(s *session) { s.loss = nil },
		"closed":             func(s *session) { s.Folder = created(t, t.TempDir()); s.Folder.Close() },
		"take its mean":      func(s *session) { s.loss = func(x, _ *autograd.Var) *autograd.Var { return s.model.Forward(x) } },
	} {
		if err := newSession(t, change).train(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAScheduleWithoutAPeakIsRefused(t *testing.T) {
	s := newSession(t, func(s *session) { s.Schedule.Peak = 0 })
	s.opt.SetRate(0.01)
	if err := s.train(t.Context()); err == nil || !strings.Contains(err.Error(), "no Peak") {
		t.Errorf("got %v", err)
	}
}

func TestATimeLimitNeedsNoSteps(t *testing.T) {
	s := newSession(t, func(s *session) { s.Steps, s.MaxTime, s.AfterStep = 0, time.Nanosecond, outlast })
	must(t, s.train(t.Context()))
	if got := s.stepsOf(trainer.Stepped); !slices.Equal(got, []int{1}) {
		t.Errorf("made the steps %v, want one", got)
	}
}

func TestEventLines(t *testing.T) {
	for want, event := range map[string]trainer.Event{
		`{"event":"step","step":1,"loss":4.7,"lr":0,"grad_norm":9.1,"ms":1400.5,"tokens_per_s":182.7,"epoch":0.5,"tokens":256}`: {
			Kind: trainer.Stepped, Step: 1, Loss: 4.7, GradNorm: 9.1, Targets: 256, Epoch: 0.5, Elapsed: 1400500 * time.Microsecond,
		},
		`{"event":"val","step":0,"loss":0}`:          {Kind: trainer.Validated},
		`{"event":"save","step":40,"path":"runs/x"}`: {Kind: trainer.Saved, Step: 40, Path: "runs/x"},
	} {
		if got, err := json.Marshal(event); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}
